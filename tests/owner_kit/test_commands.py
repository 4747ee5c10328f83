import hashlib
import json
import stat
import subprocess
import sys

import httpx
import numpy as np
import pytest

from owner_kit.keys import owner_key
from protocol.errors import ChainmarkError
from protocol.pixels import encode
from tests.support.classifiers import make_claim, marked_model, run_onnx
from tests.support.owner import assert_refused, owner_kit
from tests.support.servers import serving_model

CLAIM = make_claim(shape=(8, 8, 3))
MODEL = marked_model(CLAIM)
IMAGES = CLAIM.controls[:2]
TENSOR = {"name": "image", "datatype": "UINT8", "shape": IMAGES.shape}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    out = tmp_path_factory.mktemp("served")
    (out / "model.onnx").write_bytes(MODEL)
    with serving_model(out) as served:
        yield served


def test_serve_answers_json_and_binary_alike(url):
    expected = run_onnx(MODEL, IMAGES).ravel()
    assert httpx.get(url, timeout=60).json()["inputs"] == [TENSOR | {"shape": [-1, 8, 8, 3]}]
    answer = httpx.post(
        f"{url}/infer", json={"id": "q", "inputs": [TENSOR | {"data": IMAGES.tolist()}]}
    ).json()
    assert answer["id"] == "q"
    assert np.allclose(answer["outputs"][0]["data"], expected)
    header = json.dumps({"inputs": [TENSOR], "parameters": {"binary_data_output": True}}).encode()
    length = "Inference-Header-Content-Length"
    binary = httpx.post(f"{url}/infer", content=header + IMAGES.tobytes(), headers={length: str(len(header))})
    assert np.allclose(np.frombuffer(binary.content[int(binary.headers[length]) :], "<f4"), expected)


@pytest.mark.parametrize(
    "change",
    [
        {"data": (IMAGES / 255).tolist()},
        {"data": [300] * IMAGES.size},
        {"data": [1]},
        {"datatype": "FP32"},
        {"shape": [2, 3, 8, 8]},
    ],
)
def test_serve_refuses_what_a_cast_would_turn_into_another_picture(url, change):
    answer = httpx.post(
        f"{url}/infer", json={"inputs": [TENSOR | {"data": IMAGES.tolist()} | change]}, timeout=60
    )
    assert (answer.status_code, list(answer.json())) == (400, ["error"])


def test_serve_names_a_missing_model(tmp_path):
    assert_refused(owner_kit("serve", tmp_path), "model.onnx is missing")


@pytest.mark.parametrize("channels", [1, 3])
def test_chain_starts_at_the_image_itself(tmp_path, channels):
    image = np.arange(35 * channels, dtype=np.uint8).reshape(5, 7, channels)
    (tmp_path / "x.png").write_bytes(encode(image))
    arguments = ["chain", "--profile", "paper", "--image", tmp_path / "x.png", "--classes", 10, "--json"]
    triggers = json.loads(owner_kit(*arguments, "--key-hex", "00ff").stdout)["triggers"]
    digest = hashlib.sha256(image.tobytes()).hexdigest()
    assert (len(triggers), triggers[0]) == (38, {"sha256": digest, "label": int(digest, 16) % 10})
    assert_refused(owner_kit(*arguments, "--key-hex", "xyz"), "hexadecimal")


def test_a_truncated_claim_is_one_line(tmp_path):
    (tmp_path / "out.claim").write_bytes(CLAIM.to_bytes()[:-1])
    assert_refused(owner_kit("stress", tmp_path / "out", "--data", tmp_path), "truncated")


def test_the_owners_key_is_made_once_and_never_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("OWNER_KIT_HOME", str(tmp_path / "home"))
    assert owner_key().private_bytes_raw() == owner_key().private_bytes_raw()
    key_file = tmp_path / "home" / "owner.key"
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    key_file.write_text("damaged")
    with pytest.raises(ChainmarkError, match="backup"):
        owner_key()
    assert key_file.read_text() == "damaged"


def test_help_loads_nothing_heavy():
    script = "import sys, owner_kit.cli as c; c.main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "embed" in loaded
    assert not {"torch", "numpy", "pydantic"} & set(loaded)
