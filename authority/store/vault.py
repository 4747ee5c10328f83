"""Secrets at rest: evidence, and the claims and credentials of waiting jobs, under AES-256-GCM."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import delete, func, insert
from sqlmodel import Session, col, select

from authority.errors import OperatorError
from authority.store.tables import Sealed

# Both databases cap a value at about 1 GB, and evidence may be larger.
PART_BYTES = 8 << 20
NONCE_BYTES = 12


class Vault:
    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    def put(self, session: Session, name: str, data: bytes) -> None:
        starts, view = range(0, len(data), PART_BYTES), memoryview(data)
        for part, start in enumerate(starts):
            nonce = os.urandom(NONCE_BYTES)
            sealed = self._cipher.encrypt(
                nonce, view[start : start + PART_BYTES], _place(name, part, len(starts))
            )
            session.connection().execute(
                insert(Sealed), {"name": name, "part": part, "ciphertext": nonce + sealed}
            )

    def get(self, session: Session, name: str) -> bytes | None:
        count = session.exec(select(func.count()).where(col(Sealed.name) == name)).one()
        parts = []
        for part in range(count):
            sealed = session.exec(select(Sealed.ciphertext).filter_by(name=name, part=part)).first()
            if sealed is None:
                return None
            try:
                nonce, body = sealed[:NONCE_BYTES], memoryview(sealed)[NONCE_BYTES:]
                parts.append(self._cipher.decrypt(nonce, body, _place(name, part, count)))
            except InvalidTag:
                raise OperatorError(
                    "A stored secret was changed, or evidence.key did not seal it. Restore them."
                ) from None
        return b"".join(parts) if parts else None

    def drop(self, session: Session, name: str) -> None:
        session.connection().execute(delete(Sealed).where(col(Sealed.name) == name))


def _place(name: str, part: int, count: int) -> bytes:
    """Authenticated, so that no part can be moved, dropped or given to another owner's record."""
    return f"{name} {part}/{count}".encode()
