"""What an attack is, and what is reported of it. Nothing here reveals the mark."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Self

from torch import nn

from protocol.assessment import Assessment
from protocol.records import Hex32, Record
from protocol.verdict import Verdict

UNTOUCHED = "none"  # the name of the first attack, which changes nothing

Measure = Literal["accuracy", "agreement", "psnr"]


@dataclass(frozen=True)
class StressSettings:
    model: nn.Module | str | None  # the owner's module, where OUT cannot name it
    epochs: int


@dataclass(frozen=True)
class Outcome:
    measure: Measure
    quality: float  # of the thief's model, in percent or decibels
    assessment: Assessment


@dataclass(frozen=True)
class Attack:
    name: str
    group: str
    run: Callable[[], Outcome]


class Row(Record):
    attack: str
    group: str
    measure: Measure
    quality: float
    verdict: Verdict
    scheme: str
    log10_bound: float
    log10_limit: float
    queries: int | None = None
    statistic: dict[str, int | float | str]

    @classmethod
    def of(cls, attack: Attack, outcome: Outcome) -> Self:
        finding = outcome.assessment.finding
        return cls(
            attack=attack.name,
            group=attack.group,
            measure=outcome.measure,
            quality=round(outcome.quality, 2),
            verdict=outcome.assessment.verdict,
            **finding.model_dump(include={"scheme", "log10_bound", "log10_limit", "queries", "statistic"}),
        )


class StressReport(Record):
    commitment: Hex32
    epochs: int
    images: int
    rows: tuple[Row, ...]

    def with_rows(self, rows: Iterable[Row]) -> Self:
        return self.model_copy(update={"rows": tuple(rows)})
