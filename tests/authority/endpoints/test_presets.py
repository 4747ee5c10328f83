"""Servers that are not at hand, imitated from their own documentation, and hand-made interfaces."""

import base64

import numpy as np
import pytest

from authority.commands._target import PRESETS
from authority.endpoints import discovery
from authority.endpoints.recipe import Reading, Recipe
from authority.examination import Target, examine
from protocol.pixels import decode, encode
from tests.support.classifiers import CLASSES
from tests.support.endpoints import Response, image_claim, oip, serving, verdict_on


def top_five(model, data):
    scores = model(decode(data, "")[None])[0].astype(float)
    weights = np.exp(scores - scores.max())
    return {CLASSES[i].title(): weights[i] / weights.sum() for i in np.argsort(-scores)[:5]}


def tf_serving(model, dtype, sizes):
    def app(request):
        if request.path == "/v1/models/m/metadata":
            shape = {"dim": [{"size": str(size), "name": ""} for size in sizes], "unknown_rank": False}
            signature = {"inputs": {"x": {"dtype": dtype, "tensor_shape": shape}}}
            return {"metadata": {"signature_def": {"signature_def": {"serving_default": signature}}}}
        if request.path != "/v1/models/m:predict":
            return None
        rows = request.json()["instances"]
        if dtype == "DT_STRING":
            scores = model(
                np.stack([decode(base64.b64decode(row["b64"], validate=True), "") for row in rows])
            )
            return {
                "predictions": [{"classes": int(s.argmax()), "probabilities": s.tolist()} for s in scores]
            }
        return {"predictions": model((np.array(rows) + 1) * 127.5).tolist()}

    return app


def torchserve(model):
    return lambda request: top_five(model, request.body) if request.path == "/predictions/m" else None


def hugging_face(model, raw):
    def app(request):
        data = request.body if raw else base64.b64decode(request.json()["inputs"])
        return [{"label": label, "score": score} for label, score in top_five(model, data).items()]

    return lambda request: app(request) if request.path == "/" else None


def fastapi(model):
    def app(request):
        if request.path == "/openapi.json":
            content = {"multipart/form-data": {"schema": {"$ref": "#/components/schemas/Body"}}}
            paths = {
                path: {"post": {"requestBody": {"content": content}}} for path in ("/avatar", "/classify")
            }
            return {"paths": paths, "components": {"schemas": {"Body": {"properties": {"snapshot": {}}}}}}
        if request.path == "/classify":
            return Response(next(iter(top_five(model, request.upload("snapshot")))).encode())
        return None

    return app


SERVERS = {
    "TF Serving, floats": (lambda m: tf_serving(m, "DT_FLOAT", (-1, 32, 32, 3)), "/v1/models/m"),
    "TF Serving, encoded": (lambda m: tf_serving(m, "DT_STRING", (-1,)), "/v1/models/m:predict"),
    "TorchServe": (torchserve, "/predictions/m"),
    "Hugging Face, bytes": (lambda m: hugging_face(m, True), ""),
    "Hugging Face, base64": (lambda m: hugging_face(m, False), ""),
    "FastAPI": (fastapi, ""),
}


@pytest.mark.parametrize("kind", SERVERS)
def test_each_server_is_recognised_from_its_url(claim, marked, independent, kind):
    make, path = SERVERS[kind]
    for model, verdict in ((marked, "verified"), (independent, "not-verified")):
        with serving(make(model)) as server:
            result = verdict_on(claim, server.url + path)
        assert (result.verdict, result.failures) == (verdict, 0)
        assert "/avatar" not in {request.path for request in server.requests}


def test_a_preset_sends_nothing_but_its_own_requests(claim, marked):
    with serving(hugging_face(marked, True)) as server:
        assert verdict_on(claim, server.url, preset="hugging-face").verdict == "verified"
    assert {(request.method, request.path) for request in server.requests} == {("POST", "/")}


