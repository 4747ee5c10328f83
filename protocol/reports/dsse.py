"""DSSE signatures with Ed25519, and the spellings of keys and bytes that go with them."""

import base64
import hashlib

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from protocol.errors import CheckError
from protocol.records import Record

_SSH_KEY_PREFIX = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"


class Signature(Record):
    keyid: str
    sig: str


def pae(payload_type: str, payload: bytes) -> bytes:
    """The pre-authentication encoding: the bytes that are really signed."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def sign(key: Ed25519PrivateKey, payload_type: str, payload: bytes) -> Signature:
    signature = key.sign(pae(payload_type, payload))
    return Signature(keyid=key_id(key.public_key().public_bytes_raw()), sig=to_base64(signature))


def signed_by(public_key: bytes, signature: Signature, payload_type: str, payload: bytes) -> bool:
    return signature.keyid == key_id(public_key) and is_valid(
        public_key, from_base64(signature.sig), pae(payload_type, payload)
    )


def is_valid(public_key: bytes, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def key_id(public_key: bytes) -> str:
    """The OpenSSH fingerprint, which is the one form of keyid that cosign accepts."""
    return "SHA256:" + to_base64(hashlib.sha256(_SSH_KEY_PREFIX + public_key).digest()).rstrip("=")


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Either alphabet, as DSSE requires, but no stray characters or spare bits."""
    try:
        data = base64.urlsafe_b64decode(text)
        if text.encode() in (base64.b64encode(data), base64.urlsafe_b64encode(data)):
            return data
    except ValueError:
        pass
    raise CheckError("A field that should be base64 is not.")
