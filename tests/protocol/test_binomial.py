from fractions import Fraction
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.errors import ChainmarkError
from protocol.maths.binomial import Plan, plan, tail, threshold
from protocol.schemes.chain import paper_length
from protocol.verdict import PAPER_LIMIT, UNCHALLENGED_LIMIT, log10


def naive_tail(length, least, chance):
    return sum(comb(length, i) * chance**i * (1 - chance) ** (length - i) for i in range(least, length + 1))


@given(st.integers(1, 60), st.integers(2, 1000), st.data())
def test_tail_is_exact(length, classes, data):
    least = data.draw(st.integers(0, length))
    assert tail(length, least, Fraction(1, classes)) == naive_tail(length, least, Fraction(1, classes))


@given(st.integers(3, 300), st.integers(80, 100), st.integers(1, 12))
def test_the_plan_is_valid_and_smallest(classes, percent, digits):
    survival, forgery = Fraction(percent, 100), Fraction(1, 10**digits)

    def valid(length, least):
        return naive_tail(length, least, Fraction(1, classes)) <= forgery and naive_tail(
            length, least, survival
        ) > Fraction(99, 100)

    found = plan(classes, survival, forgery)

    assert valid(found.length, found.threshold)
    assert not valid(found.length, found.threshold - 1)
    assert not any(valid(length, threshold(length, classes, forgery)) for length in range(1, found.length))


@pytest.mark.parametrize(
    ("classes", "row"),
    [(2, (135, 130)), (5, (55, 52)), (10, (37, 35)), (20, (29, 27)), (50, (23, 21)), (100, (20, 18))],
)
def test_smallest_rows_at_the_papers_bound(classes, row):
    assert plan(classes, Fraction(99, 100), PAPER_LIMIT) == Plan(*row)


def test_the_paper_profile_takes_the_published_row_where_there_is_one():
    assert (paper_length(10), threshold(38, 10, PAPER_LIMIT)) == (38, 36)
    assert paper_length(7) == plan(7, Fraction(99, 100), PAPER_LIMIT).length


@pytest.mark.parametrize(
    ("classes", "survival", "row"), [(10, "0.7", (115, 69)), (10, "0.5", (239, 102)), (1000, "0.5", (52, 18))]
)
def test_rows_for_partial_survival(classes, survival, row):
    assert plan(classes, Fraction(survival), UNCHALLENGED_LIMIT) == Plan(*row)


def test_bounds_do_not_underflow_and_round_against_the_claimant():
    assert log10(tail(400, 400, Fraction(1, 1000))) == -1200
    assert log10(Fraction(1, 2)) == -0.301  # the true value is -0.30103


@pytest.mark.parametrize(
    ("classes", "survival", "forgery"),
    [(1, "0.9", "1e-9"), (10, "0.1", "1e-9"), (10, "1.1", "1e-9"), (10, "0.9", "0"), (2, "0.51", "1e-32")],
)
def test_impossible_plans_are_refused(classes, survival, forgery):
    with pytest.raises(ChainmarkError):
        plan(classes, Fraction(survival), Fraction(forgery))
