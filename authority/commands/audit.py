from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from authority.commands._options import EXISTING_FILE, evidence_option, json_option, show, trust_option
from authority.commands._running import progress_bar
from authority.commands._target import target_from, target_options

if TYPE_CHECKING:
    from authority.endpoints.target import Target
    from protocol.claim import Claim
    from protocol.verdict import Standing


@click.command("audit")
@click.argument("report", type=EXISTING_FILE)
@trust_option
@evidence_option
@target_options
@json_option
def command(report: Path, trust: Path, evidence: Path | None, as_json: bool, **options: Any) -> None:
    """Check a report or a ruling offline. Exits 0 when it holds, whatever its verdict, and 1 when not.

    With --evidence, the verdict is worked out again from every answer. With --model too, the suspect is
    queried anew: that is shown apart and never fails a report, since the suspect may have changed.
    """
    from authority import auditing, files, wording
    from protocol.errors import ChainmarkError, CheckError
    from protocol.reports.audit import audit_document

    target = target_from(options) if options["model"] else None
    if target and not evidence:
        raise ChainmarkError("--model needs --evidence, since a report alone reveals no trigger.")
    if target and not target.is_url and not Path(target.location).is_file():
        raise ChainmarkError("--model is neither a URL nor an existing file. Check it.")
    keys = files.read_trust(trust)
    try:
        audited = audit_document(auditing.load_document(report), keys)
        claims = [each.claim for each in auditing.check_evidence(audited, evidence, keys)] if evidence else []
    except CheckError as error:
        show(as_json, {"holds": False, "cause": str(error)}, [f"The report does NOT hold. {error}"])
        raise click.exceptions.Exit(1) from None

    result = {
        **audited.predicate.summary(),
        "holds": True,
        "depth": "evidence" if evidence else "report",
        "id": audited.document.id,
        "authority": keys.root.name,
        "trust_version": keys.root.version,
        "log_index": audited.index,
        "timestamp": audited.timestamp and audited.timestamp.isoformat(),
    }
    lines = wording.audit_lines(audited, keys, with_evidence=bool(evidence))
    if target:
        # A ruling's first two reports are its two claims on the suspect.
        standings = [each.standing(keys.root.limit) for each in audited.reports[:2]]
        again = [_query_again(*pair, target) for pair in zip(claims, standings, strict=False)]
        result["requery"] = again[0][0] if len(again) == 1 else [summary for summary, _ in again]
        lines += [f"Queried again, apart from the report: {line}" for _, line in again]
    show(as_json, result, lines)


def _query_again(claim: "Claim", standing: "Standing", target: "Target") -> tuple[dict[str, Any], str]:
    from authority import wording
    from authority.examination import examine
    from authority.sandbox import run_onnx
    from protocol.assessment import assess, detect
    from protocol.errors import ChainmarkError
    from protocol.schemes import open_marks

    marks = open_marks(claim)
    try:
        with progress_bar("Querying") as progress:
            transcript = examine(claim, marks, target, standing=standing, progress=progress).transcript
        fresh = assess(claim, marks, transcript, detect(claim, marks, transcript, run_onnx), standing)
    except ChainmarkError as error:
        return {"verdict": None, "cause": str(error)}, f"not done. {error}"
    return fresh.summary(), f"{fresh.verdict}. {fresh.cause or wording.finding_sentence(fresh.finding)}"
