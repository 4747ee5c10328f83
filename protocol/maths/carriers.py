"""Carriers: weak functions of a picture's local content, the same when it is flipped or turned.

A copy trained on marked outputs learns them with the task. The arithmetic here runs unchanged on numpy
arrays, for the detector, and on torch tensors, for the marker.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protocol.pixels import Pixels

REACH = 6  # how many pixels away a carrier looks
VALUES = {1: 6, 3: 12}  # by the number of channels
# The detector reads a grid of about this many pixels across the shorter side.
GRID = 64
# A copy's errors are partly shared by a whole picture, so most of each picture's mean is set aside.
CENTRING = 0.9

Floats = NDArray[np.float64]


def opponent_basis(channels: int) -> Floats:
    """Orthonormal rows: brightness, red against blue, green against magenta."""
    rows = np.array([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]])[:channels, :channels]
    basis: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return basis


def blur_by_slices(planes: Any, gap: int) -> Any:
    """Weights 1, 2, 1 at `gap` pixels apart, both ways. It takes `gap` pixels off every side."""
    rows = planes[..., : -2 * gap, :] + planes[..., gap:-gap, :]
    rows += planes[..., gap:-gap, :]
    rows += planes[..., 2 * gap :, :]
    both = rows[..., : -2 * gap] + rows[..., gap:-gap]
    both += rows[..., gap:-gap]
    both += rows[..., 2 * gap :]
    both /= 16
    return both


def local_values(padded: Any, xp: ModuleType, blur: Callable[[Any, int], Any] = blur_by_slices) -> Any:
    """From N×C×H×W opponent colours, with REACH spare pixels on every side, to N×VALUES×H×W.

    In order: the colour; fine brightness detail; middling and coarse detail of each channel; the slope of
    the brightness; and its roughness.
    """
    fine = blur(padded, 1)
    middle = blur(fine, 2)
    detail = _trim(padded[:, :1], 1) - fine[:, :1]
    near = _trim(fine[:, :1], 4)
    down, across = near[..., 2:, 1:-1] - near[..., :-2, 1:-1], near[..., 1:-1, 2:] - near[..., 1:-1, :-2]
    colour, smooth = _trim(fine, 5), _trim(middle, 3)
    parts = [colour, _trim(detail, 5), colour - smooth, smooth - blur(middle, 3)]
    roughness = blur(blur(abs(_trim(detail, 2)), 1), 2)
    slope = xp.sqrt(down * down + across * across + 1e-8)  # The floor gives it a derivative at zero.
    return xp.concatenate([*parts, slope, roughness], 1)


def sampled_values(picture: Pixels) -> Floats:
    """One row for each pixel of the detector's grid."""
    values = local_values(_opponent(picture).transpose(2, 0, 1)[None], np)[0].transpose(1, 2, 0)
    return _on_grid(values)


def sampled_difference(picture: Pixels, reference: Pixels) -> Floats:
    inside = slice(REACH, -REACH)
    difference = (picture.astype(np.int16) - reference)[inside, inside]
    rows: Floats = _on_grid(difference) @ opponent_basis(picture.shape[2]).T / 255
    return rows


def neurons(values: Floats, projection: NDArray[Any]) -> Floats:
    """Every carrier is a weighted sum of these. The last row of `projection` is the bias."""
    active: Floats = np.maximum(values @ projection[:-1] + projection[-1], 0)
    return active


def regressors(reference: Pixels, trials: Pixels, projection: NDArray[Any]) -> Floats:
    """What an answer's departure from the reference is explained by: neurons, trial copies' errors, and 1."""
    active = neurons(sampled_values(reference), projection)
    errors = [sampled_difference(trial, reference) for trial in trials]
    return np.concatenate([active, *errors, np.ones((len(active), 1))], axis=1)


def moments(left: Floats, right: Floats) -> Floats:
    """The mean product of each column of one with each of the other, over one picture."""
    products: Floats = left.T @ (right - CENTRING * right.mean(axis=0)) / len(left)
    return products


def _opponent(picture: Pixels) -> Floats:
    colours: Floats = picture @ (opponent_basis(picture.shape[2]).T / 255)
    return colours


def _on_grid(planes: NDArray[Any]) -> Floats:
    step = math.ceil(min(planes.shape[:2]) / GRID)
    return planes[::step, ::step].reshape(-1, planes.shape[2])


def _trim(planes: Any, margin: int) -> Any:
    return planes[..., margin:-margin, margin:-margin]
