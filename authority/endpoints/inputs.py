"""From pixels to what a recipe sends, and the ways in which a declared tensor could hold an image."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from authority.endpoints.recipe import Layout, Recipe, Scale
from protocol.claim import Shape, Terms
from protocol.pixels import Pixels, conform, encode

MAX_DECLARED_SIDE = 2048
# What a server loses when it resizes to 256 and keeps the middle 224.
CROPPED_MARGIN = 0.0714

_IMAGENET = Scale(divide=255, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
_CIFAR_MEAN = (0.4914, 0.4822, 0.4465)
_ANY_CHANNELS = (Scale(divide=255), Scale(), Scale(divide=255, mean=(0.5,), std=(0.5,)))
# Commonest first: where the controls cannot tell two apart, the earlier is taken.
SCALES = {
    3: (
        *_ANY_CHANNELS,
        _IMAGENET,
        Scale(divide=255, mean=_CIFAR_MEAN, std=(0.2023, 0.1994, 0.201)),
        Scale(divide=255, mean=_CIFAR_MEAN, std=(0.247, 0.2435, 0.2616)),
        Scale(divide=255, mean=(0.4815, 0.4578, 0.4082), std=(0.2686, 0.2613, 0.2758)),  # CLIP
        Scale(mean=(123.68, 116.779, 103.939)),  # Caffe
        Scale(divide=255, mean=(0.5,)),
    ),
    1: (
        *_ANY_CHANNELS,
        Scale(divide=255, mean=(0.1307,), std=(0.3081,)),  # MNIST
        Scale(divide=255, mean=(0.449,), std=(0.226,)),  # ImageNet, as grey
        Scale(divide=255, mean=(0.5,)),
    ),
}


def prepare(recipe: Recipe, image: Pixels) -> Pixels:
    height, width, channels = image.shape
    if recipe.margin:
        down, across = round(height * recipe.margin), round(width * recipe.margin)
        image = np.pad(image, ((down, down), (across, across), (0, 0)), "symmetric")
    image = conform(image, (*(recipe.size or image.shape[:2]), recipe.channels or channels))
    return image[..., ::-1] if recipe.order == "BGR" else image


def to_png(recipe: Recipe, image: Pixels) -> bytes:
    return encode(prepare(recipe, image), compress_level=1)


def to_tensor(recipe: Recipe, images: Sequence[Pixels]) -> NDArray[Any]:
    batch: NDArray[Any] = np.stack([prepare(recipe, image) for image in images])
    if recipe.scale != Scale():
        mean, std = per_channel(recipe.scale, batch.shape[3])
        batch = (batch / np.float32(recipe.scale.divide) - mean) / std
    if "CHW" in recipe.layout:
        batch = batch.transpose(0, 3, 1, 2)
    if recipe.layout == "NHW":
        batch = batch[..., 0]
    elif "(" in recipe.layout:
        batch = batch.reshape(len(batch), -1)
    elif not recipe.layout.startswith("N"):
        batch = batch[0]
    return np.ascontiguousarray(batch, np.dtype(recipe.dtype).newbyteorder("<"))


def to_lists(tensor: NDArray[Any]) -> Any:
    """For JSON. Seven places keep what float32 holds, in half the text of its exact expansion."""
    return (tensor.astype(np.float64).round(7) if tensor.dtype.kind == "f" else tensor).tolist()


def per_channel(scale: Scale, channels: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    return np.array(scale.mean[:channels], np.float32), np.array(scale.std[:channels], np.float32)


def fitting(recipe: Recipe, declared: Sequence[int], shape: Shape) -> Iterator[Recipe]:
    """`recipe` in each layout that the declared tensor shape allows. -1 is any size."""
    layouts: dict[int, tuple[Layout, ...]] = {4: ("NHWC", "NCHW"), 3: ("HWC", "CHW", "NHW")}
    for layout in layouts.get(len(declared), ()):
        sizes = dict(zip(layout, declared, strict=True))
        own = dict(zip("HWC", shape, strict=True))
        height, width, channels = (sizes[axis] if sizes.get(axis, -1) > 0 else own[axis] for axis in "HWC")
        channels = channels if "C" in layout else 1
        resized = (height, width) != shape[:2]
        if channels in (1, 3) and not (
            resized and not 3 < min(height, width) <= max(height, width) <= MAX_DECLARED_SIDE
        ):
            size = (height, width) if resized else None
            yield recipe.but(layout=layout, size=size, channels=None if channels == shape[2] else channels)
    if len(declared) == 2 and declared[1] in (-1, math.prod(shape)):
        yield from (recipe.but(layout=layout) for layout in ("N(HWC)", "N(CHW)"))


def undeclared(recipe: Recipe) -> list[Recipe]:
    """The usual tensors, for a server that does not say which it takes."""
    return [
        recipe.but(dtype=dtype, layout=layout)
        for dtype in ("uint8", "float32")
        for layout in ("NHWC", "NCHW")
    ]


def treatments(recipe: Recipe, terms: Terms) -> list[Recipe]:
    """Every scale and channel order that the server might want, none of which metadata states."""
    channels = recipe.channels or terms.shape[2]
    scales = SCALES[channels] if recipe.dtype.startswith("float") else (Scale(),)
    upright = [recipe.but(scale=scale) for scale in scales]
    swapped = [recipe.but(scale=scale.reversed(), order="BGR") for scale in scales]
    cropped = recipe.dtype == "png" and terms.task == "classifier"
    return [
        *upright,
        *(swapped if channels == 3 else ()),
        *([recipe.but(margin=CROPPED_MARGIN)] if cropped else ()),
    ]
