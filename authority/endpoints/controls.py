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
# A mark itself moves an output about this far from the reference, so a recipe earns nothing by coming
# closer: it may be one that loses the mark.
MARKED_PSNR = 38
FADED_CONTRASTS, MAX_FADED = (0.4, 0.3), 96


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
        leads = [_lead(answer) for answer in answers]
        signed = [lead if hit else -lead for lead, hit in zip(leads, right, strict=True) if lead is not None]
        return Fit(
            labels,
            agreed,
            passes=beats_a_constant(agreed, known),
            # A table is fitted to these very answers, so it loses a tie.
            merit=agreed - (0.5 if labels.by == "table" else 0),
            doubt=3 * math.sqrt(len(known) - agreed + 1),
            sureness=len(known) * sum(signed) / len(signed) if len(signed) >= 0.9 * len(known) else None,
            promise=most if most >= constant + (len(known) - constant) / 4 else 0,
        )

    def judge(self, answers: Sequence[Answer], known: Sequence[int], labels: LabelMap) -> list[bool]:
        read = labels.reader(self._claim.terms.classes)
        return [a.label is not None and read(a.label) == c for a, c in zip(answers, known, strict=True)]

    def faded(self) -> tuple[list[Pixels], list[int]]:
        """Controls at low contrast, of which a recipe that is only nearly right loses more."""
        images = self._claim.controls[self.positions[:MAX_FADED]]
        mean = images.mean((1, 2), keepdims=True)
        faded = np.concatenate([mean + (images - mean) * contrast for contrast in FADED_CONTRASTS])
        known = self._known[:MAX_FADED] * len(FADED_CONTRASTS)
        return list(faded[:MAX_FADED].astype(np.uint8)), known[:MAX_FADED]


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
        doubt = max(2, psnr - MARKED_PSNR)
        return Fit(LabelMap(), alike, 2 * alike > len(answers), psnr, doubt, promise=min(psnr, MARKED_PSNR))


def _share(claim: Claim) -> int:
    return int(len(claim.controls) * PROBING_SHARE)


def _lead(answer: Answer) -> float | None:
    """The top class's lead in logits, as a share of their range. None if the scores do not show it."""
    scores = sorted(answer.scores.values(), reverse=True)
    if len(scores) < 3 or scores[0] == scores[-1]:
        return None
    if scores[-1] >= 0 and (sum(scores) <= 1.01 or 99 <= sum(scores) <= 101):
        if scores[-1] == 0:
            return None
        scores = [math.log(score) for score in scores]
    return (scores[0] - scores[1]) / (scores[0] - scores[-1])


def _squared_error(answer: Answer, reference: Pixels) -> float:
    if answer.image is None:
        return 255**2
    return float(np.square(conform(answer.image, reference.shape) - reference.astype(np.float32)).mean())
