"""The RFC 6962 Merkle tree: its hashes, which subtrees a proof names, and how a proof is checked."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

from protocol.errors import CheckError

HASH_BYTES = 32
EMPTY_ROOT = hashlib.sha256().digest()

# The leaves from start up to, but not including, end.
Span = tuple[int, int]


def leaf_hash(entry: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def fold(subtrees: Sequence[bytes]) -> bytes:
    """The hash of a span, from the hashes of its perfect subtrees, largest first."""
    return reduce(lambda right, left: node_hash(left, right), reversed(subtrees)) if subtrees else EMPTY_ROOT


def perfect_subtrees(span: Span) -> list[Span]:
    """A span cut into powers of two, largest first. Their hashes never change, so a log stores them."""
    start, end = span
    parts = []
    while start < end:
        width = 1 << (end - start).bit_length() - 1
        parts.append((start, start + width))
        start += width
    return parts


@dataclass
class Frontier:
    """All that is needed to extend a tree: the hashes of the perfect subtrees along its right edge."""

    size: int = 0
    hashes: list[bytes] = field(default_factory=list)

    def append(self, entry: bytes) -> dict[Span, bytes]:
        """Add a leaf, and return the perfect subtrees that it completes."""
        self.size += 1
        width, digest = 1, leaf_hash(entry)
        completed = {(self.size - 1, self.size): digest}
        while not self.size & width:
            width, digest = 2 * width, node_hash(self.hashes.pop(), digest)
            completed[self.size - width, self.size] = digest
        self.hashes.append(digest)
        return completed

    @property
    def root(self) -> bytes:
        return fold(self.hashes)


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The siblings on the way from a leaf up to the root."""
    start, end, siblings = 0, size, []
    while end - start > 1:
        middle = _middle(start, end)
        siblings.append((middle, end) if index < middle else (start, middle))
        start, end = (start, middle) if index < middle else (middle, end)
    return siblings[::-1]


def consistency_spans(old_size: int, size: int) -> list[Span]:
    """The subtrees that rebuild both roots, lowest first, for 0 < old_size ≤ size."""
    start, end, spans = 0, size, []
    while end != old_size:
        middle = _middle(start, end)
        spans.append((middle, end) if old_size <= middle else (start, middle))
        start, end = (start, middle) if old_size <= middle else (middle, end)
    # Where the old tree is itself a subtree of the new, the verifier already holds its hash.
    return [(start, end), *spans[::-1]] if start else spans[::-1]


def verify_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> None:
    spans = inclusion_spans(index, size)
    if not 0 <= index < size or len(proof) != len(spans) or len(leaf) != HASH_BYTES:
        raise CheckError("The inclusion proof does not fit the size of the log.")
    for (start, _), sibling in zip(spans, proof, strict=True):
        leaf = node_hash(sibling, leaf) if start < index else node_hash(leaf, sibling)
    if leaf != root:
        raise CheckError(f"Entry {index} is not in the log that the checkpoint describes.")


def verify_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> None:
    if not 0 < old_size <= size:
        raise CheckError(f"A log of {size:,} entries cannot extend one of {old_size:,}.")
    spans = consistency_spans(old_size, size)
    if len(proof) != len(spans):
        raise CheckError("The consistency proof does not fit the sizes of the log.")
    steps = list(zip(spans, proof, strict=True))
    old = new = steps.pop(0)[1] if spans and spans[0][1] == old_size else old_root
    for (start, _), sibling in steps:
        if start < old_size:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    if (old, new) != (old_root, root):
        raise CheckError(f"The first {old_size:,} entries of the log are not the ones signed earlier.")


def _middle(start: int, end: int) -> int:
    return start + (1 << (end - start - 1).bit_length() - 1)
