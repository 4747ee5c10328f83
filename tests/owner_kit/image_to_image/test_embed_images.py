import json
import stat

import pytest
from safetensors.torch import load_file
from skimage.metrics import structural_similarity
from torch import nn

from owner_kit import embed, load_marker
from owner_kit.image_to_image import embedding
from owner_kit.image_to_image.examples import answer
from owner_kit.image_to_image.quality import psnr, ssim
from owner_kit.onnx_model import OnnxModel
from owner_kit.output import read_claim
from owner_kit.request import Options
from owner_kit.stress import stress
from protocol.errors import ChainmarkError
from protocol.pixels import decode, encode
from tests.support.authority import cli, service_for_owners
from tests.support.images import Smoother, enlarger, pictures, write_pictures
from tests.support.owner import assert_refused, owner_kit
from tests.support.servers import serving_model

pytestmark = pytest.mark.xdist_group("embed-images")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("data") / "pictures", 20)


@pytest.fixture(scope="module")
def marked(data, tmp_path_factory):
    return embed(Smoother(), data, tmp_path_factory.mktemp("marked") / "out", steps=20)


def test_spread_is_the_default_and_meets_its_psnr(marked):
    assert (marked.check.verdict, marked.check.scheme) == ("verified", "spread")
    assert 39.5 < marked.figures["psnr"] < 41.3
    assert any("serving only" in note for note in marked.notes)
    assert sorted(path.name for path in marked.out.iterdir()) == [
        "mark.safetensors",
        "model.json",
        "model.onnx",
    ]
    sheet = marked.out.with_suffix(".sheet.png")
    assert stat.S_IMODE(sheet.stat().st_mode) == 0o600
    assert decode(sheet.read_bytes(), "sheet").shape[1] == 3 * 56


def test_the_export_and_the_module_agree_at_another_size(marked):
    images = pictures(3, 70, seed=9)[:, :, :61]
    module = answer(nn.Sequential(Smoother(), load_marker(marked.out)), images)
    exported = OnnxModel(marked.out / "model.onnx").run(images)
    assert psnr(exported, module) > 60
    assert psnr(exported, answer(Smoother(), images)) < 44