def test_the_command_line_offers_every_preset():
    assert set(PRESETS) == set(discovery.PRESETS)


def test_a_hand_written_template_and_expression(claim, marked):
    def app(request):
        data = base64.b64decode(request.json()["job"]["uri"].removeprefix("data:image/png;base64,"))
        return {"tags": [{"t": label, "w": score} for label, score in top_five(marked, data).items()][::-1]}

    template = {"job": {"uri": "data:image/png;base64,$image", "fast": True}}
    recipe = Recipe(
        protocol="http", body="json", template=template, reading=Reading(select="max_by(tags, &w).t")
    )
    with serving(app) as server:
        assert verdict_on(claim, server.url, recipe=recipe).verdict == "verified"


def enlarge(images):
    """Not symmetric in its channels, and not linear, so that only one recipe fits."""
    return (
        np.rint(255 * (np.clip(images, 0, 255) / 255) ** [0.7, 1, 1.3])
        .astype(np.uint8)
        .repeat(2, 1)
        .repeat(2, 2)
    )


def png_of(data):
    return encode(enlarge(decode(data, "")[None])[0])


def floats_nchw_bgr(x):
    pixels = np.rint((x.transpose(0, 2, 3, 1)[..., ::-1] + 1) * 127.5)
    return (enlarge(pixels)[..., ::-1].transpose(0, 3, 1, 2) / 127.5 - 1).astype(np.float32)


def tf_images(request):
    files = [png_of(base64.b64decode(row["b64"])) for row in request.json()["instances"]]
    return {"predictions": [{"image_bytes": {"b64": base64.b64encode(file).decode()}} for file in files]}


IMAGE_SERVERS = {
    "OIP, bytes": (oip(enlarge, shape=(-1, -1, -1, 3)), ""),
    "OIP, floats in JSON": (oip(floats_nchw_bgr, "FP32", (-1, 3, -1, -1), binary=False), ""),
    "Hugging Face": (lambda r: png_of(r.body) if r.headers["Accept"] == "image/png" else {}, ""),
    "TF Serving": (tf_images, "/v1/models/m:predict"),
    "MLflow": (
        lambda r: {"predictions": (enlarge(np.array(r.json()["inputs"])) / 255).tolist()},
        "/invocations",
    ),
}


@pytest.mark.parametrize("kind", IMAGE_SERVERS)
def test_image_outputs_arrive_exact(kind):
    (app, path), (claim, marks) = IMAGE_SERVERS[kind], image_claim(enlarge)
    with serving(app) as server:
        found = examine(claim, marks, Target(server.url + path))
    assert np.array_equal([a.image for a in found.transcript.marks["x"]], enlarge(marks["x"].queries))
    assert np.array_equal([a.image for a in found.transcript.controls], claim.references)
    assert not found.suspect.lossy_output


@pytest.mark.parametrize("channel", [0, 2])
def test_a_recipe_gains_nothing_by_losing_the_mark(channel):
    """The task ignores scale and channel order, so a wrong recipe comes closer to the unmarked reference."""
    claim, marks = image_claim(lambda images: images)

    def marked(x):
        return x + np.sqrt(np.abs(x)) * (np.arange(3) == channel).astype(np.float32) / 60

    with serving(oip(marked, "FP32", (-1, -1, -1, 3))) as server:
        recipe = examine(claim, marks, Target(server.url)).suspect.recipe
    assert (recipe["order"], recipe["reading"]["order"], recipe["scale"]["divide"]) == ("RGB", "RGB", 255)


def test_a_query_that_two_marks_share_is_sent_once():
    claim, marks = image_claim(enlarge)
    with serving(lambda request: png_of(request.body)) as server:
        found = examine(claim, marks | {"y": marks["x"]}, Target(server.url, preset="torchserve"))
    assert found.transcript.marks["x"] == found.transcript.marks["y"]
    assert len({request.body for request in server.requests}) == len(server.requests)
