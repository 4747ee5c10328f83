from pathlib import Path

import click

from authority.commands._options import NEW_FILE, home_option, show


@click.command("export")
@click.argument("report_id")
@click.option("--out", required=True, type=NEW_FILE)
@click.option("--evidence", is_flag=True, help="Also write the evidence, which discloses the mark.")
@home_option
def command(report_id: str, out: Path, evidence: bool, home: Path | None) -> None:
    """Write a logged report or ruling again, by the id that the log gives as payload_sha256."""
    from authority import files
    from authority.office import Office
    from authority.records import PublicRecords

    office, paths = Office.open(home), [out, files.evidence_path(out)][: 1 + evidence]
    files.require_free(*paths)
    with office.reading() as session:
        document = PublicRecords(office, session).document(report_id := report_id.strip().lower())
        if evidence:
            files.write(paths[1], office.evidence(session, report_id), files.PRIVATE)
    files.write(out, document, files.PUBLIC)
    show(False, None, [f"Wrote {path}." for path in paths])
