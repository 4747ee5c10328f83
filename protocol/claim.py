"""A claim: everything that the claimant chose, under one commitment that every key derives from.

Changing any term or any byte of any array changes the commitment, and so redraws every expected answer.
"""

import hashlib
import hmac
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from numpy.typing import DTypeLike, NDArray
from pydantic import Field, JsonValue

from protocol import container
from protocol.container import Arrays
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels
from protocol.records import Hex32, Hex64, Record, canonical

MAX_CLAIM_BYTES = 512 << 20
MIN_INPUT_BYTES = 32
MIN_CONTROLS, MAX_CONTROLS = 8, 10_000
MAX_CLASSES = 100_000
MAX_SIDE = 8192

Task = Literal["classifier", "image-to-image"]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Shape = tuple[int, int, int]


class Terms(Record):
    format: Literal["chainmark/claim/v1"]
    owner_key: Hex32
    secret: Hex32 = Field(repr=False)
    task: Task
    shape: tuple[Side, Side, Literal[1, 3]]
    classes: tuple[Annotated[str, Field(max_length=500)], ...] = Field(max_length=MAX_CLASSES)
    marks: dict[str, dict[str, JsonValue]] = Field(min_length=1)


class _Manifest(Record):
    terms: Terms
    signature: Hex64
    nonce: Hex32 | None


@dataclass(frozen=True, eq=False, repr=False)
class Claim:
    """`arrays` holds `controls`, their `references`, and each scheme's own under `<scheme>.<name>`."""

    terms: Terms
    arrays: Arrays
    signature: bytes
    nonce: bytes | None = None

    @classmethod
    def create(
        cls,
        owner: Ed25519PrivateKey,
        *,
        controls: Pixels,
        references: NDArray[Any],
        classes: Sequence[str] = (),
        marks: Mapping[str, Record],
        arrays: Arrays,
        secret: bytes | None = None,
    ) -> Self:
        """Commit and sign. `references` are the unmarked model's answers to `controls`.

        They are int32 class indices for a classifier, and images where there are no `classes`.
        """
        fields = {
            "format": "chainmark/claim/v1",
            "owner_key": owner.public_key().public_bytes_raw().hex(),
            "secret": (secret or secrets.token_bytes(32)).hex(),
            "task": "classifier" if classes else "image-to-image",
            "shape": controls.shape[1:],
            "classes": list(classes),
            "marks": {name: settings.model_dump(mode="json") for name, settings in marks.items()},
        }
        terms = Terms.from_json(canonical(fields), "The claim")
        unsigned = cls(terms, {**arrays, "controls": controls, "references": references}, b"")
        unsigned._check_controls()
        return replace(unsigned, signature=owner.sign(_signed_bytes(unsigned.commitment)))

    @classmethod
    def from_bytes(cls, data: bytes, what: str = "The claim") -> Self:
        manifest_bytes, arrays = container.unpack(data, what, MAX_CLAIM_BYTES)
        manifest = _Manifest.from_json(manifest_bytes, what)
        nonce = None if manifest.nonce is None else bytes.fromhex(manifest.nonce)
        claim = cls(manifest.terms, arrays, bytes.fromhex(manifest.signature), nonce)
        if not owner_signed(bytes.fromhex(claim.terms.owner_key), claim.commitment, claim.signature):
            raise ChainmarkError(f"{what} was changed after its owner signed it. Get a fresh copy.")
        claim._check_controls()
        return claim

    def to_bytes(self) -> bytes:
        nonce = None if self.nonce is None else self.nonce.hex()
        manifest = _Manifest(terms=self.terms, signature=self.signature.hex(), nonce=nonce)
        return container.pack(manifest, self.arrays)

    def challenged(self, nonce: bytes) -> Self:
        """The same commitment under the authority's nonce, which redraws every key."""
        return replace(self, nonce=nonce)

    @cached_property
    def commitment(self) -> bytes:
        """Public. It hides the claim because the random secret is among the terms."""
        described = {name: container.describe(array) for name, array in self.arrays.items()}
        document = canonical({"terms": self.terms.model_dump(mode="json"), "arrays": described})
        return hashlib.sha256(b"chainmark commitment v1\n" + document).digest()

    def key(self, scheme: str) -> bytes:
        """The scheme's key k. No claim states it; everyone who opens the claim derives it."""
        code = hmac.digest(bytes.fromhex(self.terms.secret), self.commitment + (self.nonce or b""), "sha256")
        return hmac.digest(code, scheme.encode(), "sha256")

    @property
    def controls(self) -> Pixels:
        return self.arrays["controls"]

    @property
    def references(self) -> NDArray[Any]:
        return self.arrays["references"]

    def array(self, name: str, dtype: DTypeLike, shape: Sequence[int | None]) -> NDArray[Any]:
        """A committed array, refused unless it has this type and shape. None allows any size above 0."""
        found = self.arrays.get(name)
        if (
            found is None
            or found.dtype != dtype
            or found.size == 0
            or found.ndim != len(shape)
            or any(size not in (None, actual) for size, actual in zip(shape, found.shape, strict=True))
        ):
            raise ChainmarkError(f"The claim's {name!r} is missing or has the wrong shape. Embed again.")
        return found

    def _check_controls(self) -> None:
        check_input_size(self.terms.shape)
        count = len(self.array("controls", np.uint8, (None, *self.terms.shape)))
        if not MIN_CONTROLS <= count <= MAX_CONTROLS:
            raise ChainmarkError(
                f"A claim needs {MIN_CONTROLS} to {MAX_CONTROLS:,} control images, not {count}."
            )
        if self.terms.task == "image-to-image":
            if self.array("references", np.uint8, (count, None, None, None)).shape[3] not in (1, 3):
                raise ChainmarkError("The claim's reference outputs must be grey or RGB. Embed again.")
            return
        labels = np.unique(self.array("references", np.int32, (count,)))
        if len(labels) < 2 or labels[0] < 0 or labels[-1] >= len(self.terms.classes):
            raise ChainmarkError("The claim's controls must show at least two of its classes. Embed again.")


def check_input_size(shape: Sequence[int]) -> None:
    """A tiny chain has fixed points, which a constant model would match."""
    if math.prod(shape) < MIN_INPUT_BYTES:
        raise ChainmarkError(
            f"Inputs under {MIN_INPUT_BYTES} bytes cannot carry a sound mark. Use larger images."
        )


def owner_signed(owner_key: bytes, commitment: bytes, signature: bytes) -> bool:
    """A claim's signature also serves to register it, since it covers the commitment alone."""
    try:
        Ed25519PublicKey.from_public_bytes(owner_key).verify(signature, _signed_bytes(commitment))
    except (InvalidSignature, ValueError):
        return False
    return True


def _signed_bytes(commitment: bytes) -> bytes:
    return b"chainmark claim v1\n" + commitment
