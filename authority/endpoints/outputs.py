"""From a reply to an answer, and the ways in which an unknown reply might be read."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import jmespath
import numpy as np
from numpy.typing import NDArray

from authority.endpoints.discretion import Discretion
from authority.endpoints.inputs import SCALES, per_channel
from authority.endpoints.recipe import Order, Reading, Recipe, Scale
from authority.endpoints.replies import SHAPE_ERRORS, EndpointError, Reply
from protocol.answers import KEPT_SCORES, Answer, Failure
from protocol.claim import Task
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels, decode

MAX_ANSWER_PIXELS = 4096 * 4096
MAX_PLACES = 48
MAX_DEPTH = 5

_SCORE_KEYS = ("score", "confidence", "probability", "prob", "conf", "value", "p")
_LABEL_KEYS = ("label", "class", "class_name", "name", "category", "tag", "class_id", "index", "id")
_COMPLAINTS = ("error", "errors", "detail", "message", "status", "code")
_TRITON_CLASS = re.compile(r"-?\d+\.\d+:(\d+)(?::.*)?")


def split_rows(value: Any, count: int) -> list[Any]:
    """One entry for each image, from a list of rows or from named columns."""
    if not isinstance(value, Mapping):
        if _length(value) != count:
            raise EndpointError(Failure.MALFORMED if _length(value) is None else Failure.WRONG_COUNT)
        return list(value)
    columns = {name: column for name, column in value.items() if _length(column) == count}
    if count == 1:
        # A lone image's scores or pixels may come without a batch axis.
        columns = {name: [column] for name, column in value.items() if _lacks_rows(column)} | columns
    if not columns:
        raise EndpointError(
            Failure.WRONG_COUNT if any(_length(c) is not None for c in value.values()) else Failure.MALFORMED
        )
    return [{name: column[row] for name, column in columns.items()} for row in range(count)]


class Reader:
    def __init__(self, task: Task, discretion: Discretion) -> None:
        self._task, self._discretion = task, discretion

    def read(self, reply: Reply, reading: Reading) -> Answer:
        answer = Answer(failure=reply.failure or Failure.MALFORMED)
        if reply.failure is None:
            try:
                value = jmespath.search(reading.select, reply.value)
                answer = self._label(value, reading) if self._task == "classifier" else _image(value, reading)
            except EndpointError as error:
                answer = Answer(failure=error.failure)
            except SHAPE_ERRORS:
                pass
        return replace(answer, attempts=reply.attempts, response_sha256=reply.sha256)

    def readings(self, reply: Reply, recipe: Recipe) -> list[Reading]:
        """Every reading that makes an answer of this reply, plainest first."""
        found = []
        for select, value in islice(self._places(reply.value, "", MAX_DEPTH), MAX_PLACES):
            base = Reading(select=select or "@")
            options = (
                _label_readings(base, value)
                if self._task == "classifier"
                else _image_readings(base, value, recipe)
            )
            found += [
                option for option in options if self.read(reply, option).failure is not Failure.MALFORMED
            ]
        return found

    def is_lossy(self, reply: Reply, reading: Reading) -> bool:
        with suppress(*SHAPE_ERRORS):
            data = _file(jmespath.search(reading.select, reply.value)) if self._task != "classifier" else None
            if isinstance(data, bytes):
                return data.startswith(b"\xff\xd8") or (data[8:12] == b"WEBP" and b"VP8L" not in data[:4096])
        return False

    def _places(self, value: Any, select: str, depth: int) -> Iterator[tuple[str, Any]]:
        yield select, value
        if depth and isinstance(value, Mapping):
            scores_by_label = len(value) > 8 and all(map(_is_number, value.values()))
            for key, member in () if scores_by_label else value.items():
                if key not in _COMPLAINTS and self._discretion.is_name(key):
                    name = key if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key) else json.dumps(key)
                    yield from self._places(member, f"{select}.{name}" if select else name, depth - 1)
        elif depth and isinstance(value, list) and not all(map(_is_number, value[:2])):
            for index, member in enumerate(value[:3]):
                if index == 0 or type(member) is not type(value[0]):
                    yield from self._places(member, f"{select}[{index}]", depth - 1)

    def _label(self, value: Any, reading: Reading) -> Answer:
        if isinstance(value, np.ndarray | np.generic):
            value = np.squeeze(value)
            value = value if value.ndim == 1 and value.dtype.kind == "f" else value.tolist()
        while isinstance(value, list) and len(value) == 1 and not isinstance(value[0], Mapping):
            value = value[0]
        if isinstance(value, bytes | str):
            return Answer(self._name(value))
        if _is_number(value) or isinstance(value, bool):
            if not np.isfinite(value):
                return Answer(failure=Failure.NOT_A_NUMBER)
            return Answer(self._name(value if reading.threshold is None else int(value > reading.threshold)))
        if isinstance(value, Mapping):
            return self._ranked(list(value.items()))
        first = value[0]
        if isinstance(first, Mapping):
            label, score = (
                next((key for key in keys if key in first), "") for keys in (_LABEL_KEYS, _SCORE_KEYS)
            )
            return self._ranked([(entry[label], entry[score]) for entry in value])
        if isinstance(first, list):
            # Pairs, or Keras's (id, name, score).
            return self._ranked([(entry[-2], entry[-1]) for entry in value if isinstance(entry[-2], str)])
        if isinstance(first, str | bytes):
            return Answer(self._name(first))
        return Answer.from_scores(np.asarray(value, np.float64))

    def _ranked(self, pairs: list[tuple[Any, Any]]) -> Answer:
        if not pairs or not all(score is None or _is_number(score) for _, score in pairs):
            raise ValueError
        scores = np.array([score for _, score in pairs], np.float64)
        if not np.isfinite(scores).all():
            return Answer(failure=Failure.NOT_A_NUMBER)
        best = np.argsort(-scores, kind="stable")[:KEPT_SCORES]
        return Answer.from_scores(scores[best], [self._name(pairs[index][0]) for index in best])

    def _name(self, label: Any) -> str:
        if isinstance(label, int | float) and label == int(label):
            label = str(int(label))
        text = (label.decode() if isinstance(label, bytes) else label).strip()
        if not text or text.startswith("<") or len(text) > 4096:
            raise ValueError
        if text.lower() == "nan":
            raise EndpointError(Failure.NOT_A_NUMBER)
        numbered = _TRITON_CLASS.fullmatch(text)
        return self._discretion.label(numbered[1] if numbered else text)


def _label_readings(base: Reading, value: Any) -> list[Reading]:
    with suppress(*SHAPE_ERRORS):
        numbers = np.squeeze(value)
        if numbers.shape == () and numbers.dtype.kind == "f":
            return [base, *(base.model_copy(update={"threshold": cut}) for cut in (0.5, 0.0))]
        if numbers.ndim == 1 and numbers.dtype.kind in "iu" and isinstance(value, list):
            # Whole numbers may be scores, or the best classes in order.
            return [base, base.model_copy(update={"select": f"{base.select}[0]"})]
    return [base]


def _image_readings(base: Reading, value: Any, recipe: Recipe) -> list[Reading]:
    orders: list[Order] = ["RGB", "BGR"]
    layouts, scales = [False], [Scale()]
    with suppress(EndpointError, *SHAPE_ERRORS):
        array = _planes(value)
        layouts = [first for first, axis in ((False, 2), (True, 0)) if array.shape[axis] in (1, 3)]
        # An output is often scaled as the input is.
        scales = [Scale()] if array.dtype.kind != "f" else list(dict.fromkeys([*SCALES[3][:3], recipe.scale]))
    return [
        Reading(select=base.select, channels_first=first, order=order, scale=scale)
        for order in orders
        for first in layouts
        for scale in scales
    ]


def _file(value: Any) -> Any:
    """The bytes of an image file, where `value` holds one in some wrapping."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.item()
    return base64.b64decode(value.rpartition(",")[2]) if isinstance(value, str) else value


