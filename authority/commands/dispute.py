from pathlib import Path
from typing import Any

import click

from authority.commands._options import EXISTING_FILE, NEW_FILE, home_option, json_option, show
from authority.commands._running import progress_bar, read_claim, supplied_by_option
from authority.commands._target import target_from, target_options

NO_WINNER = 3


@click.command("dispute")
@target_options
@click.option(
    "--claim",
    "claim_files",
    required=True,
    multiple=True,
    type=EXISTING_FILE,
    help="Twice: each party's claim.",
)
@click.option("--first-exhibit", type=EXISTING_FILE, help="An ONNX model said to bear the first mark alone.")
@click.option("--second-exhibit", type=EXISTING_FILE, help="The same for the second claim.")
@click.option("--out", required=True, type=NEW_FILE, help="The ruling. A folder of evidence goes beside it.")
@supplied_by_option
@home_option
@json_option
def command(
    claim_files: tuple[Path, ...],
    first_exhibit: Path | None,
    second_exhibit: Path | None,
    out: Path,
    supplied_by: str,
    home: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Settle two claims to one suspect, in a signed ruling.

    Exits 0 when a claim prevails and 3 when neither does. An exhibit is a file, since a party who ran
    it behind a URL would see the rival's triggers.
    """
    from authority import files, wording
    from authority.auditing import evidence_file
    from authority.disputes import hear
    from authority.endpoints.target import Target
    from authority.office import Office
    from authority.verification import Verification
    from protocol.reports.audit import read_predicate
    from protocol.reports.ruling import Ruling

    if len(claim_files) != 2:
        raise click.UsageError("Give --claim twice, once for each party.")
    suspect, claims = target_from(options), [read_claim(path) for path in claim_files]
    exhibits = [Target(str(path.absolute())) if path else None for path in (first_exhibit, second_exhibit)]
    office, folder = Office.open_to_sign(home), files.evidence_path(out)
    # A folder left by an interrupted dispute is used again: its files are named by their digests.
    files.require_free(out, *([] if folder.is_dir() else [folder]))

    def keep(done: Verification) -> None:
        folder.mkdir(0o700, exist_ok=True)
        if not (path := evidence_file(folder, done.report)).exists():
            files.write(path, done.evidence, files.PRIVATE)

    with progress_bar("Querying") as progress:
        document = hear(office, claims, suspect, exhibits, supplied_by, keep, progress=progress)
    files.write(out, document.to_bytes(), files.PUBLIC)
    ruling = read_predicate(document)
    assert isinstance(ruling, Ruling)
    show(
        as_json,
        ruling.summary() | {"id": document.id, "ruling": out, "evidence": folder},
        [*wording.ruling_lines(ruling), f"Wrote {out} (public) and {folder} (discloses both marks)."],
    )
    raise click.exceptions.Exit(NO_WINNER if ruling.outcome.winner is None else 0)
