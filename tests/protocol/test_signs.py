import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.maths.signs import (
    FAILED,
    MAX_READING,
    MAX_WEIGHT,
    judge_signs,
    keyed_signs,
    quantise,
    squash,
    tail,
)
from protocol.verdict import Standing, Verdict

CHALLENGED = Standing(draws=1)


def judge(readings, signs, standing=CHALLENGED, saturation=4000):
    return judge_signs("spread", np.asarray(readings, np.int64), np.asarray(signs), saturation, standing)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-MAX_WEIGHT, MAX_WEIGHT), max_size=9))
def test_the_tail_is_what_enumeration_gives(votes):
    sums = [np.dot(signs, votes) for signs in itertools.product((-1, 1), repeat=len(votes))]
    assert tail(votes) == Fraction(sum(int(total >= sum(votes)) for total in sums), len(sums))


def test_signs_follow_the_published_derivation():
    # SHAKE-256 of the empty string begins 46 b9.
    assert "".join("+" if sign > 0 else "-" for sign in keyed_signs(b"", 12)) == "-+---++-+-++"


def test_squashing_is_odd_monotone_and_capped():
    totals = np.arange(-300, 301)
    weights = squash(totals, 100)
    assert (weights == -weights[::-1]).all()
    assert (np.diff(weights) >= 0).all()
    assert weights[-1] == weights[400] == MAX_WEIGHT


def test_one_probe_cannot_say_more_than_its_limit():
    assert quantise(np.array([-1e30, -0.5, 0.0004, 7])).tolist() == [-MAX_READING, -500, 0, MAX_READING]


def test_no_detector_beats_the_bound_over_all_codes():
    readings = np.random.default_rng(0).integers(-MAX_READING, MAX_READING, (5, 9))
    bounds = np.sort([judge(readings, signs).log10_bound for signs in itertools.product((-1, 1), repeat=9)])
    assert (np.arange(1, 513) / 512 <= 10.0**bounds + 1e-12).all()
    assert bounds[0] < -2


@pytest.mark.parametrize("seed", range(20))
def test_dropping_the_least_helpful_probes_never_improves_the_bound(seed):
    rng = np.random.default_rng(seed)
    signs = rng.choice((-1, 1), 40)
    readings = quantise(rng.normal(0.3 * signs, 1, (30, 40)))
    bounds = [judge(readings, signs).log10_bound]
    for probe in np.argsort(readings @ signs)[:8]:
        readings[probe] = FAILED
        bounds.append(judge(readings, signs).log10_bound)
    assert bounds == sorted(bounds)
    assert bounds[0] < bounds[-1]


@pytest.mark.parametrize(
    ("carriers", "lean", "failed", "standing", "verdict"),
    [
        (40, 500, 0, CHALLENGED, Verdict.VERIFIED),
        (40, 500, 2, CHALLENGED, Verdict.VERIFIED),
        (40, 500, 10, CHALLENGED, Verdict.INCONCLUSIVE),
        (40, 500, 0, Standing(draws=600, marks=2), Verdict.INDICATED),
        (127, 500, 0, Standing(), Verdict.NOT_VERIFIED),
        (128, 500, 0, Standing(), Verdict.VERIFIED),
        (40, -500, 1, CHALLENGED, Verdict.NOT_VERIFIED),
        (40, 0, 0, CHALLENGED, Verdict.NOT_VERIFIED),
        (40, 0, 20, CHALLENGED, Verdict.INCONCLUSIVE),
    ],
)
def test_verdicts(carriers, lean, failed, standing, verdict):
    signs = keyed_signs(b"key", carriers)
    readings = np.tile(lean * signs, (20, 1))
    readings[:failed] = FAILED
    finding = judge(readings, signs, standing)
    assert (finding.verdict, finding.queries, finding.failures) == (verdict, 20, failed)
    assert finding.allowance == standing.allowance