def _image(value: Any, reading: Reading) -> Answer:
    if isinstance(value := _file(value), bytes):
        image = _decode(value)
    else:
        array = _planes(value)
        array = array.transpose(1, 2, 0) if reading.channels_first else array
        if array.shape[2] not in (1, 3) or min(array.shape[:2]) < 2:
            raise ValueError
        if array.shape[0] * array.shape[1] > MAX_ANSWER_PIXELS:
            return Answer(failure=Failure.TOO_LARGE)
        if not np.isfinite(array).all():
            return Answer(failure=Failure.NOT_A_NUMBER)
        if array.dtype != np.uint8:
            mean, std = per_channel(reading.scale, array.shape[2])
            # Rounding, since truncation would move a quarter of the levels by one.
            array = np.rint(np.clip((array * std + mean) * reading.scale.divide, 0, 255))
        image = array.astype(np.uint8)
    return Answer(image=np.ascontiguousarray(image[..., ::-1] if reading.order == "BGR" else image))


def _decode(data: bytes) -> Pixels:
    try:
        return decode(data, "The answer", max_pixels=MAX_ANSWER_PIXELS)
    except ChainmarkError as error:
        raise EndpointError(Failure.TOO_LARGE if "limit" in str(error) else Failure.MALFORMED) from None


def _planes(value: Any) -> NDArray[Any]:
    array = np.asarray(value) if isinstance(value, np.ndarray) else np.asarray(value, np.float32)
    if array.ndim == 4 and len(array) != 1:
        raise EndpointError(Failure.WRONG_COUNT)
    array = array[0] if array.ndim == 4 else array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.dtype.kind not in "iuf":
        raise ValueError
    return array


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _lacks_rows(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return column.ndim in (0, 1, 3)
    return not isinstance(column, list) or (bool(column) and not isinstance(column[0], list))


def _length(column: Any) -> int | None:
    return len(column) if isinstance(column, list) or getattr(column, "ndim", 0) > 0 else None
