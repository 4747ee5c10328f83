"""Which controls probing may use, and how well a recipe's answers to them fit."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from authority.endpoints.labels import LabelFitter, beats_a_constant, most_agreement
from protocol.answers import Answer, LabelMap
from protocol.claim import Claim
from protocol.controls import MIN_CORRELATION, agreement
from protocol.pixels import Pixels, conform

# Under a half: a suspect that answers soundly only what it saw in probing then fails the controls.
PROBING_SHARE = 0.4
MAX_MARGIN = 30
MARGIN_OF_ONE_CONTROL = 10
BLENDS = 96


@dataclass(frozen=True)
class Fit:
    labels: LabelMap
    agreed: int = 0
    passes: bool = False
    merit: float = 0  # Ranks recipes that answered the same controls.
    doubt: float = 0  # How far behind in merit another recipe may be and yet be the right one.
    sureness: float | None = None  # From the suspect's scores, on the scale of merit.
    promise: float = 0  # For weeding out recipes on a few controls; 0 where there is no hope.


class LabelControls:
    stages = (8, 24)
    slack = 3.0

    def __init__(self, claim: Claim) -> None:
        self._claim, self._fitter = claim, LabelFitter(claim.terms.classes)
        references = claim.references.tolist()
        # Every class once, then every class again, so that few controls reach many classes.
        seen: Counter[int] = Counter()
        turns = []
        for index in references:
            seen[index] += 1
            turns.append(seen[index])
        self.positions: list[int] = np.argsort(turns, kind="stable")[: _share(claim)].tolist()
        self._known = [references[position] for position in self.positions]

    def fit(self, answers: Sequence[Answer]) -> Fit:
        said, known = [answer.label for answer in answers], self._known[: len(answers)]
        labels = self._fitter.fit(said, known)
        right = self.judge(answers, known, labels)
        agreed, constant = sum(right), max(Counter(known).values())
        most = max(agreed, most_agreement(said, known))
        margins = [_margin(answer) * (1 if hit else -1) for answer, hit in zip(answers, right, strict=True)]
        return Fit(
            labels,
            agreed,
            passes=beats_a_constant(agreed, known),
            # A table is fitted to these very answers, so it loses a tie.
            merit=agreed - (0.5 if labels.by == "table" else 0),
            doubt=1.5 * math.sqrt(len(known) - agreed + 1),
            sureness=sum(margins) / MARGIN_OF_ONE_CONTROL if any(margins) else None,
            promise=most if most >= constant + (len(known) - constant) / 4 else 0,
        )

    def judge(self, answers: Sequence[Answer], known: Sequence[int], labels: LabelMap) -> list[bool]:
        read = labels.reader(self._claim.terms.classes)
        return [a.label is not None and read(a.label) == c for a, c in zip(answers, known, strict=True)]

    def harder(self) -> tuple[list[Pixels], list[int]]:
        """Controls under a third of another: a recipe that is only nearly right loses more of them."""
        count = len(self.positions)
        pairs = [(i % count, (i + 1 + i // count) % count) for i in range(min(BLENDS, count * (count - 1)))]
        images = self._claim.controls[self.positions]
        blends = [((2 * images[a].astype(np.uint16) + images[b]) // 3).astype(np.uint8) for a, b in pairs]
        return blends, [self._known[first] for first, _ in pairs]


class ImageControls:
    stages = (1,)
    slack = 3.0  # dB

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self.positions = list(range(min(4, _share(claim))))

    def fit(self, answers: Sequence[Answer]) -> Fit:
        """Correlation decides a pass. It is blind to scale, so the ranking is by PSNR."""
        alike = sum(score >= MIN_CORRELATION for score in agreement(self._claim, answers, LabelMap()))
        pairs = zip(answers, self._claim.references, strict=False)
        psnr = max(0, 10 * math.log10(255**2 / (np.mean([_squared_error(*pair) for pair in pairs]) + 0.01)))
        return Fit(LabelMap(), alike, passes=2 * alike > len(answers), merit=psnr, promise=psnr)


def _share(claim: Claim) -> int:
    return int(len(claim.controls) * PROBING_SHARE)


def _margin(answer: Answer) -> float:
    """The top class's lead in logits, or 0 if the suspect gives no scores."""
    scores = sorted(answer.scores.values(), reverse=True)
    if not scores:
        return 0
    if scores[-1] >= 0 and sum(scores) <= 1.01:
        best, second = (math.log(max(p, 1e-30)) for p in [*scores, 1 - scores[0]][:2])
        return min(best - second, MAX_MARGIN)
    return min(scores[0] - scores[:2][-1], MAX_MARGIN)


def _squared_error(answer: Answer, reference: Pixels) -> float:
    if answer.image is None:
        return 255**2
    return float(np.square(conform(answer.image, reference.shape) - reference.astype(np.float32)).mean())
