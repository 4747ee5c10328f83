"""Controls for probing, from a folder of class folders."""

from collections import Counter
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from protocol.claim import MAX_CONTROLS, MIN_CONTROLS, Claim
from protocol.errors import ChainmarkError
from protocol.pixels import conform, decode, resize
from protocol.records import Record

MAX_SIDE = 512
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".gif")


def controls_from(folder: Path) -> Claim:
    """A claim that bears no mark. Classes are numbered in the order of their names."""
    for split in ("test", "train"):
        if any(path.is_dir() for path in _visible(folder / split)):
            return controls_from(folder / split)
    listed = {
        path.name: [file for file in _visible(path) if file.suffix.lower() in SUFFIXES]
        for path in _visible(folder)
    }
    classes = {name: files for name, files in listed.items() if files}
    numbered = ([(index, file) for file in files] for index, files in enumerate(classes.values()))
    in_turn = filter(None, chain.from_iterable(zip_longest(*numbered)))
    chosen = list(islice(in_turn, min(MAX_CONTROLS, max(150, 4 * len(classes)))))
    if len(classes) < 2 or len(chosen) < MIN_CONTROLS:
        raise ChainmarkError(
            f"{folder} needs a folder for each class, with at least 2 classes and {MIN_CONTROLS} images."
        )
    images = []
    for _, file in chosen:
        image = decode(file.read_bytes(), str(file))
        shrink = min(1, MAX_SIDE / max(image.shape[:2]))
        images.append(resize(image, *(max(1, round(side * shrink)) for side in image.shape[:2])))
    ((size, _),) = Counter(image.shape[:2] for image in images).most_common(1)
    shape = (*size, max(image.shape[2] for image in images))
    return Claim.create(
        Ed25519PrivateKey.generate(),
        controls=np.stack([conform(image, shape) for image in images]),
        references=np.array([index for index, _ in chosen], np.int32),
        classes=list(classes),
        marks={"none": Record()},
        arrays={},
    )


def _visible(folder: Path) -> list[Path]:
    paths = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in paths if not path.name.startswith((".", "__")))
