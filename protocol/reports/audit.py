"""The auditor's checks on a report or a ruling. Each raises CheckError when it does not hold.

From the file and trust.json:
1. A signing key of the authority signed the payload.
2. The payload is a closed Statement of a known type, issued under a known root.
3. It carries a valid timestamp exactly when it says that it does.
4. It, and each entry that it cites, is in the log under one signed checkpoint.
5. Its key was in use at that place in the log, and no revoked key is taken at its word.
6. The cited entries are about this claim, and the verdict follows from the public counts.

With evidence:
7. The evidence is the one signed for, and opens the claim that the report names.
8. Running the detectors and statistics again gives the same assessment.
"""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from protocol.claim import owner_signed
from protocol.errors import ChainmarkError, CheckError
from protocol.evidence import Evidence
from protocol.log import merkle
from protocol.log.checkpoint import Checkpoint, InclusionProof
from protocol.records import Record
from protocol.reports import dsse
from protocol.reports.document import Document, Issuer, Statement
from protocol.reports.recount import recount
from protocol.reports.report import ClaimSummary, Report, trial_id
from protocol.reports.ruling import Ruling, settle
from protocol.reports.trust import Root, SigningKey, Trust
from protocol.schemes.base import OnnxRunner

_PREDICATES: dict[str, type[Report | Ruling]] = {Report.TYPE: Report, Ruling.TYPE: Ruling}

RecordT = TypeVar("RecordT", bound=Record)


@dataclass(frozen=True)
class Audited:
    document: Document
    predicate: Report | Ruling
    key: SigningKey
    index: int
    checkpoint: Checkpoint
    timestamp: datetime | None

    @property
    def reports(self) -> list[Report]:
        if isinstance(self.predicate, Report):
            return [self.predicate]
        return [hearing.report for hearing in self.predicate.hearings()]


def read_document(data: bytes) -> Document:
    return _read(Document, data, "The report")


def read_predicate(document: Document) -> Report | Ruling:
    """Checks no signature. Use it alone only on the authority's own records."""
    statement = _read(Statement, dsse.from_base64(document.payload), "The signed statement")
    if (kind := _PREDICATES.get(statement.predicate_type)) is None:
        raise ChainmarkError(f"The file is of type {statement.predicate_type[:60]!r}. Upgrade Chainmark.")
    predicate: Report | Ruling = _read(kind, json.dumps(statement.predicate).encode(), "The signed statement")
    if statement.subject != predicate.subjects():
        raise CheckError("The statement's subject is not the suspect and claim that it reports on.")
    return predicate


def audit_document(document: Document, trust: Trust) -> Audited:
    key = _signer(document, trust)  # 1
    predicate = read_predicate(document)  # 2
    _root_of(predicate.issuer, trust)
    timestamp = _timestamp(document, predicate.issuer, trust)  # 3
    index, checkpoint, log_key = _inclusion(document, predicate, trust)  # 4
    if not key.covers(index):  # 5
        raise CheckError("The report is signed with a key that was not in use at its place in the log.")
    # A good key's checkpoint shows that the report is in the real log. Failing that, only outside time helps.
    if log_key.revoked and not (timestamp and key.revoked and timestamp < min(key.revoked, log_key.revoked)):
        raise CheckError(
            "The report's log proof rests on a revoked key. If the report is genuine, "
            "`authority log refresh` gives it a proof under the current key."
        )
    audited = Audited(document, predicate, key, index, checkpoint, timestamp)
    for report in audited.reports:  # 6
        _check_standing(report)
        recount(report.assessment, report.standing(_root_of(report.issuer, trust).limit))
    if isinstance(predicate, Ruling):
        _check_ruling(predicate)
    return audited


def audit_evidence(report: Report, data: bytes, trust: Trust, run_onnx: OnnxRunner) -> Evidence:
    """`report` must have passed `audit_document`."""
    if hashlib.sha256(data).hexdigest() != report.evidence_sha256:  # 7
        raise CheckError("The evidence was changed, or belongs to another report.")
    try:
        evidence = Evidence.from_bytes(data)
    except ChainmarkError as error:
        raise CheckError(str(error)) from None
    if ClaimSummary.of(evidence.claim) != report.claim:
        raise CheckError("The evidence opens another claim than the one in the report.")
    if evidence.transcript.labels != report.suspect.labels:
        raise CheckError("The evidence was read with another label map than the one in the report.")
    standing = report.standing(_root_of(report.issuer, trust).limit)
    if evidence.reassess(standing, run_onnx).canonical() != report.assessment.canonical():  # 8
        raise CheckError("The report's counts do not follow from its evidence.")
    trial = trial_id(evidence.claim, report.suspect, evidence.readings)
    if report.challenged and report.challenged.draws.trial != trial:
        raise CheckError("The report counts this run as another draw than its evidence shows.")
    return evidence


