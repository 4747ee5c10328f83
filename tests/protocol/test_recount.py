"""The check of a verdict against its public counts, for marks that are weighed by their standing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.assessment import Assessment
from protocol.controls import ControlCheck
from protocol.errors import CheckError
from protocol.maths.signs import FAILED, MAX_READING, judge_signs
from protocol.reports.recount import recount
from protocol.verdict import Standing, Verdict

CARRIERS, PROBES = 160, 4


def assessment(agreeing, standing, failures=0, **lies):
    """Of a suspect whose readings lean the right way on `agreeing` carriers, and say nothing on the rest."""
    readings = np.tile(MAX_READING * (np.arange(CARRIERS) < agreeing), (PROBES, 1))
    readings[:failures] = FAILED
    finding = judge_signs("spread", readings, np.ones(CARRIERS, np.int64), MAX_READING, standing)
    finding = finding.model_copy(update=lies)
    return Assessment(
        verdict=finding.verdict,
        scheme="spread",
        cause="Probes failed." if finding.verdict is Verdict.INCONCLUSIVE else None,
        controls=ControlCheck(queries=10, failures=0, agreed=10, needed=6, cause=None),
        findings=(finding,),
    )


@given(st.integers(0, CARRIERS), st.none() | st.integers(1, 10**6), st.integers(0, PROBES))
def test_every_honest_assessment_is_accepted(agreeing, draws, failures):
    recount(assessment(agreeing, Standing(draws), failures), Standing(draws))


def test_the_edges_are_accepted():
    edges = {(128, None): "verified", (127, None): "not-verified", (30, 1): "verified", (30, 2): "indicated"}
    for (agreeing, draws), verdict in edges.items():
        honest = assessment(agreeing, Standing(draws))
        recount(honest, Standing(draws))
        assert honest.verdict == verdict


@pytest.mark.parametrize(
    ("agreeing", "judged_with", "true_draws", "lies"),
    [
        (32, 1, 50, {}),
        (32, 1, None, {}),
        (20, 1, 1, {"verdict": Verdict.VERIFIED}),
        (20, None, None, {"verdict": Verdict.INDICATED}),
        (40, 1, 1, {"verdict": Verdict.NOT_VERIFIED}),
        (2, 1, 1, {"verdict": Verdict.INCONCLUSIVE}),
        (2, 1, 1, {"verdict": Verdict.VERIFIED, "log10_bound": -20.0}),
    ],
)
def test_a_flattering_or_damning_lie_is_refused(agreeing, judged_with, true_draws, lies):
    with pytest.raises(CheckError):
        recount(assessment(agreeing, Standing(judged_with), **lies), Standing(true_draws))
