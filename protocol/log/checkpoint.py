"""The log's text formats, all from C2SP: signed notes, checkpoints and inclusion proofs."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from protocol.errors import CheckError
from protocol.reports.dsse import from_base64, is_valid, to_base64

MAX_NOTE_SIGNATURES = 100
PROOF_HEADER = "c2sp.org/tlog-proof@v1"

_NUMBER = r"(0|[1-9][0-9]{0,18})"
_HASH = r"[A-Za-z0-9+/]{43}="
_NOTE = re.compile(rf"((?:.+\n)+)\n((?:— [^\s+]+ \S+\n){{1,{MAX_NOTE_SIGNATURES}}})")
_CHECKPOINT = re.compile(rf"(.+)\n{_NUMBER}\n({_HASH})\n")
_PROOF = re.compile(rf"{re.escape(PROOF_HEADER)}\nindex {_NUMBER}\n((?:{_HASH}\n){{0,64}})\n(?s:(.+))")


def sign_note(text: str, name: str, key: Ed25519PrivateKey) -> str:
    signature = _note_key_id(name, key.public_key().public_bytes_raw()) + key.sign(text.encode())
    return f"{text}\n— {name} {to_base64(signature)}\n"


def note_signed_by(note: str, name: str, public_key: bytes) -> bool:
    """Lines from other signers, such as witnesses, are passed over."""
    text, lines = _split(note)
    key_id = _note_key_id(name, public_key)
    signatures = [from_base64(line.split(" ")[2]) for line in lines if line.startswith(f"— {name} ")]
    return any(each[:4] == key_id and is_valid(public_key, each[4:], text.encode()) for each in signatures)


@dataclass(frozen=True)
class Checkpoint:
    origin: str
    size: int
    root: bytes

    def sign(self, key: Ed25519PrivateKey) -> str:
        return sign_note(f"{self.origin}\n{self.size}\n{to_base64(self.root)}\n", self.origin, key)

    @classmethod
    def parse(cls, note: str) -> Self:
        """Checks no signature: `Trust.open_checkpoint` does."""
        if not (fields := _CHECKPOINT.fullmatch(_split(note)[0])):
            raise CheckError("The checkpoint is not an origin, a size and a root hash.")
        return cls(fields[1], int(fields[2]), from_base64(fields[3]))


@dataclass(frozen=True)
class InclusionProof:
    index: int
    hashes: Sequence[bytes]
    checkpoint: str

    def __str__(self) -> str:
        lines = [PROOF_HEADER, f"index {self.index}", *map(to_base64, self.hashes), "", self.checkpoint]
        return "\n".join(lines)

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (fields := _PROOF.fullmatch(text)):
            raise CheckError(f"A log proof is not in the {PROOF_HEADER} format.")
        return cls(int(fields[1]), [from_base64(line) for line in fields[2].split()], fields[3])


def _split(note: str) -> tuple[str, list[str]]:
    if not (parts := _NOTE.fullmatch(note)):
        raise CheckError("The checkpoint is not a signed note.")
    return parts[1], parts[2].splitlines()


def _note_key_id(name: str, public_key: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\n\x01" + public_key).digest()[:4]
