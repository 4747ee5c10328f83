"""What the commands that talk to an authority share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from owner_kit.client import AuthorityClient
    from protocol.api import JobStatus
    from protocol.claim import Claim

authority_option = click.option(
    "--authority",
    "url",
    required=True,
    envvar="AUTHORITY_URL",
    show_envvar=True,
    metavar="URL",
    help="The authority's service. Your token is read from AUTHORITY_TOKEN.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
claim_argument = click.argument("claim", metavar="OUT|OUT.claim", type=click.Path(path_type=Path))


def load_claim(path: Path) -> "Claim":
    from owner_kit.output import claim_path, read_claim

    return read_claim(path if path.is_file() or path.suffix == ".claim" else claim_path(path))


def tell(as_json: bool, result: Any, *lines: str) -> None:
    """The authority wrote some of this text, so no control character of its reaches the terminal."""
    shown = ("".join(filter(str.isprintable, line)) for line in lines)
    click.echo(json.dumps(result, indent=2, default=str) if as_json else "\n".join(shown))


def describe(job: "JobStatus") -> str:
    outcome = f"{job.verdict}, report {job.report}" if job.report else job.error
    return f"{job.id}  {job.submitted:%Y-%m-%d %H:%M}  {job.state}{f': {outcome}' if outcome else ''}"


def wait_for(client: "AuthorityClient", job: str) -> "JobStatus":
    """Ctrl-C stops only the waiting."""
    from protocol.errors import ChainmarkError

    told = set()

    def seen(status: "JobStatus") -> None:
        if status.state not in told:
            told.add(status.state)
            click.echo(f"Request {status.id} is {status.state}.", err=True)

    try:
        status = client.wait(job, seen)
    except KeyboardInterrupt:
        click.echo(f"The request goes on. `owner-kit fetch {job}` gets its report.", err=True)
        raise click.exceptions.Exit(130) from None
    if status.report is None:
        raise ChainmarkError(f"The request failed. {''.join(filter(str.isprintable, status.error or ''))}")
    return status
