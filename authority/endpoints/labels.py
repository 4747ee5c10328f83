"""Fits a label map to control answers, without letting a table learn them by heart."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from protocol.answers import LabelMap

MIN_REPEATS = 6
# Between one vote and two: a single odd answer never overrules a map that works.
PRESUMPTION = 1.5

Votes = Mapping[tuple[str, int], float]


class LabelFitter:
    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        plain = (LabelMap(), LabelMap(by="name"), LabelMap(offset=1))
        self._plain = [(labels, labels.reader(classes)) for labels in plain]

    def fit(self, answers: Sequence[str | None], known: Sequence[int]) -> LabelMap:
        """`answers` holds None for a failure."""
        votes = _votes(answers, known)
        hits = [sum(n for (label, c), n in votes.items() if read(label) == c) for _, read in self._plain]
        labels, read = self._plain[int(np.argmax(hits))]
        if beats_a_constant(max(hits), known):
            # A thief may swap or rename a few classes and leave the rest.
            weights = self._presumed(labels, {read(label): label for label, _ in votes})
            table = _assign({pair: weights.get(pair, 0) + votes.get(pair, 0) for pair in {*weights, *votes}})
            overruled = any(read(label) != index for label, index in table.items() & votes.keys())
            return LabelMap(by="table", table=table) if overruled else labels
        # The first control of a class only defines its entry. The others test it.
        table = _assign(votes)
        repeats = len(known) - len(set(known))
        confirmed = sum(votes[pair] - 1 for pair in table.items())
        if repeats >= MIN_REPEATS and confirmed >= repeats * (2 + 1 / len(set(known))) / 3:
            return LabelMap(by="table", table=table)
        return labels

    def _presumed(self, labels: LabelMap, spellings: Mapping[int | None, str]) -> Votes:
        """A plain map as votes. A name that the suspect was never heard to use counts for less than one."""
        if labels.by == "index":
            return {(str(index + labels.offset), index): PRESUMPTION for index in range(len(self._classes))}
        return {
            (spellings.get(index, name), index): PRESUMPTION if index in spellings else PRESUMPTION - 1
            for index, name in enumerate(self._classes)
        }


def most_agreement(answers: Sequence[str | None], known: Sequence[int]) -> float:
    """The agreement under a table fitted freely: what a recipe could reach, whatever its labels mean."""
    votes = _votes(answers, known)
    return sum(votes[pair] for pair in _assign(votes).items())


def beats_a_constant(agreed: float, known: Sequence[int]) -> bool:
    """Halfway from the best constant answer to perfect, as the verdict's own check of the controls asks."""
    constant = max(Counter(known).values())
    return constant < len(known) and 2 * agreed >= len(known) + constant


def _votes(answers: Sequence[str | None], known: Sequence[int]) -> Votes:
    return Counter((label, index) for label, index in zip(answers, known, strict=True) if label is not None)


def _assign(votes: Votes) -> dict[str, int]:
    """One label for a class and one class for a label, best supported first."""
    table: dict[str, int] = {}
    taken = set()
    for label, index in sorted(votes, key=lambda pair: (-votes[pair], pair)):
        if label not in table and index not in taken:
            table[label] = index
            taken.add(index)
    return table
