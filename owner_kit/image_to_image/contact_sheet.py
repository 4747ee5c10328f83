"""A mark, to judge by eye. Columns: clean, marked, their difference ×10, and EXNet's extraction."""

import numpy as np

from protocol.pixels import Pixels, conform, encode
from protocol.schemes.spread import magnified

ROWS = 6
GAP = 4


def contact_sheet(clean: Pixels, marked: Pixels, extracted: Pixels | None) -> bytes:
    columns = [clean, marked, magnified(marked, clean), *([] if extracted is None else [extracted])]
    shape = (*clean.shape[1:3], 3)
    rows = [
        np.hstack([np.pad(conform(cell, shape), ((GAP, GAP), (GAP, GAP), (0, 0))) for cell in row])
        for row in zip(*columns, strict=True)
    ]
    return encode(np.vstack(rows))
