"""Checking an authority's log, whether in its own database or through its service."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from authority import files
from protocol.errors import ChainmarkError, CheckError
from protocol.log import merkle
from protocol.log.checkpoint import Checkpoint, InclusionProof
from protocol.log.history import check_history
from protocol.reports.audit import read_document
from protocol.reports.document import MAX_DOCUMENT_BYTES
from protocol.reports.trust import Trust


class LogSource(Protocol):
    def trust(self) -> Trust: ...
    def checkpoint(self) -> str: ...
    def leaves(self, size: int) -> Iterator[bytes]: ...
    def consistency(self, old_size: int, size: int) -> list[bytes]: ...
    def document(self, document_id: str) -> bytes: ...


@contextmanager
def log_source(home: Path | None, url: str | None) -> Iterator[LogSource]:
    if url:
        from authority.remote import RemoteAuthority

        yield RemoteAuthority(url)
    else:
        from authority.office import Office
        from authority.records import PublicRecords

        office = Office.open(home)
        with office.reading() as session:
            yield PublicRecords(office, session)


def read_checkpoint(path: Path, *, plain: bool = False) -> str:
    """From a saved checkpoint or, unless `plain`, from the proof in a report."""
    data = files.read_limited(path, MAX_DOCUMENT_BYTES)
    try:
        note = "".join(f"{line}\n" for line in data.decode("utf-8-sig").strip().splitlines())
        if note.startswith("{") and not plain:
            note = InclusionProof.parse(read_document(note.encode()).log[0]).checkpoint
        Checkpoint.parse(note)
    except (CheckError, UnicodeDecodeError, IndexError):
        raise ChainmarkError(
            f"{path} is not a checkpoint in UTF-8. `log verify --save` writes one."
        ) from None
    return note


def check_whole(source: LogSource, trust: Trust, earlier: Sequence[str]) -> tuple[str, Checkpoint]:
    note = source.checkpoint()
    return note, check_history(trust, note, source.leaves(Checkpoint.parse(note).size), earlier)


def check_extension(source: LogSource, trust: Trust, earlier: Sequence[str]) -> tuple[str, Checkpoint]:
    note = source.checkpoint()
    head = trust.open_latest(note)
    for old, _ in map(trust.open_checkpoint, earlier):
        proof = source.consistency(old.size, head.size) if old.size <= head.size else []
        merkle.verify_consistency(old.size, old.root, head.size, head.root, proof)
    return note, head
