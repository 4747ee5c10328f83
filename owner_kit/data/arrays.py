"""Images in .npz and Parquet files. Neither can be read at random, so rows are spooled to disk first."""

import json
import math
import re
import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from owner_kit.data.samples import TEST_NAMES, Data, Sample, Source, to_pixels
from owner_kit.limits import ZIP_DAMAGE, refuse_bomb
from protocol.errors import ChainmarkError, first_line
from protocol.pixels import MAX_PIXELS, Pixels, decode

IMAGE_KEYS = ("x", "images", "image", "img", "data", "arr_0")
LABEL_KEYS = ("y", "labels", "label", "fine_label", "targets", "arr_1")


def read_npz(path: Path) -> Data:
    """Arrays named x and y, or images and labels, with train or test before or after for a split."""
    try:
        refuse_bomb(path)
        with np.load(path, allow_pickle=False) as archive:
            train = _npz_split(archive, path, ("train", ""))
            test = _npz_split(archive, path, TEST_NAMES)
            found = ", ".join(archive.files[:8])
    except (*ZIP_DAMAGE, TypeError, KeyError, TokenError) as error:
        raise ChainmarkError(f"{path} is not a readable .npz ({first_line(error)}). Save it again.") from None
    if train is None:
        raise ChainmarkError(f"{path} holds {found}, but no array named x, images or x_train. Rename one.")
    return Data(train, test)


def _npz_split(archive: Any, path: Path, splits: Sequence[str]) -> Source | None:
    keys = {key.lower(): key for key in archive.files}

    def find(words: Sequence[str], split: str) -> str | None:
        names = (name.strip("_") for word in words for name in (f"{word}_{split}", f"{split}_{word}"))
        return next((keys[name] for name in names if name in keys), None)

    split = next((split for split in splits if find(IMAGE_KEYS, split)), None)
    if split is None:
        return None
    label_key = find(LABEL_KEYS, split)
    with archive.zip.open(f"{find(IMAGE_KEYS, split)}.npy") as file:
        np.lib.format.read_magic(file)
        (count, *shape), column_major, dtype = np.lib.format.read_array_header_1_0(file)
        if column_major or dtype.hasobject or math.prod(shape) > 3 * MAX_PIXELS:
            raise ValueError("the images must be one row-major array of numbers")
        labels = archive[label_key].reshape(count, -1) if label_key else np.full((count, 1), -1)
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(1)  # indices, or one-hot rows
        rows = ((file.read(math.prod(shape) * dtype.itemsize), int(label)) for label in labels)
        return _spool(
            rows, lambda row, i: to_pixels(np.frombuffer(row, dtype).reshape(shape), f"{path}[{i}]")
        )


def read_parquet(root: Path, files: Sequence[Path]) -> Data:
    """As Hugging Face saves it: an image column of encoded bytes, and files or folders named by split."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise ChainmarkError("Reading Parquet needs pyarrow. Install Chainmark's [parquet] extra.") from None

    def rows(paths: Sequence[Path]) -> Iterator[tuple[bytes, int]]:
        for path in paths:
            table = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
            for batch in table.iter_batches(64, columns=[image_key, *label_keys], use_threads=False):
                for row in batch.to_pylist():
                    cell, label = row[image_key], row[label_keys[0]] if label_keys else None
                    yield (
                        (cell["bytes"] if isinstance(cell, dict) else cell) or b"",
                        -1 if label is None else label,
                    )

    def source(paths: Sequence[Path]) -> Source:
        return _spool(rows(paths), lambda row, index: decode(row, f"Row {index} of {paths[0]}"))

    words = {path: re.split(r"[^a-z]+", path.relative_to(root).as_posix().lower()) for path in files}
    held = [path for path in files if set(words[path]) & set(TEST_NAMES)]
    rest = [path for path in files if path not in held]
    test = next((named for split in TEST_NAMES if (named := [p for p in held if split in words[p]])), [])
    try:
        schema = pyarrow.parquet.read_schema(files[0])
        image_key = next((key for key in IMAGE_KEYS if key in schema.names), "")
        if not image_key:
            raise ChainmarkError(f"{files[0]} has no column named image or img. Rename the image column.")
        label_keys = [key for key in LABEL_KEYS if key in schema.names][:1]
        features = (
            json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        )
        classes = tuple(features.get(label_keys[0], {}).get("names", ())) if label_keys else ()
        return Data(source(rest or held), source(test) if rest and test else None, classes)
    except (pyarrow.ArrowException, TypeError, KeyError) as error:
        raise ChainmarkError(
            f"{root} is not Parquet with encoded images and integer labels ({first_line(error)})."
        ) from None


def _spool(rows: Iterable[tuple[bytes, int]], to_image: Callable[[bytes, int], Pixels]) -> Source:
    """A negative label means none."""
    file, lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115 - closed with the source
    starts, labels = array("q", [0]), array("q")
    for row, label in rows:
        starts.append(starts[-1] + file.write(row))
        labels.append(label)

    def read(index: int) -> Sample:
        with lock:
            file.seek(starts[index])
            row = file.read(starts[index + 1] - starts[index])
        return Sample(to_image(row, index), labels[index] if labels[index] >= 0 else None)

    weakref.finalize(read, file.close)
    return Source(len(labels), read)
