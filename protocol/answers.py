"""What a suspect said to one query, and how its labels are read as the claim's classes."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from protocol.pixels import Pixels
from protocol.records import Record

MAX_LABEL_LENGTH = 500
KEPT_SCORES = 16

Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]


class Failure(StrEnum):
    """Why a query has no usable answer. A closed list, so that no server's text reaches a report."""

    UNREACHABLE = "unreachable"
    FORBIDDEN_ADDRESS = "forbidden-address"
    UNTRUSTED_CERTIFICATE = "untrusted-certificate"
    TIMEOUT = "timeout"
    UNAUTHORISED = "unauthorised"
    OVERLOADED = "overloaded"
    REFUSED = "refused"
    SERVER_ERROR = "server-error"
    MALFORMED = "malformed"
    NOT_A_NUMBER = "not-a-number"
    WRONG_COUNT = "wrong-count"
    UNKNOWN_LABEL = "unknown-label"
    TOO_LARGE = "too-large"
    OVER_BUDGET = "over-budget"
    NOT_SENT = "not-sent"


@dataclass(frozen=True, eq=False)
class Answer:
    """Exactly one of `label`, `image` and `failure` is set.

    A label is the suspect's top-1 in its own words: a name, or an index in decimal.
    """

    label: str | None = None
    image: Pixels | None = None
    failure: Failure | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    attempts: int = 1
    response_sha256: str | None = None

    @classmethod
    def from_scores(cls, scores: NDArray[Any], names: Sequence[str] | None = None) -> Self:
        """From one score per class, named by position unless `names` says otherwise."""
        values = np.asarray(scores, np.float64)
        if not np.isfinite(values).all():
            return cls(failure=Failure.NOT_A_NUMBER)
        best = np.argsort(-values, kind="stable")[:KEPT_SCORES]
        labels = [names[index] if names else str(index) for index in best]
        # Reversed, so that where two classes share a name the higher score stays.
        return cls(labels[0], scores=dict(zip(labels[::-1], values[best[::-1]].tolist(), strict=True)))


class LabelMap(Record):
    """Part of the authority's recipe. Each label maps to at most one class; any other is a miss."""

    by: Literal["index", "name", "table"] = "index"
    offset: int = Field(0, ge=0, le=1, description="1 where the suspect puts a background class first")
    table: dict[Label, Annotated[int, Field(ge=0)]] = Field(default_factory=dict)

    def reader(self, classes: Sequence[str]) -> Callable[[str], int | None]:
        if self.by == "table":
            return {label: index for label, index in self.table.items() if index < len(classes)}.get
        if self.by == "index":
            return {str(index + self.offset): index for index in range(len(classes))}.get
        names = [fold_name(name) for name in classes]
        counts = Counter(names)
        unambiguous = {name: index for index, name in enumerate(names) if counts[name] == 1}
        return lambda label: unambiguous.get(fold_name(label))


def fold_name(name: str) -> str:
    """Class names compare equal across case, spacing, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name.casefold())
