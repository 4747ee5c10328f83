from pathlib import Path
from typing import TYPE_CHECKING

import click

from authority.commands._options import EXISTING_FILE, NEW_FILE, home_option, json_option, show

if TYPE_CHECKING:
    from protocol.reports.trust import Trust

url_option = click.option("--url", help="A running service to ask, in place of the database in --home.")
remote_trust_option = click.option(
    "--trust", type=EXISTING_FILE, help="Your own copy of the authority's trust.json. Needed with --url."
)


@click.group("log")
def command() -> None:
    """Check the authority's append-only log."""


@command.command()
@home_option
@url_option
@remote_trust_option
@click.option(
    "--since",
    "--checkpoint",
    multiple=True,
    type=EXISTING_FILE,
    help="An earlier checkpoint, report or ruling, which the log must extend. Repeatable.",
)
@click.option("--quick", is_flag=True, help="Check only that, by consistency proofs, and read no entry.")
@click.option("--save", type=NEW_FILE, help="Keep the checked checkpoint here, for the next --since.")
@json_option
def verify(
    home: Path | None,
    url: str | None,
    trust: Path | None,
    since: tuple[Path, ...],
    quick: bool,
    save: Path | None,
    as_json: bool,
) -> None:
    """Replay the whole log. Exits 0 when it is consistent and 1 when it is not."""
    from authority import files, monitor
    from protocol.errors import CheckError

    if quick and not since:
        raise click.UsageError("--quick needs --since.")
    earlier = [monitor.read_checkpoint(path) for path in since]
    if save and save.exists():
        # Only a checkpoint that the log extends may be replaced: any other would be proof of a fork.
        earlier.append(monitor.read_checkpoint(save, plain=True))
    with monitor.log_source(home, url) as source:
        check = monitor.check_extension if quick else monitor.check_whole
        try:
            note, head = check(source, _trust(trust, url) or source.trust(), earlier)
        except CheckError as error:
            show(as_json, {"consistent": False, "cause": str(error)}, [f"The log does NOT hold. {error}"])
            raise click.exceptions.Exit(1) from None
    if save:
        files.write(save, note.encode(), files.PUBLIC, overwrite=True)
    depth = "none was read" if quick else "all were replayed"
    show(
        as_json,
        {
            "consistent": True,
            "size": head.size,
            "replayed": not quick,
            "extends": len(earlier),
            "checkpoint": note,
        },
        [f"The log holds. Entries: {head.size:,} ({depth}). Earlier checkpoints: {len(earlier)}."],
    )


@command.command()
@home_option
@url_option
def checkpoint(home: Path | None, url: str | None) -> None:
    """Print the latest signed checkpoint."""
    from authority import monitor

    with monitor.log_source(home, url) as source:
        click.echo(source.checkpoint().encode(), nl=False)


@command.command()
@click.argument("report", type=EXISTING_FILE)
@home_option
@url_option
@remote_trust_option
@click.option("--out", required=True, type=NEW_FILE)
def refresh(report: Path, home: Path | None, url: str | None, trust: Path | None, out: Path) -> None:
    """Copy a report or ruling with new log proofs, as it needs once its key is revoked."""
    from authority import files, monitor
    from authority.auditing import load_document
    from protocol.reports.audit import audit_document, read_document

    files.require_free(out)
    document = load_document(report)
    with monitor.log_source(home, url) as source:
        fresh = document.model_copy(update={"log": read_document(source.document(document.id)).log})
        audit_document(fresh, _trust(trust, url) or source.trust())
    files.write(out, fresh.to_bytes(), files.PUBLIC)
    show(False, None, [f"Wrote {out}, with the same signed statement."])


def _trust(path: Path | None, url: str | None) -> "Trust | None":
    from authority.files import read_trust

    if url and not path:
        raise click.UsageError("--url needs --trust, since a service cannot vouch for its own keys.")
    return read_trust(path) if path else None
