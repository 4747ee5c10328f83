"""Refusing a file that is too large, or would expand too far, before any of it is read."""

import zipfile
import zlib
from pathlib import Path

from protocol.errors import ChainmarkError

MAX_IMAGE_BYTES = 256 << 20
ALWAYS_ALLOWED_BYTES = 256 << 20
MAX_EXPANSION = 200
# What zipfile raises on a damaged archive. It seeks to whatever offset the archive names, hence OSError.
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError, OSError)


def read_limited(path: Path, limit: int = MAX_IMAGE_BYTES) -> bytes:
    refuse_large(str(path), path.stat().st_size, limit)
    return path.read_bytes()


def refuse_large(name: str, size: int, limit: int = MAX_IMAGE_BYTES) -> None:
    if size > limit:
        raise ChainmarkError(f"{name} is over the limit of {limit >> 20} MiB. Is it the right file?")


def refuse_bomb(path: Path) -> None:
    """For zip containers whose members are read whole: .npz files and torch checkpoints."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        expanded = sum(member.file_size for member in archive.infolist())
    if expanded > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size):
        raise ChainmarkError(
            f"{path} expands to over the limit of {MAX_EXPANSION} times its size. Save it uncompressed."
        )
