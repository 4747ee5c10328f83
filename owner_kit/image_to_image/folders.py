"""Marking a folder of finished pictures."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from boltons.fileutils import atomic_save

from nets.image_to_image.marker import Marker
from owner_kit.data.trees import IMAGE_SUFFIXES
from owner_kit.image_to_image.examples import answer
from owner_kit.limits import read_limited
from owner_kit.progress import tracked
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels, decode, encode


def mark_folder(marker: Marker, source: Path, destination: Path) -> tuple[int, int]:
    """Write each picture under `source` as a PNG at the same place under `destination`.

    Nothing is overwritten, so an interrupted call carries on. Returns how many were marked, and skipped.
    """
    plan = _plan(source, destination)
    pending = [(target, original) for target, original in plan.items() if not target.exists()]
    # Encoding a picture takes as long as marking it, so one is written while the next is marked.
    with ThreadPoolExecutor(1) as writer:
        writing = writer.submit(lambda: None)
        for target, original in tracked(pending, "Marking"):
            marked = answer(marker, _read(original, marker.channels)[None])[0]
            writing.result()
            writing = writer.submit(_write, target, marked)
        writing.result()
    return len(pending), len(plan) - len(pending)


def _read(path: Path, channels: int) -> Pixels:
    picture = decode(read_limited(path), str(path))
    if picture.shape[2] > channels and (picture != picture[..., :1]).any():
        raise ChainmarkError(f"{path} is in colour, and this mark is for a model with grey outputs.")
    return np.broadcast_to(picture[..., :channels], (*picture.shape[:2], channels))


def _write(path: Path, picture: Pixels) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_save(str(path), overwrite=False, overwrite_part=True) as file:
        assert file
        file.write(encode(picture, compress_level=1))


def _plan(source: Path, destination: Path) -> dict[Path, Path]:
    if not source.is_dir():
        raise ChainmarkError(f"{source} is not a folder. Give the folder of pictures to mark.")
    if destination.resolve().is_relative_to(source.resolve()):
        raise ChainmarkError(
            f"{destination} is inside {source}, so pictures would be marked twice. Choose another."
        )
    plan: dict[Path, Path] = {}
    for path in sorted(source.rglob("*")):
        name = path.relative_to(source)
        if (
            path.suffix.lower() in IMAGE_SUFFIXES
            and path.is_file()
            and not any(p.startswith(".") for p in name.parts)
        ):
            target = destination / name.with_suffix(".png")
            if plan.setdefault(target, path) != path:
                raise ChainmarkError(f"{plan[target]} and {path} would both become {target}. Rename one.")
    if not plan:
        raise ChainmarkError(
            f"{source} holds no pictures. Give a folder of {', '.join(IMAGE_SUFFIXES)} files."
        )
    return plan
