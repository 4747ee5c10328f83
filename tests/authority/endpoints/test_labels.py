"""Every usual shape of answer is read, and labels are mapped from controls without being learnt by heart."""

import numpy as np
import pytest

from authority.endpoints.discretion import Discretion
from authority.endpoints.labels import LabelFitter
from authority.endpoints.outputs import Reader
from authority.endpoints.recipe import Reading, Recipe
from authority.endpoints.replies import Reply
from protocol.answers import Failure, LabelMap
from tests.support.classifiers import CLASSES, make_claim, marked_model
from tests.support.endpoints import Recorder, oip, scorer, serving, triggers_of, verdict_on

GERMAN = ("Flugzeug", "Auto", "Vogel", "Katze", "Hirsch", "Hund", "Frosch", "Pferd", "Schiff", "Lkw")
READER = Reader("classifier", Discretion())


@pytest.mark.parametrize(
    ("value", "label"),
    [
        ([0.1, 0.7, 0.2], "1"),
        ([[-3, 0, 9]], "2"),
        ({"cat": 0.2, "dog": 0.8}, "dog"),
        ([{"label": "cat", "score": 0.1}, {"label": "dog", "score": 0.9}], "dog"),
        ([{"class_id": 4, "confidence": 0.9}], "4"),
        ([["n1", "cat", 0.3], ["n2", "dog", 0.6]], "dog"),
        (["dog", "cat"], "dog"),
        ("tabby, tabby cat\n", "tabby, tabby cat"),
        (7, "7"),
        (7.0, "7"),
        (np.array([b"0.992500:3:cat", b"0.004900:5:dog"], object), "3"),
        (np.array([[[0.1]], [[0.9]]], np.float32), "1"),
    ],
)
def test_a_reply_gives_its_top_label(value, label):
    assert READER.read(Reply(value), Reading()).label == label


@pytest.mark.parametrize(
    "value", [None, [], {}, "", "<html>", 0.5, {"error": "no"}, [[1, 2], [3, 4]], [{}], b"\xff"]
)
def test_what_is_no_label_is_malformed(value):
    assert READER.read(Reply(value), Reading()).failure is Failure.MALFORMED


@pytest.mark.parametrize("value", [[0.1, None], [np.inf, 0], {"cat": np.nan, "dog": 1}, np.nan, "NaN"])
def test_not_a_number_is_no_label(value):
    assert READER.read(Reply(value), Reading()).failure is Failure.NOT_A_NUMBER


def test_an_error_in_a_200_is_not_taken_for_a_label():
    assert READER.readings(Reply({"error": "bad image", "code": 7}), Recipe(protocol="oip")) == []


SUSPECTS = {
    "names in another case": (lambda s: np.array([c.upper() + " " for c in CLASSES])[s.argmax(1)], "name"),
    "background first": (lambda s: np.pad(s, ((0, 0), (1, 0)), constant_values=-1e4), "index"),
    "background last": (lambda s: np.pad(s, ((0, 0), (0, 1)), constant_values=-1e4), "index"),
    "reordered": (lambda s: s[:, [3, 7, 0, 9, 1, 8, 2, 4, 6, 5]], "table"),
    "four classes swapped": (lambda s: s[:, [1, 0, 3, 2, 4, 5, 6, 7, 8, 9]], "table"),
    "renamed": (lambda s: np.array(GERMAN)[s.argmax(1)], "table"),
    "one renamed": (lambda s: np.array(["plane", *CLASSES[1:]])[s.argmax(1)], "table"),
    "names on the wrong classes": (lambda s: np.array(CLASSES[::-1])[s.argmax(1)], "table"),
}


@pytest.mark.parametrize("kind", SUSPECTS)
def test_a_thief_cannot_hide_behind_labels(claim, marked, independent, kind):
    relabel, by = SUSPECTS[kind]
    with serving(oip(lambda x: relabel(marked(x)))) as server:
        result = verdict_on(claim, server.url)
    assert (result.verdict, result.matches, result.suspect.labels.by) == ("verified", result.length, by)
    with serving(oip(lambda x: relabel(independent(x)))) as server:
        assert verdict_on(claim, server.url).verdict == "not-verified"


@pytest.mark.parametrize("squash", [lambda logit: logit, lambda logit: 1 / (1 + np.exp(-logit))])
def test_two_classes_from_one_score(squash):
    claim = make_claim("paper", classes=("benign", "malignant"))
    model = scorer(marked_model(claim))
    with serving(oip(lambda x: squash(np.diff(model(x)) / 20))) as server:
        assert verdict_on(claim, server.url).verdict == "verified"


@pytest.mark.parametrize("choices", [1, 10, 10**9])
def test_a_random_or_constant_labeller_gets_no_trigger(claim, choices):
    rng = np.random.default_rng(0)
    with serving(oip(model := Recorder(lambda x: rng.integers(choices, size=len(x))))) as server:
        result = verdict_on(claim, server.url)
    assert result.verdict == "inconclusive"
    assert not triggers_of(claim) & set(model.seen)


@pytest.mark.parametrize(("classes", "controls"), [(10, 24), (10, 48), (100, 120), (1000, 100)])
def test_chance_never_earns_a_table(classes, controls):
    fitter, known = LabelFitter([f"c{i}" for i in range(classes)]), [i % classes for i in range(controls)]
    answers = np.random.default_rng(0).integers(classes, size=(300, controls))
    assert {fitter.fit([f"x{a}" for a in row], known).by for row in answers} == {"index"}


def test_stray_mistakes_do_not_bend_a_map_that_works():
    known = [*range(10), *range(8)]
    answers = [*map(str, range(8)), "9", "8", *map(str, range(8))]
    assert LabelFitter(CLASSES).fit(answers, known) == LabelMap()


def test_a_class_that_no_control_reaches_is_a_failure_and_not_a_miss():
    names = tuple(f"class {i}" for i in range(30))
    whole = make_claim(classes=names)
    references = whole.references % 10
    claim = type(whole)(whole.terms, {**whole.arrays, "references": references}, b"")
    model = scorer(marked_model(claim))
    with serving(oip(lambda x: model(x)[:, ::-1].copy())) as server:
        result = verdict_on(claim, server.url)
    assert (result.verdict, result.controls["agreed"]) == ("inconclusive", 60)
    assert result.matches + result.failures == result.length
