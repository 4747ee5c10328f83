"""What every kind of storage is read into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from protocol.errors import ChainmarkError
from protocol.pixels import Pixels

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")
MIN_IMAGES = 16
MOST_HELD_OUT = 10_000


@dataclass(frozen=True)
class Sample:
    image: Pixels
    label: int | None = None
    target: Pixels | None = None


@dataclass(frozen=True)
class Source:
    """Samples by position. Each is decoded when asked for, at its own size."""

    size: int
    read: Callable[[int], Sample]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Sample:
        if not 0 <= index < self.size:
            raise IndexError(index)
        return self.read(index)

    def subset(self, indices: Sequence[int] | NDArray[np.integer[Any]]) -> Self:
        return type(self)(len(indices), lambda index: self[int(indices[index])])

    def shuffled(self, most: int | None = None) -> Self:
        """At most `most` samples, in a random order that is the same on every run."""
        return self.subset(np.random.default_rng(0).permutation(self.size)[:most])


@dataclass(frozen=True)
class Data:
    train: Source
    test: Source | None = None
    classes: tuple[str, ...] = ()

    def class_count(self) -> int:
        return len(self.classes) or 1 + max(
            sample.label or 0 for sample in iter(self.train.shuffled(MOST_HELD_OUT))
        )

    def split(self) -> tuple[Source, Source]:
        """Images to train on, and others to measure on: the test set, or else a fifth held out."""
        if len(self.train) < MIN_IMAGES:
            raise ChainmarkError(f"The data has {len(self.train)} images. Supply at least {MIN_IMAGES}.")
        mixed = self.train.shuffled()
        if self.test:
            return mixed, self.test.shuffled(MOST_HELD_OUT)
        held = min(len(mixed) // 5, MOST_HELD_OUT)
        return mixed.subset(range(held, len(mixed))), mixed.subset(range(held))


def to_pixels(array: NDArray[Any], name: str) -> Pixels:
    """One image held as an array: H×W, H×W×C or C×H×W; integers to 255, or floats from 0 to 1."""
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[2] not in (1, 3):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in (1, 3) or array.dtype.kind not in "uif":
        raise ChainmarkError(f"{name} is not a grey or RGB image: it is {array.dtype}, shaped {array.shape}.")
    levels = np.rint(array * 255.0) if array.dtype.kind == "f" else array
    if not (levels.min() >= 0 and levels.max() <= 255):
        raise ChainmarkError(
            f"{name} has values from {array.min():.3g} to {array.max():.3g}. Supply integers to 255 or "
            "floats from 0 to 1, or give the mean and std that it was normalised with."
        )
    return np.ascontiguousarray(levels, np.uint8)
