from pathlib import Path

import click

from authority.commands._options import EXISTING_FILE, NEW_FILE, evidence_option, show, trust_option


@click.command("print")
@click.argument("report", type=EXISTING_FILE)
@trust_option
@evidence_option
@click.option("--out", required=True, type=NEW_FILE, help="The HTML file, which needs nothing beside it.")
def command(report: Path, trust: Path, evidence: Path | None, out: Path) -> None:
    """Audit a report or a ruling, and write it as one printable page.

    With --evidence the page shows pictures that disclose the mark. Exits 1 if the audit fails.
    """
    from authority import auditing, files, pages
    from protocol.errors import CheckError
    from protocol.reports.audit import audit_document

    keys = files.read_trust(trust)
    files.require_free(out)
    try:
        audited = audit_document(auditing.load_document(report), keys)
        checked = list(auditing.check_evidence(audited, evidence, keys)) if evidence else []
    except CheckError as error:
        show(False, None, [f"The report does NOT hold, so it was not printed. {error}"])
        raise click.exceptions.Exit(1) from None
    page = pages.document_page(audited, keys, evidence=checked)
    files.write(out, page.encode(), files.PRIVATE if evidence else files.PUBLIC)
    show(False, None, [f"Wrote {out}{', which discloses the mark' if evidence else ''}."])
