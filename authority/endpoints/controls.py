"""Which controls probing may use, and how well a recipe's replies to them fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from authority.endpoints.labels import LabelFitter, beats_a_constant, most_agreement
from protocol.answers import Answer, LabelMap
from protocol.claim import Claim
from protocol.controls import MIN_CORRELATION, agreement
from protocol.pixels import conform

# Under a half: a suspect that answers soundly only what it saw in probing then fails the controls.
PROBING_SHARE = 0.4


@dataclass(frozen=True)
class Fit:
    labels: LabelMap
    passes: bool
    merit: float  # Ranks recipes that answered the same controls.
    promise: float  # The most that `merit` could mean on so few controls; 0 where there is no hope.


class LabelControls:
    stages = (8, 24)
    slack = 3.0

    def __init__(self, claim: Claim) -> None:
        self._classes = claim.terms.classes
        self._fitter = LabelFitter(self._classes)
        references = claim.references.tolist()
        # Every class once, then every class again, so that few controls reach many classes.
        seen: Counter[int] = Counter()
        turns = []
        for index in references:
            seen[index] += 1
            turns.append(seen[index])
        self.positions: list[int] = np.argsort(turns, kind="stable")[: _share(claim)].tolist()
        self.known = [references[position] for position in self.positions]

    def fit(self, answers: Sequence[Answer]) -> Fit:
        said, known = [answer.label for answer in answers], self.known[: len(answers)]
        labels = self._fitter.fit(said, known)
        read = labels.reader(self._classes)
        agreed = sum(label is not None and read(label) == c for label, c in zip(said, known, strict=True))
        constant, most = max(Counter(known).values()), max(agreed, most_agreement(said, known))
        hopeful = most >= constant + (len(known) - constant) / 4
        # A table is fitted to these very answers, so it wins only by a clear margin.
        merit = agreed - (0.5 if labels.by == "table" else 0)
        return Fit(labels, beats_a_constant(agreed, known), merit, most if hopeful else 0)


class ImageControls:
    stages = (1,)
    slack = 3.0  # dB

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self.positions = list(range(min(4, _share(claim))))

    def fit(self, answers: Sequence[Answer]) -> Fit:
        """Correlation decides a pass. It is blind to scale, so the ranking is by PSNR."""
        alike = sum(score >= MIN_CORRELATION for score in agreement(self._claim, answers, LabelMap()))
        errors = [
            255.0**2
            if answer.image is None
            else np.mean((conform(answer.image, known.shape) - known.astype(np.float32)) ** 2)
            for answer, known in zip(answers, self._claim.references, strict=False)
        ]
        psnr = float(10 * np.log10(255**2 / (np.mean(errors) + 0.01)))
        return Fit(LabelMap(), 2 * alike > len(answers), psnr, max(0, psnr))


def _share(claim: Claim) -> int:
    return int(len(claim.controls) * PROBING_SHARE)
