"""What an examination has learnt so far, so that an interrupted one goes on where it stopped.

A line of JSON holds what was frozen, then one holds each answer. Lines are only ever appended.
"""

import base64
import fcntl
import os
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import AwareDatetime, Field

from authority.endpoints.probing import Settlement
from protocol.answers import Answer, Failure, Label
from protocol.errors import ChainmarkError
from protocol.records import Hex32, Record

# The suspect did reply, so asking again would be a second try at the same trigger.
_REPLIED = (None, Failure.MALFORMED, Failure.NOT_A_NUMBER, Failure.WRONG_COUNT)


class Opening(Record):
    format: Literal["chainmark/journal/v1"] = "chainmark/journal/v1"
    subject: Hex32 = Field(description="A digest of the claim and the suspect")
    started: AwareDatetime
    certificate_sha256: Hex32 | None
    recipe_from: Literal["controls", "operator"]
    settlement: Settlement


class _Line(Record):
    query: int = Field(ge=0)
    label: Label | None
    failure: Failure | None
    scores: dict[Label, float]
    attempts: int
    response_sha256: Hex32 | None
    shape: tuple[int, int, int] | None
    pixels: str | None


class Journal:
    """With no path, it keeps everything in memory alone."""

    def __init__(self, path: Path | None, subject: str) -> None:
        self.opening: Opening | None = None
        self.answers: dict[int, Answer] = {}
        self._path, self._file = path, None
        if path is None:
            return
        try:
            self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "rb+")
        except OSError as error:
            raise ChainmarkError(f"Cannot open the journal {path}: {error.strerror}.") from None
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._file.truncate(self._replay(subject))
        except BaseException as error:
            self._file.close()
            if isinstance(error, BlockingIOError):
                raise ChainmarkError(f"Another verification is using {path}. Wait for it to end.") from None
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        file, self._file = self._file, None
        if file and self._path:
            if self.opening is None:
                self._path.unlink(missing_ok=True)
            file.close()

    def begin(self, opening: Opening) -> None:
        self.opening = opening
        self._append(opening)

    def record(self, query: int, answer: Answer) -> None:
        self.answers[query] = answer
        if self._file and self.opening and answer.failure in _REPLIED:
            image = answer.image
            line = _Line(
                query=query,
                label=answer.label,
                failure=answer.failure,
                scores=dict(answer.scores),
                attempts=answer.attempts,
                response_sha256=answer.response_sha256,
                shape=None if image is None else image.shape,
                pixels=None if image is None else base64.b64encode(image.tobytes()).decode(),
            )
            self._append(line)

    def _append(self, record: Record) -> None:
        if file := self._file:
            try:
                file.write(record.model_dump_json().encode() + b"\n")
                file.flush()
            except OSError as error:
                raise ChainmarkError(f"Cannot write the journal {self._path}: {error.strerror}.") from None

    def _replay(self, subject: str) -> int:
        """The length of the whole lines. A crash may have torn the last."""
        length = 0
        try:
            for text in self._file or ():
                if not text.endswith(b"\n") and (
                    length or b'{"format":"chainmark/journal/'.startswith(text[:29])
                ):
                    break
                if self.opening is None:
                    self.opening = Opening.model_validate_json(text)
                else:
                    line = _Line.model_validate_json(text)
                    self.answers[line.query] = _answer(line)
                length += len(text)
        except ValueError:
            raise ChainmarkError(
                f"{self._path} is damaged or is not a journal. Move it away to start afresh."
            ) from None
        if self.opening and self.opening.subject != subject:
            raise ChainmarkError(
                f"{self._path} belongs to another claim or suspect. Delete it to start afresh."
            )
        return length


def _answer(line: _Line) -> Answer:
    fields = line.model_dump(exclude={"query", "shape", "pixels"})
    if line.pixels is None:
        return Answer(**fields)
    return Answer(image=np.frombuffer(base64.b64decode(line.pixels), np.uint8).reshape(line.shape), **fields)
