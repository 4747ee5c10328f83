"""Controls are ordinary images with known answers. They tell a broken endpoint from an unmarked one."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from protocol.answers import Answer, Failure, LabelMap
from protocol.claim import Claim
from protocol.pixels import Pixels, conform
from protocol.records import Record

MIN_CORRELATION = 0.8


class ControlCheck(Record):
    queries: int = Field(ge=1)
    failures: int = Field(ge=0)
    agreed: int = Field(ge=0)
    needed: int = Field(ge=1)
    cause: str | None = Field(description="Why the controls failed; null when they passed")

    @property
    def passed(self) -> bool:
        return self.agreed >= self.needed


def check_controls(claim: Claim, answers: Sequence[Answer], labels: LabelMap) -> ControlCheck:
    """Controls pass when agreement is at least halfway from the best constant answer to perfect."""
    count = len(claim.controls)
    scores = agreement(claim, answers, labels)
    if claim.terms.task == "classifier":
        agreed, constant = int(sum(scores)), int(np.bincount(claim.references).max())
    else:
        agreed, constant = sum(score >= MIN_CORRELATION for score in scores), 1
    needed = (count + constant + 1) // 2
    failures = sum(answer.failure is not None for answer in answers)
    cause = None if agreed >= needed else _cause(answers, agreed, needed)
    return ControlCheck(queries=count, failures=failures, agreed=agreed, needed=needed, cause=cause)


def agreement(claim: Claim, answers: Sequence[Answer], labels: LabelMap) -> list[float]:
    """For each of the first controls, how well its answer fits the reference, up to 1."""
    pairs = zip(answers, claim.references, strict=False)
    if claim.terms.task == "classifier":
        class_of = labels.reader(claim.terms.classes)
        return [float(a.label is not None and class_of(a.label) == known) for a, known in pairs]
    return [0.0 if a.image is None else _correlation(a.image, known) for a, known in pairs]


def commonest_failure(answers: Sequence[Answer]) -> Failure:
    counts = Counter(answer.failure for answer in answers if answer.failure)
    return max(counts, key=lambda failure: (failure is not Failure.NOT_SENT, counts[failure], failure))


def _correlation(image: Pixels, reference: Pixels) -> float:
    seen, known = (x.astype(np.float64).ravel() for x in (conform(image, reference.shape), reference))
    seen, known = seen - seen.mean(), known - known.mean()
    spread = np.linalg.norm(seen) * np.linalg.norm(known)
    return round(float(seen @ known / spread), 6) if spread else 0.0


def _cause(answers: Sequence[Answer], agreed: int, needed: int) -> str:
    usable = [answer for answer in answers if answer.failure is None]
    if len(usable) < needed:
        failed = len(answers) - len(usable)
        return (
            f"{failed} of {len(answers)} control images got no usable answer ({commonest_failure(answers)})."
        )
    if len({a.label if a.image is None else a.image.tobytes() for a in usable}) == 1:
        return "Every control image got the same answer, so the model may not be seeing the pixels sent."
    return (
        f"Only {agreed} of {len(answers)} control images got the expected answer and {needed} are needed, "
        "so the endpoint does another task or expects other input."
    )
