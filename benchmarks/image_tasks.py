"""Deraining and denoising pairs, synthesised with fixed seeds from the photographs and radiographs."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.cifar import SHARED
from protocol.pixels import Pixels, decode, resize

SIDE = 160
NOISE = 25
TASKS = ("derain", "denoise", "xray")


def rained(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Bright slanted streaks, which leave a photograph near 25 dB."""
    height, width = image.shape[:2]
    layer = Image.new("L", (2 * width, 2 * height))
    pen, slant = ImageDraw.Draw(layer), rng.uniform(-0.5, 0.5)
    for _ in range(height * width // 190):
        x, y = rng.uniform(0, 2 * width), rng.uniform(-20, 2 * height)
        length, angle = rng.uniform(16, 50), slant + rng.normal(0, 0.05)
        pen.line((x, y, x + length * np.sin(angle), y + length * np.cos(angle)), int(rng.uniform(50, 170)), 2)
    veil = np.asarray(layer.filter(ImageFilter.GaussianBlur(0.8)).reduce(2))[..., None] / 255
    return np.rint(image + (255 - image) * veil).astype(np.uint8)


def noised(image: Pixels, rng: np.random.Generator) -> Pixels:
    return np.rint(image + rng.normal(0, NOISE, image.shape)).clip(0, 255).astype(np.uint8)


def pairs(task: str, party: str) -> tuple[Pixels, Pixels]:
    """Inputs and targets. The `owner` and the `thief` share no photograph and no patient."""
    rng = np.random.default_rng([TASKS.index(task), party == "thief"])
    if task == "xray":
        files = sorted((SHARED / "chest-xray").glob("*.png"))[party == "thief" :: 2]
        sources = [resize(decode(file.read_bytes(), file.name, 1), 256, 256) for file in files] * 8
    else:
        files = sorted((SHARED / "bsds" / ("test" if party == "thief" else "train")).glob("*.jpg"))
        sources = [decode(file.read_bytes(), file.name, 3) for file in files]
    targets = np.stack([_crop(source, rng) for source in sources])
    spoil = rained if task == "derain" else noised
    return np.stack([spoil(target, rng) for target in targets]), targets


def _crop(image: Pixels, rng: np.random.Generator) -> Pixels:
    top, left = (rng.integers(size - SIDE + 1) for size in image.shape[:2])
    return image[top : top + SIDE, left : left + SIDE]
