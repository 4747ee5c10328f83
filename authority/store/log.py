"""The append-only log in the database. Appending and proving touch O(log n) rows, in one statement each."""

from collections.abc import Iterator, Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import bindparam, insert, select, update
from sqlmodel import Session, col

from authority.store.tables import LogEntry, LogHead, LogNode
from protocol.errors import CheckError
from protocol.log import merkle
from protocol.log.checkpoint import Checkpoint, InclusionProof
from protocol.log.entries import Entry, EntryT, Logged

PAGE = 1000

_NODES = select(col(LogNode.node), col(LogNode.digest)).where(
    col(LogNode.node).in_(bindparam("nodes", expanding=True))
)
_HEAD = (col(LogHead.size), col(LogHead.checkpoint), col(LogHead.frontier))


class Log:
    """The log as it stood when this was made. Rows below that size never change, so it needs no lock."""

    def __init__(self, session: Session) -> None:
        self._connection = session.connection()
        self.size, self.checkpoint, self._frontier = self._connection.execute(select(*_HEAD)).one()

    def leaves(self, start: int, end: int) -> Iterator[bytes]:
        index = col(LogEntry.entry)
        for first in range(start, min(end, self.size), PAGE):
            page = select(col(LogEntry.leaf)).where(index >= first, index < min(first + PAGE, end, self.size))
            yield from self._connection.execute(page.order_by(index)).scalars().all()

    def logged(self, index: int, kind: type[EntryT]) -> Logged[EntryT]:
        entry = kind.from_json(b"".join(self.leaves(index, index + 1)), f"Log entry {index}")
        return Logged[kind](index=index, entry=entry)  # type: ignore[valid-type]

    def prove(self, index: int) -> InclusionProof:
        return InclusionProof(index, self._hashes(merkle.inclusion_spans(index, self.size)), self.checkpoint)

    def prove_consistency(self, old_size: int, size: int) -> list[bytes]:
        return self._hashes(merkle.consistency_spans(old_size, size))

    def _hashes(self, spans: Sequence[merkle.Span]) -> list[bytes]:
        parts = [[_node(subtree) for subtree in merkle.perfect_subtrees(span)] for span in spans]
        wanted = [node for nodes in parts for node in nodes]
        found = dict(self._connection.execute(_NODES, {"nodes": wanted}).all())
        if len(found) < len(wanted):
            raise CheckError("The database has lost part of the log's tree. Restore it from a backup.")
        return [merkle.fold([found[node] for node in nodes]) for nodes in parts]


class LockedLog(Log):
    """Holds the writers' lock until the session ends. Release nothing that it signed before the commit."""

    def __init__(self, session: Session) -> None:
        # An UPDATE takes the lock on both databases, where SQLite has no SELECT FOR UPDATE.
        session.connection().execute(update(LogHead).values(size=col(LogHead.size)))
        super().__init__(session)

    def append(self, entries: Sequence[Entry], origin: str, key: Ed25519PrivateKey) -> int:
        """Sign a checkpoint over the new entries, and return the index of the first."""
        first, step = self.size, merkle.HASH_BYTES
        tree = merkle.Frontier(
            first, [self._frontier[i : i + step] for i in range(0, len(self._frontier), step)]
        )
        leaves = [entry.canonical() for entry in entries]
        nodes = [
            {"node": _node(span), "digest": d} for leaf in leaves for span, d in tree.append(leaf).items()
        ]
        self.size, self._frontier = tree.size, b"".join(tree.hashes)
        self.checkpoint = Checkpoint(origin, tree.size, tree.root).sign(key)
        rows = [{"entry": index, "leaf": leaf} for index, leaf in enumerate(leaves, first)]
        self._connection.execute(insert(LogEntry), rows)
        self._connection.execute(insert(LogNode), nodes)
        head = {"size": self.size, "checkpoint": self.checkpoint, "frontier": self._frontier}
        self._connection.execute(update(LogHead), head)
        return first


def _node(subtree: merkle.Span) -> int:
    """Its place in an in-order walk, which keeps the nodes near a leaf on the same few pages."""
    return subtree[0] + subtree[1] - 1
