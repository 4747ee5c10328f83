"""Attacks in front of the model: changing each upload, or refusing the ones that look odd."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from PIL import ImageFilter
from torch import Tensor

from owner_kit.classifier.scores import as_logits, scores
from owner_kit.classifier.stress.thief import REFUSED, Thief
from owner_kit.data.feed import fit
from owner_kit.stress.attacks import Attack, Outcome
from protocol import pixels
from protocol.maths.hash_chain import paper_labels
from protocol.pixels import Pixels

REFUSED_SHARE = 0.01
NEIGHBOURS_BANK = 4000

Oddness = Callable[[Tensor], Tensor]


def input_attacks(thief: Thief) -> Iterator[Attack]:
    noise = np.random.default_rng(0)
    changes: dict[str, Callable[[Pixels], Pixels]] = {
        "jpeg-75": partial(_jpeg, quality=75),
        "jpeg-50": partial(_jpeg, quality=50),
        "resize-down": partial(_resize_and_back, factor=0.75),
        "resize-up": partial(_resize_and_back, factor=1.5),
        "resize-crop": lambda image: fit(image, thief.model.shape, crop=0.875),
        "blur": _blur,
        "noise": lambda image: np.clip(np.rint(noise.normal(image, 8)), 0, 255).astype(np.uint8),
        "shift": _shift,
        "flip": lambda image: image[:, ::-1],
    }
    for name, change in changes.items():
        yield Attack(name, "input", partial(_changing, thief, change))
    filters: dict[str, Callable[[Thief], Oddness]] = {
        "filter-variation": lambda _: _total_variation,
        "filter-confidence": _doubt,
    }
    if thief.model.shape[2] == 3:
        filters["filter-colour"] = lambda _: _green_magenta_spread
    if thief.head:
        filters["filter-features"] = _feature_distance
    for name, make in filters.items():
        yield Attack(name, "input", partial(_refusing, thief, make))
    yield Attack("avoid-public-hash", "input", partial(_avoiding_public_hash, thief))


def _changing(thief: Thief, change: Callable[[Pixels], Pixels]) -> Outcome:
    def service(images: Tensor) -> Tensor:
        return scores(thief.model, torch.from_numpy(np.stack([change(x) for x in images.numpy()]))).argmax(1)

    return thief.offers(service)


def _jpeg(image: Pixels, quality: int) -> Pixels:
    return pixels.decode(pixels.encode(image, "JPEG", quality=quality), "A JPEG")


def _resize_and_back(image: Pixels, factor: float) -> Pixels:
    height, width, _ = image.shape
    return pixels.resize(pixels.resize(image, round(height * factor), round(width * factor)), height, width)


def _blur(image: Pixels) -> Pixels:
    sigma = 0.5 * (len(image) / 32) ** 0.5
    return pixels.from_image(pixels.to_image(image).filter(ImageFilter.GaussianBlur(sigma)))


def _shift(image: Pixels) -> Pixels:
    height, width, _ = image.shape
    return np.pad(image, ((max(1, height // 16), 0), (max(1, width // 16), 0), (0, 0)), "edge")[
        :height, :width
    ]


def _refusing(thief: Thief, make: Callable[[Thief], Oddness]) -> Outcome:
    oddness = make(thief)
    bar = thief.over_held_out(oddness).quantile(1 - REFUSED_SHARE)
    return thief.offers(
        lambda images: torch.where(
            oddness(images).cpu() > bar, REFUSED, thief.recall(images).scores.argmax(1).cpu()
        )
    )


def _total_variation(images: Tensor) -> Tensor:
    down, across = (images.float().diff(dim=axis).abs().mean((1, 2, 3)) for axis in (1, 2))
    return down + across


def _green_magenta_spread(images: Tensor) -> Tensor:
    """Aimed at the veiled wash: photographs vary least along this axis of colour."""
    red, green, blue = images.float().flatten(1, 2).unbind(2)
    return (2 * green - red - blue).std(1)


def _doubt(thief: Thief) -> Oddness:
    return lambda images: -as_logits(thief.recall(images).scores).log_softmax(1).amax(1)


def _feature_distance(thief: Thief) -> Oddness:
    """How far the last layer's input lies from that of the nearest training image."""
    bank = thief.see(thief.train.batch(torch.arange(min(NEIGHBOURS_BANK, len(thief.train))))[0]).features
    return lambda images: torch.cdist(thief.recall(images).features, bank).amin(1)


def _avoiding_public_hash(thief: Thief) -> Outcome:
    """Never answer Hy(x) mod N, the label that the paper profile would expect."""

    def service(images: Tensor) -> Tensor:
        best, second = thief.recall(images).scores.topk(2).indices.cpu().T
        return torch.where(best == torch.tensor(paper_labels(images.numpy(), thief.classes)), second, best)

    return thief.offers(service)
