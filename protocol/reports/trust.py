"""trust.json: an authority's keys and published limit, as a chain of roots that only ever grows.

The root key signs roots and nothing else, so it can be kept offline. Signing keys sign reports and
checkpoints, each for its own stretch of the log.
"""

import hashlib
from fractions import Fraction
from typing import Annotated, Literal, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AwareDatetime, Field, StringConstraints

from protocol.errors import CheckError
from protocol.log.checkpoint import Checkpoint, note_signed_by
from protocol.records import Hex32, Record
from protocol.reports import dsse

ROOT_TYPE = "application/vnd.chainmark.root.v1+json"
MAX_ROOTS = 1000

# RFC 8410 gives every Ed25519 public key these 12 leading bytes, which are 16 characters of base64.
_PEM_HEAD, _PEM_FOOT = "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEA", "\n-----END PUBLIC KEY-----\n"

PublicPem = Annotated[str, StringConstraints(pattern=f"^{_PEM_HEAD}[A-Za-z0-9+/]{{43}}={_PEM_FOOT}$")]
# One line of text, with no control or direction-changing characters to disguise it.
Name = Annotated[str, StringConstraints(pattern=r"^[^\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]{1,200}$")]


def public_pem(key: Ed25519PrivateKey) -> str:
    return _PEM_HEAD + dsse.to_base64(key.public_key().public_bytes_raw()) + _PEM_FOOT


def raw_key(pem: str) -> bytes:
    return dsse.from_base64(pem.removeprefix(_PEM_HEAD).removesuffix(_PEM_FOOT))


class SigningKey(Record):
    public_key: PublicPem
    first_entry: int = Field(ge=0)
    end_entry: int | None = Field(description="The first log entry that it did not sign; null while in use")
    revoked: AwareDatetime | None = Field(description="From when someone else may have held it")

    @property
    def raw(self) -> bytes:
        return raw_key(self.public_key)

    @property
    def id(self) -> str:
        return dsse.key_id(self.raw)

    def covers(self, index: int) -> bool:
        return self.first_entry <= index and (self.end_entry is None or index < self.end_entry)


class Root(Record):
    version: int = Field(ge=1)
    previous_sha256: Hex32 | None
    name: Name
    origin: str = Field(pattern=r"^[!-*,-~]{1,200}$")
    issued: AwareDatetime
    root_key: PublicPem
    signing_keys: tuple[SigningKey, ...] = Field(min_length=1, description="Oldest first")
    challenged_limit: str = Field(pattern=r"^1e-([4-9]|[1-9][0-9])$")
    timestamp_roots: tuple[str, ...] = Field(description="PEM certificates of timestamp authorities")

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.canonical()).hexdigest()

    @property
    def limit(self) -> Fraction:
        return Fraction(self.challenged_limit)


class SignedRoot(Record):
    root: Root
    signatures: tuple[dsse.Signature, ...] = Field(min_length=1, max_length=2)

    @classmethod
    def sign(cls, root: Root, *keys: Ed25519PrivateKey) -> Self:
        return cls(root=root, signatures=tuple(dsse.sign(key, ROOT_TYPE, root.canonical()) for key in keys))

    def signed_by(self, pem: str) -> bool:
        body = self.root.canonical()
        return any(dsse.signed_by(raw_key(pem), each, ROOT_TYPE, body) for each in self.signatures)


class Trust(Record):
    format: Literal["chainmark/trust/v1"]
    roots: tuple[SignedRoot, ...] = Field(min_length=1, max_length=MAX_ROOTS)

    @property
    def root(self) -> Root:
        """The newest root, which alone says which keys are good."""
        return self.roots[-1].root

    def check(self) -> None:
        """Each root follows the one before it, and is signed by that one's root key and by its own."""
        previous = None
        for version, signed in enumerate(self.roots, 1):
            root = signed.root
            if (root.version, root.previous_sha256) != (version, previous and previous.sha256):
                raise CheckError(f"Root {version} does not follow the root before it.")
            if not (signed.signed_by(root.root_key) and signed.signed_by((previous or root).root_key)):
                raise CheckError(f"Root {version} lacks a signature of the old or the new root key.")
            if root.origin != self.roots[0].root.origin:
                raise CheckError(f"Root {version} names another log.")
            previous = root

    def check_extends(self, earlier: Self) -> None:
        if self.roots[: len(earlier.roots)] != earlier.roots:
            raise CheckError("The new trust file is older than the one held, or of another authority.")

    def open_checkpoint(self, note: str) -> tuple[Checkpoint, SigningKey]:
        """The checkpoint and its signer. The caller must still see whether that key is revoked."""
        checkpoint = Checkpoint.parse(note)
        if checkpoint.origin != self.root.origin:
            raise CheckError("The checkpoint is of another authority's log.")
        for key in self.root.signing_keys:
            if key.covers(checkpoint.size - 1) and note_signed_by(note, checkpoint.origin, key.raw):
                return checkpoint, key
        raise CheckError(
            f"The checkpoint at size {checkpoint.size} is not signed by the trust file's key for that size."
        )

    def open_latest(self, note: str) -> Checkpoint:
        """A checkpoint that is offered as the log's present state."""
        checkpoint, key = self.open_checkpoint(note)
        if key != self.root.signing_keys[-1]:
            raise CheckError("The log's latest checkpoint is from before the last change of key.")
        return checkpoint
