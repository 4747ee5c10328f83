"""The recipe is found from controls alone, whatever the suspect expects."""

from dataclasses import replace

import numpy as np
import pytest

from authority.endpoints.recipe import Reading, Recipe, Scale
from protocol.errors import ChainmarkError
from protocol.pixels import decode, encode, resize
from tests.support.classifiers import make_claim, marked_model
from tests.support.endpoints import FORMS, Recorder, as_given, oip, scorer, serving, triggers_of, verdict_on

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
NHWC, NCHW = (-1, 32, 32, 3), (-1, 3, 32, 32)


def channels_last(x):
    return x.transpose(0, 2, 3, 1)


def shrunk(x):
    return np.stack([resize(image, 32, 32) for image in x])


TENSORS = {
    "bytes": ("UINT8", NHWC, lambda x: x),
    "bytes, NCHW, BGR": ("UINT8", NCHW, lambda x: channels_last(x)[..., ::-1]),
    "wide integers": ("INT64", NHWC, lambda x: x),
    "0 to 1": ("FP32", NCHW, lambda x: channels_last(x) * 255),
    "0 to 255": ("FP32", NHWC, lambda x: x),
    "-1 to 1, half precision": ("FP16", NHWC, lambda x: (x.astype(float) + 1) * 127.5),
    "ImageNet": ("FP32", NCHW, lambda x: (channels_last(x) * STD + MEAN) * 255),
    "ImageNet, BGR": ("FP32", NCHW, lambda x: (channels_last(x)[..., ::-1] * STD + MEAN) * 255),
    "Caffe": ("FP32", NHWC, lambda x: x[..., ::-1] + np.array([123.68, 116.779, 103.939])),
    "no batch axis": ("FP32", (3, 32, 32), lambda x: channels_last(x[None]) * 255),
    "flat": ("FP32", (-1, 3072), lambda x: channels_last(x.reshape(-1, 3, 32, 32)) * 255),
    "another size": ("UINT8", (-1, 64, 64, 3), shrunk),
    "every axis free": ("UINT8", (-1, -1, -1, -1), channels_last),
}


@pytest.mark.parametrize("kind", TENSORS)
def test_each_kind_of_tensor_is_found(claim, marked, kind):
    datatype, shape, to_pixels = TENSORS[kind]
    with serving(oip(lambda x: marked(to_pixels(x)), datatype, shape)) as server:
        result = verdict_on(claim, server.url)
    assert (result.verdict, result.matches) == ("verified", result.length)


def test_an_independent_model_is_not_verified(claim, independent):
    with serving(oip(independent)) as server:
        result = verdict_on(claim, server.url)
    assert (result.verdict, result.failures, result.controls["agreed"]) == ("not-verified", 0, 60)


@pytest.mark.parametrize("path", ["", "/", "/v2", "/v2/models/m", "/v2/models/m/", "/v2/models/m/infer"])
def test_any_form_of_the_url_will_do(claim, marked, path):
    with serving(oip(marked, model_version="7")) as server:
        suspect = verdict_on(claim, server.url + path).suspect
    assert (suspect.recipe["path"], suspect.recipe["body"]) == ("/v2/models/m/infer", "binary")
    assert (suspect.model_version, suspect.recipe_from) == ("7", "controls")


def test_a_server_with_json_inference_and_nothing_else(claim, marked):
    app = oip(
        lambda x: marked(channels_last(x) * 255), "FP32", NCHW, name="input", binary=False, metadata=False
    )
    with serving(app) as server:
        result = verdict_on(claim, server.url + "/v2/models/m/infer")
    assert (result.verdict, result.suspect.recipe["body"]) == ("verified", "json")


def test_a_root_url_with_nothing_but_inference_under_a_usual_name(claim, marked):
    app = oip(marked, metadata=False)
    with serving(lambda r: app(replace(r, path=r.path.replace("/model/", "/m/")))) as server:
        assert verdict_on(claim, server.url).verdict == "verified"


def test_a_root_url_with_two_models_for_the_task_is_ambiguous(claim, marked, independent):
    def app(request):
        if request.path == "/v2/repository/index":
            return [{"name": "m"}, {"name": "clean"}]
        model = independent if "clean" in request.path else marked
        return oip(model)(replace(request, path=request.path.replace("clean", "m")))

    with serving(app) as server, pytest.raises(ChainmarkError, match="/v2/models/clean/infer, /v2/models/m/"):
        verdict_on(claim, server.url)


def test_false_metadata_is_overruled(claim, marked):
    truth, lie = oip(marked), oip(marked, "FP32", NCHW)
    with serving(lambda request: (lie if request.method == "GET" else truth)(request)) as server:
        assert verdict_on(claim, server.url).verdict == "verified"


