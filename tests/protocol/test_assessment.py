from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.answers import Answer, Failure, LabelMap
from protocol.assessment import Transcript, assess, assess_model, detect
from protocol.errors import ChainmarkError, CheckError
from protocol.evidence import Evidence
from protocol.maths import hash_chain
from protocol.schemes import open_marks
from protocol.verdict import Standing, Verdict
from tests.support.classifiers import asker, independent_model, make_claim, marked_model, run_onnx

CLAIM = make_claim("paper")
MARKS = open_marks(CLAIM)
SOUND_CONTROLS = [Answer(str(label)) for label in CLAIM.references]


def transcript(matches, failures, controls=SOUND_CONTROLS):
    labels = MARKS["chain"].labels
    answers = [Answer(str(label if i < matches else (label + 1) % 10)) for i, label in enumerate(labels)]
    answers[len(answers) - failures :] = [Answer(failure=Failure.TIMEOUT)] * failures
    return Transcript(LabelMap(), controls, {"chain": answers})


def judged(heard, draws=None):
    return assess(CLAIM, MARKS, heard, detect(CLAIM, MARKS, heard, run_onnx), Standing(draws))


@pytest.mark.parametrize(
    ("matches", "failures", "verdict"),
    [
        (38, 0, "verified"),
        (36, 2, "verified"),
        (35, 0, "not-verified"),
        (35, 1, "inconclusive"),
        (20, 18, "inconclusive"),
        (0, 36, "inconclusive"),
        (0, 35, "not-verified"),
    ],
)
@pytest.mark.parametrize("draws", [None, 1])
def test_failures_never_shrink_the_sample(matches, failures, verdict, draws):
    result = judged(transcript(matches, failures), draws)
    assert result.verdict == verdict
    assert (result.summary()["matches"], result.summary()["length"], result.summary()["threshold"]) == (
        matches,
        38,
        36,
    )


def test_selective_refusal_shows_as_two_failure_rates():
    result = judged(transcript(0, 38))
    assert (result.finding.failures, result.controls.failures) == (38, 0)
    assert "38 of 38 test images" in result.cause


@pytest.mark.parametrize(
    ("controls", "cause"),
    [
        ([Answer("3")] * 60, "same answer"),
        ([Answer(failure=Failure.UNREACHABLE)] * 60, "unreachable"),
        ([Answer(str(i % 7)) for i in range(60)], "another task"),
    ],
)
def test_a_broken_endpoint_is_never_called_unmarked(controls, cause):
    result = judged(transcript(3, 0, controls))
    assert result.verdict == "inconclusive"
    assert cause in result.cause


@pytest.mark.parametrize("profile", ["paper", "veiled"])
def test_only_the_marked_model_is_verified(profile):
    claim = make_claim(profile)
    models = (marked_model(claim), independent_model(claim), marked_model(make_claim(profile)))
    verdicts = [
        assess_model(claim, open_marks(claim), asker(model), run_onnx, Standing()).verdict for model in models
    ]
    assert verdicts == ["verified", "not-verified", "not-verified"]


@pytest.mark.parametrize(("profile", "verdict"), [("paper", "not-verified"), ("veiled", "verified")])
def test_a_thief_who_avoids_the_public_hash_evades_only_the_paper_profile(profile, verdict):
    claim = make_claim(profile, secret=bytes(32))
    honest = asker(marked_model(claim))

    def evasive(images):
        pairs = zip(honest(images), hash_chain.paper_labels(images, 10), strict=True)
        return [
            Answer(str((avoided + 1) % 10)) if answer.label == str(avoided) else answer
            for answer, avoided in pairs
        ]

    assert assess_model(claim, open_marks(claim), evasive, run_onnx, Standing()).verdict == verdict


def test_a_label_maps_to_at_most_one_class():
    read = LabelMap(by="name").reader(["Tabby cat", "crane", "crane", "sea_lion"])
    assert [read(label) for label in ("TABBY-CAT", "crane", "sea lion", "cat", "0")] == [
        0,
        None,
        3,
        None,
        None,
    ]
    shifted = LabelMap(offset=1).reader(["a", "b"])
    assert [shifted(label) for label in "0123"] == [None, 0, 1, None]


@pytest.mark.parametrize(
    ("standing", "bound", "best_case", "verdict"),
    [
        (Standing(), "1e-30", "1e-30", "not-verified"),
        (Standing(), "1e-39", "1e-39", "verified"),
        (Standing(1), "1e-9", "1e-9", "verified"),
        (Standing(2), "1e-9", "1e-9", "indicated"),
        (Standing(1, marks=2), "1e-9", "1e-9", "indicated"),
        (Standing(1), "2e-3", "2e-3", "not-verified"),
        (Standing(1), "2e-3", "1e-12", "inconclusive"),
    ],
)
def test_weak_evidence_counts_only_under_a_challenge_and_pays_for_each_draw(
    standing, bound, best_case, verdict
):
    assert standing.weigh(Fraction(bound), Fraction(best_case)) is Verdict(verdict)


def test_evidence_recomputes_and_exposes_readings_that_do_not_follow():
    heard = transcript(30, 2)
    evidence = Evidence(CLAIM, heard, detect(CLAIM, MARKS, heard, run_onnx))
    assert Evidence.from_bytes(evidence.to_bytes()).reassess(Standing(), run_onnx) == judged(heard)
    with pytest.raises(CheckError, match="do not follow"):
        replace(evidence, readings={"chain": MARKS["chain"].labels}).reassess(Standing(), run_onnx)
    with pytest.raises(CheckError, match="one answer for each"):
        replace(evidence, transcript=replace(heard, controls=heard.controls[1:])).reassess(
            Standing(), run_onnx
        )


def test_scores_that_are_not_numbers_are_a_failure():
    assert Answer.from_scores(np.array([np.nan, 1.0])).failure is Failure.NOT_A_NUMBER


@given(st.data())
def test_damaged_evidence_is_refused_or_still_adds_up(data):
    heard = transcript(30, 2)
    damaged = bytearray(Evidence(CLAIM, heard, detect(CLAIM, MARKS, heard, run_onnx)).to_bytes())
    # The header is at the front and the manifest at the back; the claim's pixels fill the middle.
    damaged[data.draw(st.integers(-12_000, 400))] = data.draw(st.sampled_from(b'0139"{[,\xff'))
    try:
        result = Evidence.from_bytes(bytes(damaged)).reassess(Standing(), run_onnx)
    except (ChainmarkError, CheckError):
        return
    assert result.finding == judged(heard).finding
