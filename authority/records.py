"""What anyone may read of an authority: its trust file, its log and its signed documents."""

from collections.abc import Iterator

from sqlmodel import Session, select

from authority.errors import MissingError
from authority.issuing import with_proofs
from authority.office import Office
from authority.store.log import Log
from authority.store.tables import Issued
from protocol.errors import ChainmarkError
from protocol.log.checkpoint import InclusionProof
from protocol.reports.audit import read_document
from protocol.reports.trust import Trust


class PublicRecords:
    def __init__(self, office: Office, session: Session) -> None:
        self._office, self._session, self.log = office, session, Log(session)

    def trust(self) -> Trust:
        return self._office.trust(self._session)

    def checkpoint(self) -> str:
        return self.log.checkpoint

    def leaves(self, size: int) -> Iterator[bytes]:
        return self.log.leaves(0, size)

    def inclusion(self, index: int) -> InclusionProof:
        if not 0 <= index < self.log.size:
            raise MissingError(f"The log has only {self.log.size:,} entries.")
        return self.log.prove(index)

    def consistency(self, old_size: int, size: int) -> list[bytes]:
        if not 0 < old_size <= size <= self.log.size:
            raise ChainmarkError(f"Sizes must run upward, from 1 to the log's {self.log.size:,} entries.")
        return self.log.prove_consistency(old_size, size)

    def issued(self, document_id: str) -> Issued:
        row = self._session.exec(select(Issued).filter_by(id=document_id)).first()
        if row is None or row.entry >= self.log.size:
            raise MissingError("This authority has issued no report or ruling with that id.")
        return row

    def document(self, document_id: str) -> bytes:
        """As issued or, once its key is revoked, with proofs under the latest checkpoint."""
        row = self.issued(document_id)
        if not any(key.revoked and key.covers(row.entry) for key in self.trust().root.signing_keys):
            return row.document
        return with_proofs(read_document(row.document), row.entry, self.log).to_bytes()
