"""Evidence: the opened claim, every answer and the readings. Handing it over discloses the mark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from protocol import container
from protocol.answers import KEPT_SCORES, Answer, Failure, Label, LabelMap
from protocol.assessment import Assessment, Transcript, assess, detect
from protocol.claim import Claim
from protocol.errors import ChainmarkError, CheckError
from protocol.records import Hex32, Record
from protocol.schemes import open_marks
from protocol.schemes.base import OnnxRunner, Readings
from protocol.verdict import Standing

MAX_EVIDENCE_BYTES = 2 << 30
CONTROLS = "controls"


class _Entry(Record):
    label: Label | None
    failure: Failure | None
    scores: dict[Label, float] = Field(max_length=KEPT_SCORES)
    attempts: int = Field(ge=0)
    response_sha256: Hex32 | None


class _Manifest(Record):
    format: Literal["chainmark/evidence/v1"]
    labels: LabelMap
    answers: dict[str, tuple[_Entry, ...]]


@dataclass(frozen=True, repr=False)
class Evidence:
    claim: Claim
    transcript: Transcript
    readings: Mapping[str, Readings]

    def to_bytes(self) -> bytes:
        groups = {CONTROLS: self.transcript.controls, **self.transcript.marks}
        arrays: dict[str, NDArray[Any]] = {"claim": np.frombuffer(self.claim.to_bytes(), np.uint8)}
        arrays |= {f"readings.{name}": readings for name, readings in self.readings.items()}
        for group, answers in groups.items():
            arrays |= {f"image.{group}.{i}": a.image for i, a in enumerate(answers) if a.image is not None}
        entries = {group: tuple(map(_entry, answers)) for group, answers in groups.items()}
        manifest = _Manifest(format="chainmark/evidence/v1", labels=self.transcript.labels, answers=entries)
        return container.pack(manifest, arrays)

    @classmethod
    def from_bytes(cls, data: bytes, what: str = "The evidence") -> Self:
        manifest_bytes, arrays = container.unpack(data, what, MAX_EVIDENCE_BYTES)
        manifest = _Manifest.from_json(manifest_bytes, what)
        groups = {
            group: [_answer(entry, arrays.get(f"image.{group}.{i}"), what) for i, entry in enumerate(entries)]
            for group, entries in manifest.answers.items()
        }
        try:
            claim = Claim.from_bytes(arrays["claim"].tobytes(), f"{what}'s claim")
            marks = {name: groups[name] for name in claim.terms.marks}
            readings = {name: arrays[f"readings.{name}"] for name in marks}
            return cls(claim, Transcript(manifest.labels, groups[CONTROLS], marks), readings)
        except KeyError as missing:
            raise ChainmarkError(f"{what} lacks {missing}. Get a fresh copy.") from None

    def reassess(self, standing: Standing, run_onnx: OnnxRunner) -> Assessment:
        """Rerun the detectors and the statistics. Raises CheckError unless the readings follow."""
        marks = open_marks(self.claim)
        if len(self.transcript.controls) != len(self.claim.controls) or any(
            len(self.transcript.marks[name]) != len(mark.queries) for name, mark in marks.items()
        ):
            raise CheckError("The evidence does not hold one answer for each query of its claim.")
        for name, fresh in detect(self.claim, marks, self.transcript, run_onnx).items():
            stored = self.readings[name]
            if (
                (stored.dtype, stored.shape) != (fresh.dtype, fresh.shape)
                or (stored > fresh + marks[name].tolerance).any()
                or (stored < fresh - marks[name].tolerance).any()
            ):
                raise CheckError(f"The {name} readings in the evidence do not follow from its answers.")
        return assess(self.claim, marks, self.transcript, self.readings, standing)


def _entry(answer: Answer) -> _Entry:
    return _Entry(**{name: getattr(answer, name) for name in _Entry.model_fields})


def _answer(entry: _Entry, image: NDArray[Any] | None, what: str) -> Answer:
    parts: Sequence[object] = (entry.label, image, entry.failure)
    is_picture = image is None or (image.dtype == np.uint8 and image.size and image.shape[2:] in ((1,), (3,)))
    if sum(part is not None for part in parts) != 1 or not is_picture:
        raise ChainmarkError(f"{what} holds an answer that is not one label, image or failure.")
    return Answer(image=image, **dict(entry))
