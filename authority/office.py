"""An open authority: its home and database together. The command line and the service both work on one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import func
from sqlmodel import Session, col, select

from authority import files
from authority.errors import MissingError, OperatorError
from authority.home import Home
from authority.store.database import connect
from authority.store.log import LockedLog
from authority.store.tables import TrustRoot
from authority.store.vault import Vault
from protocol.errors import ChainmarkError
from protocol.log.entries import Entry
from protocol.reports.trust import Root, SignedRoot, Trust


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Office:
    def __init__(self, home: Home, known: Trust | None = None) -> None:
        """Whatever the database says of keys must extend `known`."""
        self.home, self._trust = home, known
        self.engine = connect(home.database_url())
        # Threads queue here, so that they hold no connection and crowd out no other process while they wait.
        self._turn = threading.Lock()
        self.vault = Vault(home.evidence_key())

    @classmethod
    def open(cls, folder: Path | None) -> Self:
        home = Home.at(folder)
        if not home.trust_file.exists():
            raise ChainmarkError(
                f"There is no authority in {home.folder}. Run `authority init`, or give --home."
            )
        office = cls(home, files.read_trust(home.trust_file))
        with office.reading() as session:
            office._load_trust(session)
        return office

    @classmethod
    def open_to_sign(cls, folder: Path | None) -> Self:
        """Fails now if the signing key is missing, not after a suspect has seen the triggers."""
        office = cls.open(folder)
        with office.writing() as ledger:
            office.signing_key(office.trust(ledger.session).root)
        return office

    def reading(self) -> Session:
        return Session(self.engine, expire_on_commit=False)

    @contextmanager
    def writing(self) -> Iterator["Ledger"]:
        """A transaction that no other writer overlaps, in any process. It commits when the block ends."""
        with self._turn, self.reading() as session, session.begin():
            yield Ledger(self, session)

    def trust(self, session: Session) -> Trust:
        """The current trust file: another process may have rotated a key at any time."""
        version = session.exec(select(func.max(TrustRoot.version))).one()
        return (
            self._trust if self._trust and version == self._trust.root.version else self._load_trust(session)
        )

    def signing_key(self, root: Root) -> Ed25519PrivateKey:
        return self.home.key("signing", root.signing_keys[-1].public_key)

    def keep_evidence(self, session: Session, report_id: str, evidence: bytes) -> None:
        self.vault.put(session, f"evidence/{report_id}", evidence)

    def evidence(self, session: Session, report_id: str) -> bytes:
        """The caller decides who may read it."""
        if (evidence := self.vault.get(session, f"evidence/{report_id}")) is None:
            raise MissingError("No evidence is kept under that id. A ruling's is under each of its reports.")
        return evidence

    def _load_trust(self, session: Session) -> Trust:
        rows = session.exec(select(TrustRoot.signed).order_by(col(TrustRoot.version)))
        roots = tuple(SignedRoot.from_json(row, "A root in the database") for row in rows)
        known = self._trust.roots if self._trust else ()
        if not roots or roots[: len(known)] != known:
            raise OperatorError(
                f"The database does not belong with {self.home.trust_file}, or is an old copy. "
                "Check AUTHORITY_DATABASE_URL."
            )
        trust = Trust(format="chainmark/trust/v1", roots=roots)
        if roots != known:
            trust.check()
            files.write_trust(self.home.trust_file, trust)
        self._trust = trust
        return trust


class Ledger:
    """The database and the log, locked for one writer."""

    def __init__(self, office: Office, session: Session) -> None:
        self.office, self.session, self.log = office, session, LockedLog(session)

    def append(self, entry: Entry) -> int:
        root = self.office.trust(self.session).root
        return self.log.append([entry], root.origin, self.office.signing_key(root))
