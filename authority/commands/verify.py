from pathlib import Path
from typing import Any

import click

from authority.commands._options import EXISTING_FILE, NEW_FILE, home_option, json_option, show
from authority.commands._running import progress_bar, read_claim, supplied_by_option
from authority.commands._target import target_from, target_options


@click.command("verify")
@target_options
@click.option("--claim", "claim_file", required=True, type=EXISTING_FILE, help="The owner's OUT.claim.")
@click.option("--out", required=True, type=NEW_FILE, help="The report. Its evidence is written beside it.")
@supplied_by_option
@home_option
@json_option
def command(
    claim_file: Path, out: Path, supplied_by: str, home: Path | None, as_json: bool, **options: Any
) -> None:
    """Query a suspect for a claim's mark, then sign and log the report.

    Exits 0 for verified, 1 for not-verified, 2 for bad input, 3 for inconclusive and 4 for indicated.
    After an interruption, a spent budget or an outage, the next run sends only what is still unanswered.
    """
    from authority import files, wording
    from authority.journals import journal_for, may_be_completed
    from authority.office import Office
    from authority.verification import verify

    evidence = files.evidence_path(out)
    target, claim, office = target_from(options), read_claim(claim_file), Office.open_to_sign(home)
    files.require_free(out, evidence)
    with journal_for(office.home, claim, target) as journal:
        if journal and journal.exists():
            click.echo(f"Carrying on from the answers in {journal}.", err=True)
        with progress_bar("Querying") as progress:
            done = verify(office, claim, target, supplied_by, journal=journal, progress=progress)
        # The evidence first, so that a report on disk always has its own beside it.
        files.write(evidence, done.evidence, files.PRIVATE)
        files.write(out, done.document.to_bytes(), files.PUBLIC)
        verdict = done.report.assessment.verdict
        if journal and not (verdict == "inconclusive" and may_be_completed(done.evidence)):
            journal.unlink(missing_ok=True)
    show(
        as_json,
        done.report.summary() | {"id": done.document.id, "report": out, "evidence": evidence},
        [*wording.report_lines(done.report), f"Wrote {out} (public) and {evidence} (discloses the mark)."],
    )
    raise click.exceptions.Exit(verdict.exit_code)
