"""The structure paper's colour code: a codeword of a few bits, shown as one RGB colour."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from protocol.pixels import Pixels

Step = Literal[10, 20, 30]

BLANK = 255
NO_WORD = -1


@dataclass(frozen=True)
class ColourCode:
    """Each channel takes the levels 0, step, 2·step, …; a codeword is their three digits, red first.

    The lightest combinations are left over, so white, which stands for "no mark", is no codeword.
    """

    step: Step = 20

    @property
    def levels(self) -> int:
        return BLANK // self.step + 1

    @property
    def bits(self) -> int:
        return (BLANK**3 // self.step**3).bit_length() - 1

    def keyed_word(self, key: bytes) -> int:
        return int.from_bytes(hashlib.sha256(key).digest(), "big") % (1 << self.bits)

    def palette(self) -> Pixels:
        """The colour of every codeword, in order."""
        digits = np.unravel_index(np.arange(1 << self.bits), (self.levels,) * 3)
        return (np.stack(digits, 1) * self.step).astype(np.uint8)

    def decode(self, colours: NDArray[np.int64]) -> NDArray[np.int64]:
        """The nearest codeword of each colour, halves rounding up, or NO_WORD."""
        digits = ((colours + self.step // 2) // self.step).clip(0, self.levels - 1)
        words = digits @ self.levels ** np.arange(2, -1, -1)
        return np.where(words >> self.bits, NO_WORD, words)

    def signs(self, words: NDArray[np.int64] | int) -> NDArray[np.int64]:
        """±1 for each bit of each codeword, least significant first."""
        signs: NDArray[np.int64] = 2 * (np.asarray(words)[..., None] >> np.arange(self.bits) & 1) - 1
        return signs


def recover(picture: Pixels, mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Each channel's lower median under the mask, so that structure which EXNet missed adds no white."""
    under = np.sort(picture[mask], axis=0)
    colour: NDArray[np.int64] = under[(len(under) - 1) // 2].astype(np.int64)
    return colour
