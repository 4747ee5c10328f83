"""The interface that every scheme gives to the owner's self-check, the authority and the auditor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from protocol.answers import Answer
from protocol.claim import Claim
from protocol.pixels import Pixels
from protocol.verdict import Finding, Standing

Readings = NDArray[np.int64]

# Runs a one-input, one-output ONNX model on each row of a batch. The caller supplies it, because a
# claimant's detector is untrusted and the authority runs it in a process of its own.
OnnxRunner = Callable[[bytes, NDArray[Any]], NDArray[Any]]


@dataclass(frozen=True)
class Instruments:
    class_of: Callable[[str], int | None]
    run_onnx: OnnxRunner


class Scheme(ABC):
    """One mark of one claim. Constructing it refuses a claim that could not give a sound bound."""

    name: ClassVar[str]
    # How far a reading may move between machines before an audit fails.
    tolerance: ClassVar[int] = 0

    queries: Pixels

    @abstractmethod
    def __init__(self, claim: Claim) -> None: ...

    @property
    def stages(self) -> tuple[int, ...]:
        """How many of `queries` have gone out at each point where an examination may stop."""
        return (len(self.queries),)

    @abstractmethod
    def detect(self, answers: Sequence[Answer], instruments: Instruments) -> Readings:
        """Quantise the answers to `queries`, failed ones included. Floating point ends here."""

    @abstractmethod
    def judge(self, readings: Readings, standing: Standing) -> Finding:
        """The statistic and its bound, computed exactly from the readings."""
