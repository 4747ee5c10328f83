"""The layout of claims and evidence: a JSON manifest and named arrays in one safetensors file.

Nothing is compressed or executable, so a file costs no more to open than its size.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from protocol.errors import ChainmarkError
from protocol.records import Record

Arrays = Mapping[str, NDArray[Any]]

MANIFEST = "manifest"
MAX_MANIFEST_BYTES = 64 << 20


def pack(manifest: Record, arrays: Arrays) -> bytes:
    document = manifest.model_dump_json().encode()
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return safetensors.numpy.save({MANIFEST: np.frombuffer(document, np.uint8), **contiguous})


def unpack(data: bytes, what: str, max_bytes: int) -> tuple[bytes, dict[str, NDArray[Any]]]:
    if len(data) > max_bytes:
        raise ChainmarkError(f"{what} is larger than the limit of {max_bytes >> 20} MiB.")
    try:
        arrays = safetensors.numpy.load(data)
        manifest = arrays.pop(MANIFEST).tobytes()
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError):
        raise ChainmarkError(
            f"{what} is truncated, damaged or another kind of file. Get a fresh copy."
        ) from None
    if len(manifest) > MAX_MANIFEST_BYTES:
        raise ChainmarkError(
            f"{what} has a manifest larger than the limit of {MAX_MANIFEST_BYTES >> 20} MiB."
        )
    return manifest, arrays


def describe(array: NDArray[Any]) -> dict[str, Any]:
    """Everything that fixes an array's meaning, for a commitment."""
    little_endian = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    digest = hashlib.sha256(little_endian.reshape(-1).view(np.uint8).data).hexdigest()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "sha256": digest}
