from dataclasses import replace

import numpy as np
import pytest

from owner_kit.checking import judge_pictures
from owner_kit.image_to_image.examples import answer, compression
from protocol.answers import Answer, Failure, LabelMap
from protocol.assessment import Transcript, assess, detect
from protocol.errors import ChainmarkError, CheckError
from protocol.evidence import Evidence
from protocol.maths import carriers
from protocol.maths.signs import MAX_READING, judge_signs, keyed_signs
from protocol.pixels import resize
from protocol.schemes import open_marks
from protocol.schemes.spread import Spread
from protocol.verdict import Standing, Verdict
from tests.support.images import Smoother, marker_of, pictures, spread_arrays, spread_claim

CHALLENGED = Standing(draws=1)


@pytest.fixture(scope="module")
def claim():
    return spread_claim()


@pytest.fixture(scope="module")
def served(claim):
    marker = marker_of(claim)
    return lambda queries: answer(marker, queries)


def answers_of(images):
    return [Answer(image=image) for image in images]


@pytest.mark.parametrize("channels", [1, 3])
def test_the_marked_model_meets_even_the_limit_of_a_claim_made_alone(channels):
    alone = spread_claim(channels, nonce=None)
    marker = marker_of(alone)
    check = judge_pictures(alone, lambda queries: answer(marker, queries))
    assert check.verdict is Verdict.VERIFIED
    assert check.finding.log10_limit < -38


def test_the_mark_survives_jpeg_and_another_size(claim, served):
    assert (
        judge_pictures(claim, lambda queries: compression("JPEG", 90)(served(queries))).verdict
        is Verdict.VERIFIED
    )
    doubled = judge_pictures(
        claim, lambda queries: np.stack([resize(one, 96, 96) for one in served(queries)])
    )
    assert doubled.verdict is Verdict.VERIFIED


def test_other_models_and_other_nonces_are_not_verified(claim, served):
    assert judge_pictures(claim, lambda queries: queries).finding.log10_bound == 0
    assert judge_pictures(claim, lambda queries: answer(Smoother(), queries)).verdict is Verdict.NOT_VERIFIED
    assert judge_pictures(claim.challenged(b"n" * 32), served).verdict is Verdict.NOT_VERIFIED


def test_readings_do_not_depend_on_the_key(claim, served):
    answers = answers_of(served(Spread(claim).queries))
    ours, other = Spread(claim), Spread(claim.challenged(b"n" * 32))
    assert (ours.signs != other.signs).any()
    assert (ours.detect(answers, None) == other.detect(answers, None)).all()


def test_a_detector_built_to_cheat_stays_within_the_bound(claim, served):
    """The liar holds the suspect, and turns every gain up until each reading is at its limit."""
    liar = Spread(spread_claim(gains=np.full_like(claim.arrays["spread.gains"], 1e5)))
    readings = liar.detect(answers_of(served(liar.queries)), None)
    assert (np.abs(readings) == MAX_READING).mean() > 0.8
    codes = (keyed_signs(index.to_bytes(4, "big"), liar.signs.size) for index in range(600))
    bounds = np.array([judge_signs("spread", readings, signs, 1, CHALLENGED).log10_bound for signs in codes])
    assert 30 < (bounds <= -1).sum() < 80
    assert (bounds <= -2).sum() < 15


def test_failed_probes_only_weaken_the_finding(claim, served):
    mark = Spread(claim)
    answers, lost = answers_of(served(mark.queries)), Answer(failure=Failure.TIMEOUT)
    found = [mark.judge(mark.detect([lost] * n + answers[n:], None), CHALLENGED) for n in (0, 2, 20)]
    assert [finding.verdict for finding in found] == [
        Verdict.VERIFIED,
        Verdict.VERIFIED,
        Verdict.INCONCLUSIVE,
    ]
    assert found[0].log10_bound <= found[1].log10_bound < found[2].log10_bound
    assert mark.judge(mark.detect([Answer(label="cat")] * len(answers), None), CHALLENGED).failures == len(
        answers
    )


def test_evidence_is_reassessed_exactly_and_doctored_readings_are_caught(claim, served):
    marks = open_marks(claim)
    transcript = Transcript(
        LabelMap(),
        answers_of(served(claim.controls)),
        {"spread": answers_of(served(marks["spread"].queries))},
    )
    readings = detect(claim, marks, transcript, None)
    evidence = Evidence.from_bytes(Evidence(claim, transcript, readings).to_bytes())
    assert evidence.reassess(CHALLENGED, None) == assess(claim, marks, transcript, readings, CHALLENGED)
    with pytest.raises(CheckError):
        replace(evidence, readings={"spread": readings["spread"] + 2}).reassess(CHALLENGED, None)


def test_a_public_finding_proves_its_own_bound(claim, served):
    finding = judge_pictures(claim, lambda queries: compression("JPEG", 50)(served(queries))).finding
    Spread.check_finding(finding)
    for change in (
        {"log10_bound": finding.log10_bound - 0.001},
        {"statistic": finding.statistic | {"z": 99.0}},
        {"statistic": {}},
    ):
        with pytest.raises(CheckError):
            Spread.check_finding(finding.model_copy(update=change))


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("detector", lambda array: array * np.nan, "finite"),
        ("gains", lambda array: array + 1e6, "within"),
        ("projection", lambda array: array[1:], "wrong shape"),
        ("references", lambda array: array[:, 1:], "wrong shape"),
        ("probes", lambda array: array[:7], "8 to 1,000 probes"),
        ("probes", lambda array: array[[0, *range(len(array) - 1)]], "repeats a probe"),
        ("amplitudes", lambda array: np.zeros((400, 3), np.float32), "at most"),
        ("trials", lambda array: array.repeat(5, axis=1), "at most"),
    ],
)
def test_unsound_arrays_are_refused(name, spoil, message):
    with pytest.raises(ChainmarkError, match=message):
        Spread(spread_claim(**{name: spoil(spread_arrays().arrays[f"spread.{name}"])}))


@pytest.mark.parametrize("turn", [np.fliplr, np.rot90])
def test_local_values_follow_a_flip_or_turn(turn):
    def values(picture):
        return carriers.local_values(picture.transpose(2, 0, 1)[None] / 255, np)[0].transpose(1, 2, 0)

    picture = pictures(1)[0]
    assert values(picture).shape == (36, 36, carriers.VALUES[3])
    assert np.allclose(values(turn(picture)), turn(values(picture)))
