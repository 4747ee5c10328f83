"""Images in a torch Dataset that the user already holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from owner_kit.data.arrays import IMAGE_KEYS, LABEL_KEYS
from owner_kit.data.samples import Data, Sample, Source, to_pixels
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels, visible

INSPECTED = 32


def read_dataset(dataset: Any, mean: tuple[float, ...], std: tuple[float, ...]) -> Data:
    """Items are an image, (image, label), (input, target) or a dict. Images are PIL, arrays or tensors."""
    if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
        raise ChainmarkError(
            "The data must be a path, or a Dataset with a length. For a loader, pass .dataset."
        )
    firsts = (_parts(dataset[index])[0] for index in range(min(len(dataset), INSPECTED)))
    normalised = any(isinstance(x, torch.Tensor) and x.is_floating_point() and x.min() < 0 for x in firsts)

    def pixels(value: Any, index: int, normalised: bool) -> Pixels:
        if isinstance(value, Image.Image):
            return visible(value)
        if isinstance(value, torch.Tensor):
            value = value.detach().cpu()
            value = value.float() if value.is_floating_point() else value
            if normalised:
                value = value * torch.tensor(std).view(-1, 1, 1) + torch.tensor(mean).view(-1, 1, 1)
        return to_pixels(np.asarray(value), f"Item {index} of the dataset")

    def read(index: int) -> Sample:
        image, answer = _parts(dataset[index])
        if isinstance(answer, Image.Image) or np.ndim(answer) >= 2:
            return Sample(pixels(image, index, normalised), target=pixels(answer, index, False))
        if answer is not None and np.ndim(answer) == 1 and len(answer) > 1:
            answer = answer.argmax()
        return Sample(pixels(image, index, normalised), None if answer is None else int(answer))

    return Data(Source(len(dataset), read), classes=tuple(map(str, getattr(dataset, "classes", ()))))


def _parts(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        image, label = (next((item[k] for k in keys if k in item), None) for keys in (IMAGE_KEYS, LABEL_KEYS))
        return image, label
    if isinstance(item, tuple | list):
        return item[0], item[1] if len(item) > 1 else None
    return item, None
