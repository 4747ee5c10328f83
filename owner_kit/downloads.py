"""Saving a report and its evidence from an authority's service."""

import hashlib
import os
from pathlib import Path
from typing import Any

from owner_kit.client import AuthorityClient, NotFoundError
from owner_kit.keys import write_secret
from protocol.errors import ChainmarkError, CheckError
from protocol.reports.audit import read_document, read_predicate
from protocol.reports.document import evidence_name
from protocol.reports.report import Report


class Download:
    def __init__(self, out: Path) -> None:
        """Refuses at once a destination that is taken."""
        self.report, self.evidence = out, out.with_name(evidence_name(out.name))
        for path in (self.report, self.evidence):
            if os.path.lexists(path):
                raise ChainmarkError(f"{path} exists, and is never overwritten. Choose another --out.")
        out.parent.mkdir(parents=True, exist_ok=True)

    def fetch(self, client: AuthorityClient, report_id: str) -> dict[str, Any]:
        """Save the report, and its evidence where the token may read it. Return the report's summary."""
        data = client.report(report_id)
        try:
            document = read_document(data)
            predicate = read_predicate(document)
        except CheckError as error:
            raise ChainmarkError(f"{client.url} sent something other than a report: {error}") from None
        evidence = _evidence(client, report_id) if isinstance(predicate, Report) else None
        if document.id != report_id or (
            evidence is not None
            and hashlib.sha256(evidence).hexdigest() != dict(predicate)["evidence_sha256"]
        ):
            raise ChainmarkError(f"{client.url} sent another report's file. Tell its operator.")
        if evidence is not None:
            write_secret(self.evidence, evidence)
        write_secret(self.report, data)
        self.report.chmod(0o644)
        return predicate.summary() | {
            "id": report_id,
            "report": self.report,
            "evidence": evidence and self.evidence,
        }


def saved_line(summary: dict[str, Any]) -> str:
    if summary["evidence"] is None:
        return (
            f"Wrote {summary['report']}. Evidence is for the claim's owner and the auditors that they name."
        )
    return f"Wrote {summary['report']} (public) and {summary['evidence']} (discloses the mark)."


def _evidence(client: AuthorityClient, report_id: str) -> bytes | None:
    try:
        return client.evidence(report_id) if client.has_token else None
    except NotFoundError:
        return None