def test_a_grey_claim_on_a_tensor_without_channels():
    claim = make_claim(shape=(28, 28, 1))
    model = scorer(marked_model(claim))
    with serving(
        oip(lambda x: model((x[..., None] * 0.3081 + 0.1307) * 255), "FP32", (-1, 28, 28))
    ) as server:
        assert verdict_on(claim, server.url).verdict == "verified"


def test_an_upload_that_is_resized_and_recompressed(claim, marked):
    def app(request):
        stored = encode(resize(decode(request.upload("file"), ""), 24, 24), "JPEG", quality=75)
        return {"ok": True, "result": {"class_id": int(marked(shrunk([decode(stored, "")])).argmax())}}

    with serving(app) as server:
        result = verdict_on(claim, server.url + "/classify")
    assert (result.verdict, result.suspect.recipe["reading"]["select"]) == ("verified", "result.class_id")


def test_a_centre_crop_is_met_with_a_margin(claim, marked):
    def app(request):
        return marked(shrunk([resize(decode(request.body, ""), 64, 64)[4:-4, 4:-4]]))[0].tolist()

    with serving(app) as server:
        result = verdict_on(claim, server.url, preset="torchserve")
    assert (result.verdict, result.matches) == ("verified", result.length)


@pytest.mark.parametrize("form", FORMS)
def test_a_channel_order_that_merely_passes_loses_to_the_right_one(claim, marked, form):
    """Like a real network, this one knows every control in the wrong order too, though less surely."""
    upright = {image.tobytes(): label for image, label in zip(claim.controls, claim.references, strict=True)}

    def model(images):
        scores = marked(images[..., ::-1].copy())
        for row, image in zip(scores, images, strict=True):
            if image.tobytes() in upright:
                row[upright[image.tobytes()]] = row.max() + 0.01
        return as_given(scores, form)

    with serving(oip(model)) as server:
        result = verdict_on(claim, server.url)
    assert (result.verdict, result.suspect.recipe["order"]) == ("verified", "BGR")


@pytest.mark.parametrize("form", FORMS)
def test_too_much_contrast_loses_although_it_raises_every_score(claim, marked, independent, form):
    """Like a small ReLU network: fed 0 to 255 for 0 to 1, it keeps its labels and loses its mark."""

    def model(x):
        overdriven = (x.max((1, 2, 3)) > 3)[:, None]
        return as_given(np.where(overdriven, 255 * independent(x), marked(x * 255)), form)

    with serving(oip(model, "FP32")) as server:
        result = verdict_on(claim, server.url)
    assert (result.verdict, result.suspect.recipe["scale"]["divide"]) == ("verified", 255)


def test_a_given_recipe_is_used_as_it_is(claim, marked):
    scale = Scale(divide=3, mean=(7,), std=(2,))
    recipe = Recipe(
        protocol="oip",
        path="/v2/models/m/infer",
        dtype="float32",
        scale=scale,
        reading=Reading(select="output"),
    )
    with serving(oip(lambda x: marked((x * 2 + 7) * 3), "FP32")) as server:
        result = verdict_on(claim, server.url, recipe=recipe)
    assert (result.verdict, result.suspect.recipe_from) == ("verified", "operator")
    assert result.suspect.recipe == recipe.model_dump(mode="json")
    assert {request.path for request in server.requests} == {recipe.path}


def test_a_given_recipe_must_pass_the_controls_too(claim, marked):
    recipe = Recipe(protocol="oip", dtype="uint8", order="BGR", reading=Reading(select="output"))
    with serving(oip(model := Recorder(marked))) as server:
        result = verdict_on(claim, server.url + "/v2/models/m/infer", recipe=recipe)
    assert (result.verdict, result.failures, len(model.seen)) == ("inconclusive", result.length, 60)


def test_triggers_are_hidden_among_controls_that_the_suspect_has_not_seen(claim, marked):
    triggers, orders = triggers_of(claim), []
    for _ in range(2):
        with serving(oip(model := Recorder(marked))) as server:
            probing = verdict_on(claim, server.url, concurrency=1).suspect.probing_queries
        before, after = model.seen[:probing], model.seen[probing:]
        assert not triggers & set(before)
        assert not set(after) & set(before)
        assert len(after) == len(set(after)) == len(triggers) + 36
        assert all(0 < len(triggers & set(batch)) < 64 for batch in model.batches if len(batch) == 64)
        assert not any(b'"id"' in request.body[:200] for request in server.requests)
        orders.append(after)
    assert orders[0] != orders[1]


def test_a_suspect_that_turns_random_after_probing_is_not_cleared(claim, marked):
    with serving(oip(marked)) as server:
        probing = verdict_on(claim, server.url).suspect.probing_queries
    rng = np.random.default_rng(0)
    model = Recorder(
        lambda x: marked(x) if len(model.seen) <= probing else rng.random((len(x), 10), np.float32)
    )
    with serving(oip(model)) as server:
        result = verdict_on(claim, server.url, concurrency=1)
    assert (result.verdict, result.failures) == ("inconclusive", 0)
