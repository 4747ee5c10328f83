from pathlib import Path
from typing import Any

import click

from authority.commands._options import EXISTING_FILE, NEW_FILE, json_option, show
from authority.commands._target import connection_options, target_from


@click.command("probe")
@click.argument("model", metavar="URL|FILE.onnx")
@click.option("--claim", "claim_path", type=EXISTING_FILE, help="Take the controls from this claim.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Or from this folder, which holds a folder of images for each class.",
)
@click.option("--out", type=NEW_FILE, help="Save the recipe here, for `verify --recipe`.")
@connection_options
@json_option
def command(
    claim_path: Path | None, data: Path | None, out: Path | None, as_json: bool, **options: Any
) -> None:
    """Find how to talk to a suspect, from control images alone. No trigger is sent.

    Exits with 0 when a recipe passes the controls, and with 3 when none does.
    """
    from rich.console import Console

    from authority import files
    from authority.endpoints.folders import controls_from
    from authority.endpoints.survey import survey
    from protocol.claim import MAX_CLAIM_BYTES, Claim
    from protocol.errors import ChainmarkError
    from protocol.verdict import Verdict

    target = target_from(options)
    if out:
        files.require_free(out)
    if claim_path and not data:
        claim = Claim.from_bytes(files.read_limited(claim_path, MAX_CLAIM_BYTES), str(claim_path))
    elif data and not claim_path:
        claim = controls_from(data)
    else:
        raise ChainmarkError("Probing needs control images. Give either --claim or --data.")

    with Console(stderr=True).status("Probing"):
        found = survey(claim, target)
    saved = []
    if out and found.passed and found.recipe:
        files.write(out, found.recipe.to_file(), files.PUBLIC)
        saved = [f"Saved to {out}. Use it with: authority verify --recipe {out}"]
    show(as_json, found.model_dump(mode="json"), [*found.lines(), *saved])
    if not found.passed:
        raise click.exceptions.Exit(Verdict.INCONCLUSIVE.exit_code)
