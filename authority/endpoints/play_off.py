"""Chooses among recipes that the controls' answers cannot tell apart.

A wrong recipe can get every control right and still lose every trigger. Too much contrast is the
dangerous case: it leaves ordinary labels alone and even raises the scores. So sureness is measured free
of scale, and contrast has to pay for itself, which it does only where less of it does visible harm.
"""

import math
from collections.abc import Callable, Sequence

from authority.endpoints.controls import Fit
from authority.endpoints.recipe import Recipe

# In controls, for each doubling of contrast: a share of them with scores, and a count without.
CONTRAST_SHARE, CONTRAST_COUNT = 0.02, 0.75
# A margin resamples every trigger.
MARGIN_COUNT = 2
# For each commoner recipe in the running. It settles what the scores leave to chance.
RARITY_COUNT = 0.25


def winner(
    entrants: Sequence[tuple[Recipe, Fit]], count: int, faded: Callable[[list[int]], list[int]]
) -> int:
    """The position of the best. `faded` asks some entrants harder questions, and counts their hits."""
    octaves = [_octaves(recipe) for recipe, _ in entrants]
    totals = [
        f.merit - RARITY_COUNT * i - (MARGIN_COUNT if r.margin else 0) for i, (r, f) in enumerate(entrants)
    ]
    sureness = {i: fit.sureness for i, (_, fit) in enumerate(entrants) if fit.sureness is not None}
    # Probabilities that saturate under more contrast, and not under less, give that contrast away.
    ceiling = min((octaves[i] for i in sureness), default=math.inf) + 0.5
    left = [i for i in range(len(entrants)) if i in sureness or octaves[i] < ceiling]
    if len(left) == len(sureness):
        return max(left, key=lambda i: totals[i] + sureness[i] - CONTRAST_SHARE * count * round(octaves[i]))
    best = max(left, key=lambda i: totals[i] - CONTRAST_COUNT * round(octaves[i]))
    # Faded pictures favour contrast, so they judge only between recipes that have the same.
    peers = [i for i in left if math.isclose(octaves[i], octaves[best], abs_tol=0.01)]
    hits = dict(zip(peers, faded(peers) if len(peers) > 1 else [0], strict=True))
    return max(peers, key=lambda i: totals[i] + hits[i])


def plainest(recipes: Sequence[Recipe]) -> int:
    """For images that come back equally well: the least contrast, then the commonest recipe."""
    return min(range(len(recipes)), key=lambda i: _octaves(recipes[i]))


def _octaves(recipe: Recipe) -> float:
    return -math.log2(recipe.scale.divide * sum(recipe.scale.std) / len(recipe.scale.std))
