"""Signing, timestamping and logging a report or a ruling. Nothing signed leaves before it is logged."""

import logging
import secrets
from collections.abc import Callable
from importlib.metadata import version

from sqlmodel import select

from authority.errors import OperatorError
from authority.office import Ledger, Office, now
from authority.store.log import Log
from authority.store.tables import Issued
from protocol.errors import ChainmarkError
from protocol.reports import dsse
from protocol.reports.audit import audit_document, read_document, read_predicate
from protocol.reports.document import PAYLOAD_TYPE, Document, Issuer, Predicate
from protocol.reports.trust import Root

logger = logging.getLogger(__name__)


def issue(
    office: Office,
    draft: Callable[[Issuer], Predicate],
    *,
    registration: int | None = None,
    job: str | None = None,
    also: Callable[[Ledger, Issued], None] = lambda ledger, issued: None,
) -> Document:
    """`also` writes in the same transaction. A `job` gets one document, however often it runs."""
    while True:
        with office.reading() as session:
            root = office.trust(session).root
        # Outside the lock, since a timestamp authority may be slow.
        sealed = _seal(office, root, draft)
        with office.writing() as ledger:
            trust = office.trust(ledger.session)
            if trust.root != root:
                continue
            if sealed is None:
                raise OperatorError(f"The signing key is missing from {office.home.private}. Restore it.")
            predicate, document = sealed
            if job and (earlier := ledger.session.exec(select(Issued).filter_by(job=job)).first()):
                return read_document(earlier.document)
            index = ledger.append(predicate.entry(document.id, document.seal_sha256))
            document = with_proofs(document, index, ledger.log)
            audit_document(document, trust)
            row = Issued(
                entry=index, id=document.id, registration=registration, job=job, document=document.to_bytes()
            )
            ledger.session.add(row)
            also(ledger, row)
        return document


def with_proofs(document: Document, index: int, log: Log) -> Document:
    indices = [index, *(cited for cited, _ in read_predicate(document).cited())]
    return document.model_copy(update={"log": tuple(str(log.prove(each)) for each in indices)})


def _seal(
    office: Office, root: Root, draft: Callable[[Issuer], Predicate]
) -> tuple[Predicate, Document] | None:
    """None where the key is gone, as it is just after a rotation."""
    try:
        key = office.signing_key(root)
    except OperatorError:
        return None

    def signed(timestamp_authority: str | None) -> tuple[Predicate, Document]:
        issuer = Issuer(
            name=root.name,
            origin=root.origin,
            trust_version=root.version,
            time=now(),
            serial=secrets.token_hex(32),
            timestamp_authority=timestamp_authority,
            software=f"chainmark {version('chainmark')}",
        )
        predicate = draft(issuer)
        payload = predicate.payload()
        return predicate, Document(
            payload=dsse.to_base64(payload),
            payloadType=PAYLOAD_TYPE,
            signatures=(dsse.sign(key, PAYLOAD_TYPE, payload),),
            timestamp=None,
            log=(),
        )

    if url := office.home.settings().timestamp_url:
        from authority import remote  # The HTTP and X.509 libraries are slow to import.

        predicate, document = signed(remote.public_url(url))
        try:
            stamp = remote.timestamp(url, dsse.from_base64(document.signatures[0].sig), root.timestamp_roots)
            return predicate, document.model_copy(update={"timestamp": dsse.to_base64(stamp)})
        except ChainmarkError as error:
            logger.warning("The report has no timestamp, and says so. %s", error)
    return signed(None)
