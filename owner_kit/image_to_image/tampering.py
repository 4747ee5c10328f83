"""What a thief can do to pictures, knowing the method but not the secret."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from nets.image_to_image.marker import Marker
from owner_kit.image_to_image.examples import Examples, Filter, answer
from owner_kit.image_to_image.spread_fitting import fit_carriers, spread_layer
from owner_kit.image_to_image.stages import set_strength
from protocol.maths.carriers import Floats, opponent_basis
from protocol.pixels import Pixels, from_image, resize, to_image

NOISE = 0.09 * 255


def _rounded(values: Floats) -> Pixels:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _turn_hue(picture: Pixels, draw: float) -> Pixels:
    if picture.shape[2] == 1:
        return picture
    hue, *rest = to_image(picture).convert("HSV").split()
    turned = hue.point(lambda level: (level + round(256 * (draw - 0.5))) % 256)
    return from_image(Image.merge("HSV", [turned, *rest]).convert("RGB"))


def _add_noise(picture: Pixels, draw: float) -> Pixels:
    return _rounded(picture + np.random.default_rng(int(draw * 2**32)).normal(0, NOISE, picture.shape))


# The paper's Table 6. Each takes one picture and a draw from 0 to 1.
HARMS: dict[str, Callable[[Pixels, float], Pixels]] = {
    "noise": _add_noise,
    "blur": lambda picture, draw: from_image(to_image(picture).filter(ImageFilter.GaussianBlur(1.1))),
    "hue": _turn_hue,
    "saturation": lambda picture, draw: from_image(ImageEnhance.Color(to_image(picture)).enhance(0.5 + draw)),
    "contrast": lambda picture, draw: from_image(
        ImageEnhance.Contrast(to_image(picture)).enhance(0.5 + draw)
    ),
}


def harmed(pairs: Examples, harm: str) -> Examples:
    """Input and output suffer alike, so each pair still teaches the task."""
    draws = np.random.default_rng(0).random(len(pairs))
    sides = pairs.inputs, pairs.outputs
    return Examples(*(np.stack(list(map(HARMS[harm], side, draws))) for side in sides))


def mixed(pairs: Examples, others: Examples, percent: int) -> Examples:
    cut = round(len(pairs) * percent / 100)
    return Examples(
        np.concatenate([others.inputs[:cut], pairs.inputs[cut:]]),
        np.concatenate([others.outputs[:cut], pairs.outputs[cut:]]),
    )


def halved(pictures: Pixels) -> Pixels:
    return np.stack([resize(one, one.shape[0] // 2, one.shape[1] // 2) for one in pictures])


def colour_correction(marked: Pixels, clean: Pixels) -> Filter:
    """The cubic map of colours that best takes a few marked pictures to their clean versions."""

    def terms(picture: Pixels) -> Floats:
        colours = np.c_[picture.reshape(-1, picture.shape[-1]) / 128 - 1, np.ones(picture[..., 0].size)]
        powers = combinations_with_replacement(colours.T, 3)
        return np.stack([a * b * c for a, b, c in powers], axis=1)

    weights = np.linalg.lstsq(terms(marked), clean.reshape(-1, clean.shape[3]).astype(np.float64))[0]
    return lambda pictures: np.stack([_rounded(terms(one) @ weights).reshape(one.shape) for one in pictures])


def own_mark(pictures: Pixels, psnr: float = 40) -> Filter:
    """A spread mark of the thief's own, fitted as an owner's is."""
    rng = np.random.default_rng(0)
    fitted = fit_carriers(pictures, rng)
    signed = fitted["amplitudes"] * rng.choice((-1, 1), fitted["amplitudes"].shape)
    layer = spread_layer(
        fitted["projection"], fitted["carriers"] @ signed @ opponent_basis(pictures.shape[3])
    )
    set_strength(layer, pictures, psnr)
    marker = Marker({"spread": layer}, pictures.shape[3])
    return lambda given: answer(marker, given)