def test_the_authority_verifies_it_and_an_auditor_agrees(marked, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTHORITY_HOME", str(tmp_path / "authority"))
    report = tmp_path / "report.json"
    cli("init")
    done = cli(
        "verify", "--model", marked.out / "model.onnx", "--claim", marked.claim, "--out", report, "--json"
    )
    assert (done.exit_code, json.loads(done.stdout)["scheme"]) == (0, "spread"), done.output
    audit = ["audit", report, "--trust", tmp_path / "authority" / "trust.json"]
    assert cli(*audit).exit_code == 0
    assert cli(*audit, "--evidence", report.with_suffix(".evidence")).exit_code == 0


def test_mark_keeps_the_layout_and_overwrites_nothing(marked, tmp_path):
    source, to = write_pictures(tmp_path / "in" / "nested", 2).parent, tmp_path / "to"
    (source / "grey.jpg").write_bytes(encode(pictures(1, channels=1)[0], "JPEG"))
    (source / "notes.txt").write_text("not a picture")
    done = owner_kit("mark", marked.out, source, "--to", to, "--json")
    assert json.loads(done.stdout)["marked"] == 3
    written = decode((to / "nested" / "1.png").read_bytes(), "marked")
    assert (written == answer(load_marker(marked.out), pictures(2)[1:])[0]).all()
    (to / "grey.png").write_bytes(b"mine")
    assert (
        json.loads(owner_kit("mark", marked.out, source, "--to", to, "--json").stdout)["already_there"] == 3
    )
    assert (to / "grey.png").read_bytes() == b"mine"
    assert_refused(owner_kit("mark", marked.out, source, "--to", source / "inside"), "marked twice")
    assert_refused(owner_kit("mark", tmp_path, source, "--to", to), "mark.safetensors is missing")
    (source / "grey.png").write_bytes(b"")
    assert_refused(owner_kit("mark", marked.out, source, "--to", to), "would both become")


def test_stress_reports_the_thiefs_psnr_beside_the_verdict(marked, data):
    untouched, halved = stress(marked.out, data, only=["resold-half-size"]).rows
    assert (untouched.verdict, untouched.measure) == ("verified", "psnr")
    assert halved.quality < 45 < untouched.quality
    assert halved.log10_bound > untouched.log10_bound


class _Loud(nn.Module):
    def forward(self, images):
        return 255 * images


class _Blank(nn.Module):
    def forward(self, images):
        return 0 * images


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (Smoother(), {"schemes": ["chain"]}, "for classifiers"),
        (Smoother(), {"schemes": ["structure"]}, "Give --authority"),
        (Smoother(), {"psnr": 90}, "psnr"),
        (_Loud(), {}, r"pictures in \[0, 1\]"),
        (_Blank(), {}, "varied outputs"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(data, tmp_path, model, settings, message):
    with pytest.raises(ChainmarkError, match=message):
        embed(model, data, tmp_path / "out", **settings)
    assert not list(tmp_path.iterdir())


def test_psnr_sets_the_total_of_both_marks():
    each = embedding.strengths(Options(schemes=("spread", "structure"), psnr=37))
    assert sum(10 ** (-value / 10) for value in each.values()) == pytest.approx(10**-3.7)


def test_ssim_agrees_with_scikit_image():
    a, b = pictures(1), answer(Smoother(), pictures(1))
    theirs = structural_similarity(
        a[0], b[0], channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(a, b) == pytest.approx(theirs, abs=1e-4)


@pytest.mark.slow
def test_a_mark_that_fails_its_self_check_fails_the_embed(data, tmp_path):
    with pytest.raises(ChainmarkError, match="fails its self-check"):
        embed(Smoother(), data, tmp_path / "out", into_weights=True, steps=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_grey_super_resolution(tmp_path):
    done = embed(
        enlarger(), write_pictures(tmp_path / "grey", 20, channels=1, side=32), tmp_path / "out", steps=20
    )
    assert done.check.verdict == "verified"
    assert read_claim(done.claim).references.shape[1:] == (64, 64, 1)


@pytest.mark.slow
def test_into_weights_ships_weights_that_bear_the_mark(data, tmp_path, authority_url):
    done = embed(Smoother(), data, tmp_path / "out", into_weights=True, steps=800, authority=authority_url)
    assert done.check.verdict == "verified"
    assert not (done.out / "mark.safetensors").exists()
    shipped = Smoother()
    shipped.load_state_dict(load_file(done.out / "model.safetensors"))
    images = pictures(2, seed=3)
    assert psnr(answer(shipped, images), OnnxModel(done.out / "model.onnx").run(images)) > 60
    rows = stress(done.out, data, model=Smoother(), only=["weights-*"]).rows
    assert [row.attack for row in rows] == ["none", "weights-pruned-30"]


@pytest.mark.slow
@pytest.mark.parametrize("structure", ["sobel", "tests.support.images:segmenter"])
def test_both_marks_in_one_claim_through_serve_verify_and_audit(data, tmp_path, authority_url, structure):
    schemes = ["--scheme", "spread", "--scheme", "structure", "--structure", structure]
    settings = ["--steps", 300, "--psnr", 28, "--authority", authority_url, "--out", tmp_path / "out"]
    done = owner_kit("embed", "--model", "tests.support.images:Smoother", "--data", data, *schemes, *settings)
    assert done.exit_code == 0, done.output
    report, home = tmp_path / "report.json", tmp_path / "authority"
    with serving_model(tmp_path / "out") as url:
        done = cli(
            "verify",
            "--home",
            home,
            "--model",
            url,
            "--claim",
            tmp_path / "out.claim",
            "--out",
            report,
            "--json",
        )
    verdicts = {finding["scheme"]: finding["verdict"] for finding in json.loads(done.stdout)["findings"]}
    assert verdicts == {"spread": "verified", "structure": "indicated"}
    evidence = report.with_suffix(".evidence")
    assert cli("audit", report, "--trust", home / "trust.json", "--evidence", evidence).exit_code == 0
    images = pictures(2, seed=3)
    module = answer(nn.Sequential(Smoother(), load_marker(tmp_path / "out")), images)
    assert psnr(module, OnnxModel(tmp_path / "out" / "model.onnx").run(images)) > 50


@pytest.mark.slow
def test_grey_pictures_carry_the_structure_mark(tmp_path, authority_url):
    data = write_pictures(tmp_path / "grey", 20, channels=1)
    settings = {"schemes": ["structure"], "structure": "canny", "steps": 200, "psnr": 34}
    done = embed(nn.Identity(), data, tmp_path / "out", authority=authority_url, **settings)
    assert (done.check.verdict, done.check.finding.statistic["bits"]) == ("indicated", 11)
    images = pictures(2, channels=1, seed=3)
    assert psnr(answer(load_marker(done.out), images), OnnxModel(done.out / "model.onnx").run(images)) > 50


@pytest.fixture
def authority_url(tmp_path):
    with service_for_owners(tmp_path / "authority") as url:
        yield url
