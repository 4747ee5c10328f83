"""Reading the files that people hand to the authority or an auditor, and writing what it hands back."""

import json
import os
from pathlib import Path

from boltons.fileutils import atomic_save

from protocol.errors import ChainmarkError, CheckError
from protocol.records import parse_json
from protocol.reports.document import MAX_DOCUMENT_BYTES, evidence_name
from protocol.reports.trust import Trust

PRIVATE, PUBLIC = 0o600, 0o644


def read_limited(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise ChainmarkError(f"{path} is larger than the limit of {limit >> 20} MiB. Is it the right file?")
    return path.read_bytes()


def plain_json(data: bytes, what: str) -> bytes:
    """The same JSON without the byte order mark or UTF-16 that an editor or PowerShell may have given it."""
    return json.dumps(parse_json(data, what)).encode()


def parse_trust(data: bytes, what: str) -> Trust:
    trust = Trust.from_json(plain_json(data, what), what)
    try:
        trust.check()
    except CheckError as error:
        raise ChainmarkError(f"{what} is damaged: {error} Get a fresh copy from the authority.") from None
    return trust


def read_trust(path: Path) -> Trust:
    return parse_trust(read_limited(path, MAX_DOCUMENT_BYTES), str(path))


def write_trust(path: Path, trust: Trust) -> None:
    write(path, trust.model_dump_json(indent=2).encode() + b"\n", PUBLIC, overwrite=True)


def write(path: Path, data: bytes, mode: int, *, overwrite: bool = False) -> None:
    # A part file of its own, so that neither a killed run nor a parallel one stands in the way.
    part = f".{path.name[:100]}.{os.urandom(6).hex()}.part"
    with atomic_save(str(path), overwrite=overwrite, file_perms=mode, part_file=part) as file:
        assert file
        file.write(data)


def require_free(*paths: Path) -> None:
    """Fail now, before any work, if one of the paths could not be written later."""
    for path in paths:
        if os.path.lexists(path):
            raise ChainmarkError(f"{path} already exists and is never overwritten. Choose another --out.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise ChainmarkError(f"The folder {path.parent} is not writable. Choose another --out.")


def evidence_path(out: Path) -> Path:
    return out.with_name(evidence_name(out.name))
