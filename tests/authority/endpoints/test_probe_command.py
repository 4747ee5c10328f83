"""`authority probe`, and the options that it shares with `verify`."""

import json

import pytest
from click.testing import CliRunner

from authority.cli import main
from authority.endpoints.recipe import Recipe
from protocol.errors import ChainmarkError
from protocol.pixels import encode
from tests.support.classifiers import CLASSES
from tests.support.endpoints import Recorder, Response, oip, serving, triggers_of, verdict_on


@pytest.fixture
def probe(claim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AUTHORITY_MODEL_TOKEN", raising=False)
    (tmp_path / "c.claim").write_bytes(claim.to_bytes())
    return lambda *arguments, **env: CliRunner().invoke(main, ["probe", *arguments], env=env)


def test_the_saved_recipe_verifies(probe, claim, marked, tmp_path):
    model = Recorder(marked)
    with serving(
        oip(lambda x: model((x[..., ::-1] * 255).round().clip(0, 255).astype("u1")), "FP32")
    ) as server:
        result = probe(server.url, "--claim", "c.claim", "--out", "recipe.json")
        assert result.exit_code == 0
        assert "float32 NHWC, 0 to 1, BGR" in result.stdout
        assert not triggers_of(claim) & set(model.seen)
        assert len({image.tobytes() for image in claim.controls} & set(model.seen)) == 24
        assert (
            verdict_on(claim, server.url, recipe=Recipe.load(tmp_path / "recipe.json")).verdict == "verified"
        )
        assert "never overwritten" in probe(server.url, "--claim", "c.claim", "--out", "recipe.json").stderr


def test_controls_from_class_folders(probe, claim, marked, tmp_path):
    for number, (image, label) in enumerate(zip(claim.controls, claim.references, strict=True)):
        (folder := tmp_path / "data" / "test" / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.PNG").write_bytes(encode(image))
        (folder / f"._{number}.png").write_bytes(b"resource fork")
    with serving(oip(marked)) as server:
        found = json.loads(probe(server.url, "--data", "data", "--json").stdout)
    assert (found["passed"], found["agreed"], found["labels"]["by"]) == (True, 24, "index")


def test_a_token_from_the_environment_or_a_file(probe, marked, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame-123\r\n")
    app = oip(marked)

    def locked(request):
        opens = (
            request.headers["Authorization"] == "Bearer sesame-123"
            or request.headers["X-Key"] == "sesame-123"
        )
        return app(request) if opens else Response(status=401)

    with serving(locked) as server:
        arguments = (server.url, "--claim", "c.claim", "--out", "recipe.json")
        refused = probe(*arguments)
        assert (refused.exit_code, "AUTHORITY_MODEL_TOKEN" in refused.stdout) == (3, True)
        assert not (tmp_path / "recipe.json").exists()
        assert probe(*arguments[:3], AUTHORITY_MODEL_TOKEN="sesame-123").exit_code == 0
        assert probe(*arguments, "--token-file", "token", "--token-header", "X-Key").exit_code == 0
    assert "sesame" not in (tmp_path / "recipe.json").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "either --claim or --data"),
        (("--data", "."), "a folder for each class"),
        (("--claim", "c.claim", "--token-file", "absent"), "Cannot read --token-file"),
        (("--claim", "c.claim", "--token-header", "X-Key"), "needs a token"),
        (("--claim", "c.claim", "--ca-file", "c.claim"), "Give a PEM file"),
        (("--claim", "c.claim", "--recipe", "absent"), "Cannot read the recipe"),
    ],
)
def test_bad_input_is_one_line(probe, arguments, message):
    with serving(lambda request: None) as server:
        result = probe(server.url, *arguments)
    assert (result.exit_code, result.stderr.count("\n"), server.requests) == (2, 1, [])
    assert message in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_as_an_editor_saves_it(tmp_path, encoding):
    (tmp_path / "r").write_text('{\r\n"protocol": "http", "body": "raw"\r\n}', encoding)
    assert Recipe.load(tmp_path / "r") == Recipe(protocol="http", body="raw")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": "chainmark/recipe/v2"}, "format"),
        ({"labels": {"by": "table"}}, "labels"),
        ({"path": "http://elsewhere/"}, "path"),
        ({"reading": {"select": "a[["}}, "JMESPath"),
        ({"dtype": "uint8", "scale": {"divide": 255}}, "only a float"),
        ({"dtype": "float32", "scale": {"std": [0]}}, "std"),
        ({"protocol": "http", "body": "json", "template": {"image": "image"}}, "template must hold"),
        ({"protocol": "http"}, "body must be"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(tmp_path, fields, message):
    (tmp_path / "r").write_text(json.dumps({"protocol": "oip"} | fields))
    with pytest.raises(ChainmarkError, match=message):
        Recipe.load(tmp_path / "r")
