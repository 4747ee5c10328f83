"""A small denoiser, and tiles of the photographs that scikit-image ships, which are CC0 or public domain."""

from importlib.resources import files

import numpy as np
from torch import nn

from nets.image_to_image.surrogates import Surrogate
from owner_kit.image_to_image.examples import Examples
from protocol.pixels import decode, resize

NAMES = ("astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "retina.jpg", "rocket.jpg")
SIDE = 64
NOISE = 5


def network() -> nn.Module:
    return Surrogate("unet", width=8)


def noisy_tiles() -> Examples:
    """Noisy tiles with their clean versions, shuffled."""
    tiles = []
    for name in NAMES:
        photo = decode(files("skimage.data").joinpath(name).read_bytes(), name, 3)
        photo = resize(photo, 8 * SIDE, 8 * SIDE)
        tiles.append(photo.reshape(8, SIDE, 8, SIDE, 3).swapaxes(1, 2).reshape(-1, SIDE, SIDE, 3))
    rng = np.random.default_rng(0)
    clean = rng.permutation(np.concatenate(tiles))
    return Examples(np.rint(rng.normal(clean, NOISE)).clip(0, 255).astype(np.uint8), clean)
