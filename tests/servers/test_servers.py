"""Verification against real servers, given a URL and nothing else."""

import numpy as np
import pytest

from authority.examination import Target, examine
from protocol.errors import ChainmarkError
from tests.servers.install import is_installed
from tests.servers.running import running
from tests.support.classifiers import independent_model, make_claim, marked_model
from tests.support.endpoints import image_claim, verdict_on

pytestmark = pytest.mark.servers

CLAIM = make_claim(secret=bytes(32))
NORMALISED = {"dtype": "float32", "layout": "NCHW"}


@pytest.fixture
def start(tmp_path):
    (tmp_path / "marked.onnx").write_bytes(marked_model(CLAIM))
    (tmp_path / "independent.onnx").write_bytes(independent_model(CLAIM))

    def start(name, **settings):
        if not is_installed(name):
            pytest.skip(f"needs `python -m tests.servers.install {name}`")
        return running(name, tmp_path, tmp_path, **settings)

    return start


def check(url, verdict, **recipe):
    result = verdict_on(CLAIM, url)
    assert (result.verdict, result.cause, result.failures) == (verdict, None, 0)
    assert result.controls["agreed"] == len(CLAIM.controls)
    assert result.suspect.recipe.items() >= recipe.items()


def check_both(url, **recipe):
    check(url.format("marked"), "verified", **recipe)
    check(url.format("independent"), "not-verified", **recipe)


def check_ambiguous(root):
    with pytest.raises(ChainmarkError, match=r"Name one in the URL: .*independent.*marked"):
        verdict_on(CLAIM, root)


def check_images(url, lossy=False):
    def enlarge(images):
        return images.repeat(2, 1).repeat(2, 2)

    claim, marks = image_claim(enlarge, (32, 32, 3))
    found = examine(claim, marks, Target(url))
    returned = np.stack([answer.image for answer in found.transcript.marks["x"]])
    error = np.abs(returned.astype(int) - enlarge(marks["x"].queries)).mean()
    assert 0 < error < 8 if lossy else error == 0
    assert found.suspect.lossy_output is lossy


def test_triton(start):
    with start("triton") as url:
        check_both(url + "/v2/models/{}", protocol="oip", body="binary", **NORMALISED)
        # This Triton keeps its list of models locked, so a root URL leads to the usual name alone.
        check(url, "verified", path="/v2/models/marked/infer")
        check_images(url + "/v2/models/enlarge/infer")


def test_mlserver(start):
    with start("mlserver") as url:
        check_both(url + "/v2/models/{}/infer", protocol="oip", body="json", order="BGR")
        check_images(url + "/v2/models/enlarge")


def test_gradio(start):
    with start("gradio") as url:
        check_both(url + "/gradio_api/call/{}", protocol="gradio")
        check_ambiguous(url)
        check_images(url + "/gradio_api/call/enlarge", lossy=True)


def test_bentoml(start):
    with start("bentoml") as url:
        check_both(url + "/{}", body="multipart", field="photograph")
        check(url + "/tensor", "verified", **NORMALISED)
        check_images(url + "/enlarge")


def test_kserve(start):
    with start("kserve") as url:
        check_both(url + "/v1/models/{}:predict", protocol="http", **NORMALISED)
        check_both(url + "/v2/models/{}", protocol="oip", **NORMALISED)


@pytest.mark.parametrize(("model", "verdict"), [("marked", "verified"), ("independent", "not-verified")])
def test_mlflow(start, model, verdict):
    with start("mlflow", model=model) as url:
        check(url + "/invocations", verdict, **NORMALISED)
        check(url, verdict, path="/invocations")
