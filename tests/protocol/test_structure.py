import numpy as np
import pytest
from onnx import helper, numpy_helper

from owner_kit.checking import run_onnx
from protocol.answers import Answer, Failure
from protocol.errors import ChainmarkError, CheckError
from protocol.maths.colour_code import NO_WORD, ColourCode, recover
from protocol.schemes.base import Instruments
from protocol.schemes.structure import Structure
from protocol.verdict import Standing, Verdict
from tests.support.images import onnx_exnet, structure_claim

CHALLENGED = Standing(draws=1)
INSTRUMENTS = Instruments({}.get, run_onnx)
WHITE = np.array([255] * 3)


@pytest.fixture(scope="module")
def mark():
    return Structure(structure_claim())


def finding(mark, colours, standing=CHALLENGED):
    """Answers in these colours on the structure and black elsewhere; None for a failure."""
    answers = [
        Answer(failure=Failure.TIMEOUT)
        if colour is None
        else Answer(image=(mask[..., None] * colour).astype(np.uint8))
        for colour, mask in zip(colours, mark.masks, strict=True)
    ]
    return mark.judge(mark.detect(answers, INSTRUMENTS), standing)


@pytest.mark.parametrize(("step", "bits"), [(10, 14), (20, 11), (30, 9)])
def test_the_code_has_the_papers_sizes_and_tolerance(step, bits):
    code = ColourCode(step)
    palette = code.palette().astype(np.int64)
    assert code.bits == bits
    for error in (-step // 2, 0, step // 2 - 1):
        assert (code.decode(palette + error) == np.arange(2**bits)).all()
    assert (code.decode(palette + [0, step, 0]) != np.arange(2**bits)).mean() > 0.85  # noqa: RUF005
    assert code.decode(WHITE[None]) == NO_WORD


def test_recovery_ignores_a_minority_of_missed_structure():
    picture, mask = np.full((4, 5, 3), 255, np.uint8), np.zeros((4, 5), bool)
    mask[0], picture[0, :3] = True, (20, 40, 60)
    assert recover(picture, mask).tolist() == [20, 40, 60]


def test_the_right_colour_is_indicated_and_never_verified(mark):
    colour = mark.code.palette()[mark.word]
    found = finding(mark, [colour] * 12 + [WHITE] * 8)
    assert (found.verdict, found.log10_bound) == (Verdict.INDICATED, -3.311)
    assert found.statistic == {"step": 20, "bits": 11, "pooled_colour": "right", "successes": 12, "blank": 8}
    assert finding(mark, [colour] * 20, Standing()).verdict is Verdict.NOT_VERIFIED
    Structure.check_finding(found)
    with pytest.raises(CheckError):
        Structure.check_finding(found.model_copy(update={"log10_bound": -9.0}))


def test_probes_are_pooled_and_do_not_each_get_a_chance(mark):
    palette = mark.code.palette()
    assert finding(mark, [palette[mark.word]] * 9 + [palette[mark.word ^ 1]] * 11).log10_bound == 0
    assert finding(mark, [WHITE] * 20).verdict is Verdict.NOT_VERIFIED
    # No probe is right, but each bit is right in most.
    assert finding(mark, [palette[mark.word ^ 1 << n % 11] for n in range(20)]).verdict is Verdict.INDICATED


def test_failed_probes_vote_against(mark):
    colour = mark.code.palette()[mark.word]
    assert finding(mark, [colour] * 11 + [None] * 9).verdict is Verdict.INDICATED
    assert finding(mark, [colour] * 10 + [None] * 10).verdict is Verdict.INCONCLUSIVE
    # A liar whose EXNet shows each probe another colour cannot pick the right one by dropping the rest.
    assert finding(mark, [colour] + [None] * 19).log10_bound == 0


def test_an_exnet_of_one_fixed_colour_is_indicated_for_one_codeword_alone():
    nodes = [
        helper.make_node("Shape", ["image"], ["shape"]),
        helper.make_node("Expand", ["colour", "shape"], ["output"]),
    ]
    fixed = onnx_exnet(
        nodes, constants=[numpy_helper.from_array(np.array([40, 100, 200], np.uint8), "colour")]
    )
    liar = Structure(structure_claim(exnet=fixed))
    readings = liar.detect([Answer(image=probe) for probe in liar.queries], INSTRUMENTS)
    verdicts = []
    for liar.word in range(2048):
        verdicts.append(liar.judge(readings, CHALLENGED).verdict)
    assert verdicts.count(Verdict.INDICATED) == 1
    words = [liar.code.keyed_word(index.to_bytes(4, "big")) for index in range(2048 * 20)]
    assert 0 < np.bincount(words, minlength=2048).min() <= np.bincount(words).max() < 45


def _with(node):
    return onnx_exnet([node, helper.make_node("Identity", ["image"], ["output"])])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"exnet": onnx_exnet(batch="any")}, "one picture at a time"),
        ({"exnet": onnx_exnet(batch=20)}, "one picture at a time"),
        ({"exnet": _with(helper.make_node("RandomUniform", [], ["r"], shape=[1], seed=1.0))}, "non-random"),
        ({"exnet": _with(helper.make_node("Gelu", ["image"], ["g"], domain="com.microsoft"))}, "standard"),
        (
            {"exnet": _with(helper.make_node("Loop", [], ["l"], body=helper.make_graph([], "g", [], [])))},
            "flat",
        ),
        ({"exnet": np.full(100, 255, np.uint8)}, "not an ONNX model"),
        ({"masks": np.zeros((20, 48, 48), np.uint8)}, "no structure"),
        ({"masks": np.ones((20, 48, 47), np.uint8)}, "wrong shape"),
    ],
)
def test_unsound_claims_are_refused(changes, message):
    with pytest.raises(ChainmarkError, match=message):
        Structure(structure_claim(**changes))


def test_an_exnet_that_gives_no_picture_is_refused():
    odd = Structure(
        structure_claim(
            exnet=onnx_exnet([helper.make_node("Transpose", ["image"], ["output"], perm=[0, 3, 1, 2])])
        )
    )
    with pytest.raises(ChainmarkError, match="RGB picture"):
        finding(odd, [WHITE] * 20)