def _read(kind: type[RecordT], data: bytes, what: str) -> RecordT:
    try:
        return kind.from_json(data, what)
    except ChainmarkError as error:
        raise CheckError(str(error)) from None


def _signer(document: Document, trust: Trust) -> SigningKey:
    signature = document.signatures[0]
    key = next((key for key in trust.root.signing_keys if key.id == signature.keyid), None)
    if key is None:
        raise CheckError(
            "The report is signed with a key that the trust file does not list. "
            "If the authority has changed keys, `authority keys follow` updates the file."
        )
    if not dsse.signed_by(key.raw, signature, document.payloadType, dsse.from_base64(document.payload)):
        raise CheckError("The signature does not match: the report was changed after it was signed.")
    return key


def _root_of(issuer: Issuer, trust: Trust) -> Root:
    if issuer.trust_version > len(trust.roots):
        raise ChainmarkError(
            "The trust file is older than the report. Update it with `authority keys follow`."
        )
    root = trust.roots[issuer.trust_version - 1].root
    if (issuer.name, issuer.origin) != (root.name, root.origin):
        raise CheckError("The report names another authority than the one that signed it.")
    return root


def _timestamp(document: Document, issuer: Issuer, trust: Trust) -> datetime | None:
    if (document.timestamp is None) != (issuer.timestamp_authority is None):
        raise CheckError("A timestamp was added to the report or removed from it.")
    if document.timestamp is None:
        return None
    from protocol.reports.timestamp import verified_time  # X.509 is slow to import.

    signature = dsse.from_base64(document.signatures[0].sig)
    return verified_time(dsse.from_base64(document.timestamp), signature, trust.root.timestamp_roots)


def _inclusion(
    document: Document, predicate: Report | Ruling, trust: Trust
) -> tuple[int, Checkpoint, SigningKey]:
    proofs, cited = [InclusionProof.parse(text) for text in document.log], predicate.cited()
    if len(proofs) != 1 + len(cited) or any(proof.checkpoint != proofs[0].checkpoint for proof in proofs):
        raise CheckError(
            "The report lacks a log proof, under one checkpoint, for itself and each entry cited."
        )
    checkpoint, key = trust.open_checkpoint(proofs[0].checkpoint)
    own = (proofs[0].index, predicate.entry(document.id, document.seal_sha256))
    for (index, entry), proof in zip([own, *cited], proofs, strict=True):
        if proof.index != index or index > own[0]:
            raise CheckError("A log proof is for another entry than the report cites.")
        leaf = merkle.leaf_hash(entry.canonical())
        merkle.verify_inclusion(leaf, index, checkpoint.size, proof.hashes, checkpoint.root)
    return own[0], checkpoint, key


def _check_standing(report: Report) -> None:
    claim, registration = report.claim, report.registered and report.registered.registration
    if registration:
        entry = registration.entry
        signed = owner_signed(*map(bytes.fromhex, (entry.owner_key, entry.commitment, entry.signature)))
        if not signed or (entry.commitment, entry.owner_key) != (claim.commitment, claim.owner_key):
            raise CheckError("The report cites a registration that is not this claim's.")
    if report.challenged is None:
        return
    challenge, draw, draws = report.challenged.challenge, report.challenged.draw, report.challenged.draws
    if not (
        registration
        and challenge.entry.registration == draw.registration == registration.index
        and challenge.entry.nonce == claim.nonce
        and registration.index < challenge.index < draws.entry < draws.log_size
    ):
        raise CheckError("The log does not show this claim committed, then challenged, then tried.")


def _check_ruling(ruling: Ruling) -> None:
    for hearing in ruling.hearings():
        entry, digest = hearing.logged.entry, hashlib.sha256(hearing.report.payload(as_read=True)).hexdigest()
        if entry != hearing.report.entry(digest, entry.seal_sha256):
            raise CheckError("The ruling quotes a report that is not the one in the log.")
    if settle(ruling.suspect, ruling.exhibits) != ruling.outcome:
        raise CheckError("The ruling's outcome does not follow from its reports.")
