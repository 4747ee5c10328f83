"""Files of version 1, which every later version must read alike. Never make them again."""

from pathlib import Path

from owner_kit import load_marker
from owner_kit.checking import run_onnx
from owner_kit.image_to_image.examples import answer
from owner_kit.image_to_image.quality import psnr
from protocol.evidence import Evidence
from protocol.verdict import Standing

FOLDER = Path(__file__).parents[2] / "fixtures" / "images-v1"


def test_frozen_evidence_gives_the_same_assessment():
    evidence = Evidence.from_bytes((FOLDER / "both.evidence").read_bytes())
    assert (
        evidence.reassess(Standing(draws=1), run_onnx).canonical()
        == (FOLDER / "assessment.json").read_bytes()
    )


def test_a_frozen_marker_gives_the_same_pictures():
    evidence = Evidence.from_bytes((FOLDER / "both.evidence").read_bytes())
    frozen = [given.image for given in evidence.transcript.controls]
    assert psnr(answer(load_marker(FOLDER), evidence.claim.controls), frozen) > 60
