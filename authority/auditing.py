"""An audit of files on disk. Imports no database, and HTTP or ONNX only when a check needs them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from authority import files
from protocol.errors import ChainmarkError, CheckError
from protocol.evidence import MAX_EVIDENCE_BYTES, Evidence
from protocol.reports.audit import Audited, audit_evidence, read_document
from protocol.reports.document import MAX_DOCUMENT_BYTES, Document
from protocol.reports.report import Report
from protocol.reports.trust import Trust


def load_document(path: Path) -> Document:
    data = files.read_limited(path, MAX_DOCUMENT_BYTES)
    try:
        return read_document(files.plain_json(data, "The report"))
    except ChainmarkError as error:
        raise CheckError(str(error)) from None


def evidence_file(folder: Path, report: Report) -> Path:
    """Where a ruling's folder of evidence keeps one report's."""
    return folder / f"{report.evidence_sha256[:32]}.evidence"


def check_evidence(audited: Audited, path: Path, trust: Trust) -> Iterator[Evidence]:
    """Each report's evidence, checked. `path` is a file for a report and a folder for a ruling."""
    if isinstance(audited.predicate, Report) == path.is_dir():
        raise ChainmarkError("--evidence takes a file for a report, and a folder for a ruling.")
    for report in audited.reports:
        source = evidence_file(path, report) if path.is_dir() else path
        if not source.exists():
            raise CheckError(f"The ruling's evidence lacks {source.name}.")
        yield audit_evidence(report, files.read_limited(source, MAX_EVIDENCE_BYTES), trust, _run_onnx)


def _run_onnx(model: bytes, batch: NDArray[Any]) -> NDArray[Any]:
    from authority.sandbox import run_onnx

    return run_onnx(model, batch)
