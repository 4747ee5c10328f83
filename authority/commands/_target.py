"""The options that name a suspect and say how to reach it, shared by every command that queries one."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from authority.endpoints.target import Target

TOKEN_VARIABLE = "AUTHORITY_MODEL_TOKEN"
PRESETS = ("oip", "gradio", "tf-serving", "kserve-v1", "torchserve", "mlflow", "bentoml", "hugging-face")
MAX_TOKEN_BYTES = 16 << 10

Command = TypeVar("Command", bound=Callable[..., Any])

_FILE = click.Path(dir_okay=False, path_type=Path)
_SECONDS = click.FloatRange(0, 86_400, min_open=True)
_LIMITS = ("concurrency", "batch", "rate", "budget", "timeout", "patience")
_OPTIONS = (
    click.option("--recipe", type=_FILE, help="A file from `authority probe`. Default: probe the suspect."),
    click.option("--preset", type=click.Choice(PRESETS), help="The kind of server. Default: find out."),
    click.option(
        "--token-file", type=_FILE, help=f"Holds the suspect's API token. Default: ${TOKEN_VARIABLE}."
    ),
    click.option("--token-header", metavar="NAME", help="Send the token as this header, not as a Bearer."),
    click.option("--ca-file", type=_FILE, help="Trust these PEM certificates, and no others."),
    click.option("--concurrency", type=click.IntRange(1, 256), help="Requests in flight. Default: 8."),
    click.option("--batch", type=click.IntRange(1, 4096), help="The most images in a request. Default: 64."),
    click.option("--rate", type=click.FloatRange(0, min_open=True), help="The most requests a second."),
    click.option("--budget", type=click.IntRange(1), help="The most images to send, probing included."),
    click.option("--timeout", type=_SECONDS, help="Seconds for one request. Default: 30."),
    click.option(
        "--patience", type=_SECONDS, help="Seconds to wait for a busy or cold server. Default: 180."
    ),
)


def connection_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def target_options(command: Command) -> Command:
    """Adds `--model` and the rest. The command takes them as `**options`."""
    model = click.option("--model", metavar="URL|FILE.onnx", help="The suspect: its URL, or an ONNX file.")
    return model(connection_options(command))


def target_from(options: Mapping[str, Any]) -> "Target":
    """`--model` is demanded here, not by click, since an audit can do without one."""
    from authority.endpoints.recipe import Recipe
    from authority.endpoints.target import Target
    from protocol.errors import ChainmarkError

    if not options["model"]:
        raise ChainmarkError("No suspect is named. Give --model URL or --model FILE.onnx.")
    token, header = _token(options["token_file"]), options["token_header"]
    if header and not token:
        raise ChainmarkError(f"--token-header needs a token. Set {TOKEN_VARIABLE}, or give --token-file.")
    bearer = token if " " in token else f"Bearer {token}"
    return Target(
        options["model"],
        recipe=Recipe.load(options["recipe"]) if options["recipe"] else None,
        preset=options["preset"],
        headers={} if not token else {header: token} if header else {"Authorization": bearer},
        ca_file=options["ca_file"],
        **{name: options[name] for name in _LIMITS if options[name] is not None},
    )


def _token(path: Path | None) -> str:
    from protocol.errors import ChainmarkError

    if path is None:
        return os.environ.get(TOKEN_VARIABLE, "").strip()
    try:
        with path.open(encoding="utf-8-sig") as file:
            token = file.read(MAX_TOKEN_BYTES + 1).strip()
    except (OSError, UnicodeDecodeError):
        # The name is left out: it may be the token itself, given by mistake.
        raise ChainmarkError("Cannot read --token-file. Give the path of a UTF-8 text file.") from None
    if not 0 < len(token) <= MAX_TOKEN_BYTES:
        raise ChainmarkError(f"{path} is empty or too long. Put the token alone in it.")
    return token
