from dataclasses import replace

import numpy as np
import pytest

from protocol.answers import Answer, Failure, LabelMap
from protocol.assessment import assess_model
from protocol.errors import ChainmarkError, CheckError
from protocol.maths.signs import FAILED, check_votes, keyed_signs
from protocol.reports.recount import recount
from protocol.schemes import open_marks
from protocol.schemes.base import Instruments
from protocol.schemes.class_spread import ClassSpread, ranking
from protocol.verdict import Standing
from tests.support.class_spread import LOOKS, both_marks, copy_of

CHALLENGED = Standing(draws=1)
CLAIM = both_marks()
BY_INDEX = Instruments(LabelMap().reader(CLAIM.terms.classes), None)


def asker(model, with_scores):
    def ask(images):
        answers = map(Answer.from_scores, model(images))
        return [answer if with_scores else Answer(answer.label) for answer in answers]

    return ask


def assessed(strength, with_scores=False, claim=CLAIM):
    return assess_model(
        claim, open_marks(claim), asker(copy_of(CLAIM, strength), with_scores), None, CHALLENGED
    )


def readings_of(strength, mark=None):
    mark = mark or ClassSpread(CLAIM)
    return mark.detect(asker(copy_of(CLAIM, strength), False)(mark.queries), BY_INDEX)


def test_labels_alone_prove_a_copy_that_has_no_trigger():
    found = assessed(0.25)
    assert (found.verdict, found.scheme, found.finding.queries) == ("verified", "spread", LOOKS[-1])
    assert found.findings[0].verdict == "not-verified"
    recount(found, CHALLENGED)


def test_scores_prove_it_with_fewer_queries():
    labels, scores = assessed(0.36), assessed(0.36, with_scores=True)
    assert labels.verdict == scores.verdict == "verified"
    assert scores.finding.queries < labels.finding.queries


def test_an_independent_model_and_another_nonce_are_not_verified():
    assert assessed(0).verdict == "not-verified"
    assert assessed(1, claim=CLAIM.challenged(b"n" * 32)).verdict == "not-verified"


def test_the_bound_pays_for_every_look():
    three, one = ClassSpread(CLAIM), ClassSpread(CLAIM)
    one.settings = three.settings.model_copy(update={"looks": three.settings.looks[-1:]})
    paid, free = (mark.judge(readings_of(0.25), CHALLENGED) for mark in (three, one))
    assert paid.log10_bound == pytest.approx(free.log10_bound + np.log10(3), abs=0.002)
    check_votes(paid)
    with pytest.raises(CheckError):
        check_votes(paid.model_copy(update={"log10_bound": free.log10_bound}))


def test_a_liar_who_holds_the_suspect_stays_within_the_bound():
    """The liar makes every feature as loud as it can be, and alike."""
    liar = ClassSpread(both_marks(features=lambda array: np.full_like(array, 127)))
    readings, bounds = readings_of(1, liar), []
    for code in range(400):
        liar.signs = keyed_signs(code.to_bytes(4, "big"), liar.signs.size).reshape(liar.signs.shape)
        bounds.append(liar.judge(readings, CHALLENGED).log10_bound)
    assert 5 < (np.array(bounds) <= -1).sum() <= 50
    assert min(bounds) > -4


def test_dropping_the_least_helpful_probes_never_improves_the_bound():
    mark, readings = ClassSpread(CLAIM), readings_of(0.25)
    helpfulness = ((mark.features @ mark.signs) * readings).sum(axis=1)
    findings = [mark.judge(readings, CHALLENGED)]
    for probes in np.argsort(helpfulness)[:60].reshape(6, -1):
        readings[probes] = FAILED
        findings.append(mark.judge(readings, CHALLENGED))
    bounds = [finding.log10_bound for finding in findings]
    assert bounds == sorted(bounds)
    assert (findings[0].verdict, findings[-1].verdict) == ("verified", "inconclusive")


@pytest.mark.parametrize(
    ("scores", "order"),
    [
        ({}, "a"),
        ({"a": 1, "b": 0, "c": 0}, "a"),
        ({"a": 0.6, "c": 0.3, "b": 0.1}, "acb"),
        ({"a": 0.7, "d": 0.2, "b": 0.05, "c": 0.05}, "ad"),
    ],
)
def test_a_ranking_ends_where_scores_tie(scores, order):
    assert ranking(Answer("a", scores=scores)) == list(order)


def test_a_reading_follows_the_format():
    mark, answer = ClassSpread(CLAIM), Answer("2", scores={"2": 3.0, "unknown": 2.0, "5": 1.0})
    failed = replace(answer, label=None, failure=Failure.UNKNOWN_LABEL)
    readings = mark.detect([answer] + [failed] * (LOOKS[-1] - 1), BY_INDEX)
    assert readings[0].tolist() == [-115, -115, 785, -115, -115, 135, -115, -115, -115, -115]
    assert (readings[1] == FAILED).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"looks": (400, 400)}, "looks must grow"),
        ({"probes": lambda array: array[:-1]}, "end with all"),
        ({"probes": lambda array: array[[0, *range(len(array) - 1)]]}, "repeats a probe"),
        ({"features": lambda array: array.repeat(13, 1)}, "at most"),
        ({"codes": lambda array: array[1:]}, "wrong shape"),
        ({"weights": lambda array: array.astype(np.int64)}, "wrong shape"),
    ],
)
def test_unsound_claims_are_refused(changes, message):
    with pytest.raises(ChainmarkError, match=message):
        ClassSpread(both_marks(**changes))
