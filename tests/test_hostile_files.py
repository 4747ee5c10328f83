"""Every parser of ours, on mangled and on oversized input. It may accept or refuse, and do nothing else.

Set FUZZ_EXAMPLES for a longer search.
"""

import base64
import copy
import io
import json
import resource
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import contextmanager

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st

from authority.endpoints.discretion import Discretion
from authority.endpoints.outputs import Reader
from authority.endpoints.recipe import Reading
from authority.endpoints.replies import Reply
from authority.files import parse_trust
from owner_kit.checking import run_onnx
from owner_kit.data import open_data
from owner_kit.models.weights import read_weights
from protocol.claim import Claim
from protocol.errors import ChainmarkError, CheckError
from protocol.evidence import Evidence
from protocol.log.checkpoint import Checkpoint, InclusionProof
from protocol.pixels import encode
from protocol.reports.audit import audit_document, read_document, read_predicate
from protocol.reports.recount import recount
from protocol.schemes import open_marks
from protocol.verdict import Standing
from tests.support.class_spread import both_marks
from tests.support.classifiers import make_claim
from tests.support.endpoints import serving, verdict_on
from tests.support.images import OWNER, spread_claim, structure_claim
from tests.support.shared import ROOT

FROZEN = ROOT / "tests" / "fixtures" / "authority-v1"
TRUST = parse_trust((FROZEN / "trust.json").read_bytes(), "trust")
ODD = [
    0,
    -1,
    1,
    2**31,
    2**64,
    10**400,
    -(10**400),
    1e308,
    -1e308,
    0.5,
    "",
    "0",
    "nan",
    "\ud800",
    "a" * 600,
    "../x",
]
LEAVES = st.sampled_from([None, True, *ODD]) | st.integers() | st.floats() | st.text(max_size=8)
KEYS = st.sampled_from(["label", "score", "data", "shape", "outputs", "datatype", "b64"]) | st.text(
    max_size=4
)
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4)
)
MEMORY_CAP, CPU_SECONDS = 1 << 30, 15


@contextmanager
def refusal_allowed():
    message = ""
    try:
        yield
    except (ChainmarkError, CheckError) as error:
        message = str(error)
    assert len(message.splitlines()) <= 1
    assert len(message) < 600


def mangled(data, document):
    """The JSON with one member, at any depth, dropped or replaced."""
    parent, key = (top := [copy.deepcopy(document)]), 0
    while isinstance(node := parent[key], dict | list) and node and data.draw(st.integers(0, 9)) < 9:
        parent, key = (
            node,
            data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node)))),
        )
    if parent is not top and data.draw(st.integers(0, 5)) == 5:
        del parent[key]
    else:
        parent[key] = data.draw(LEAVES | JSON)
    return json.dumps(top[0]).encode()


def spliced(data, whole):
    start, length = (
        data.draw(st.integers(0, len(whole))),
        data.draw(st.sampled_from([0, 1, 4, 100, len(whole)])),
    )
    return whole[:start] + data.draw(st.binary(max_size=4) | st.just(b"9" * 5000)) + whole[start + length :]


def reshaped(data, arrays):
    name = data.draw(st.sampled_from(sorted(arrays)))
    array = arrays[name]
    forms = [
        array[:0],
        array[:1],
        array[..., :1],
        array[None],
        array.ravel(),
        array.astype(np.float32),
        0 * array,
    ]
    extremes = np.finfo(array.dtype) if array.dtype.kind == "f" else np.iinfo(array.dtype)
    forms += [np.full_like(array, extremes.min), np.full_like(array, extremes.max)]
    return {**arrays, name: np.ascontiguousarray(data.draw(st.sampled_from(forms)))}


@pytest.mark.parametrize("name", ["report.json", "ruling.json"])
@given(st.data())
def test_reports(name, data):
    whole = json.loads((FROZEN / name).read_bytes())
    with refusal_allowed():
        audited = audit_document(read_document(mangled(data, whole)), TRUST)
        assert audited.document.payload == whole["payload"]
    # An authority that lies can sign anything, so what is inside must be read as warily.
    payload = base64.b64encode(mangled(data, json.loads(base64.b64decode(whole["payload"])))).decode()
    with refusal_allowed():
        predicate = read_predicate(read_document(json.dumps(whole | {"payload": payload}).encode()))
        for report in [h.report for h in predicate.hearings()] if name == "ruling.json" else [predicate]:
            recount(report.assessment, report.standing(TRUST.root.limit))


@given(st.data())
def test_trust_files(data):
    with refusal_allowed():
        assert (
            parse_trust(mangled(data, json.loads((FROZEN / "trust.json").read_bytes())), "trust").roots[0]
            == TRUST.roots[0]
        )


@given(st.data())
def test_log_checkpoints_and_proofs(data):
    proof = json.loads((FROZEN / "report.json").read_bytes())["log"][0]
    signed = InclusionProof.parse(proof).checkpoint
    with refusal_allowed():
        InclusionProof.parse(spliced(data, proof.encode()).decode(errors="replace"))
    with refusal_allowed():
        opened = TRUST.open_checkpoint(spliced(data, signed.encode()).decode(errors="replace"))[0]
        assert opened == Checkpoint.parse(signed)


@pytest.fixture(
    scope="module", params=[make_claim, lambda: both_marks(looks=(8, 16)), spread_claim, structure_claim]
)
def claim(request):
    return request.param()


@given(st.data())
def test_claims_that_a_liar_has_signed(claim, data):
    class Settings(dict):
        def model_dump(self, mode):
            return dict(self)

    marks, arrays = claim.terms.marks, claim.arrays
    if data.draw(st.booleans()):
        arrays = reshaped(data, arrays)
    else:
        name = data.draw(st.sampled_from(sorted(marks)))
        settings = json.loads(mangled(data, marks[name]))
        marks = {**marks, name: settings if isinstance(settings, dict) else {}}
    with refusal_allowed():
        lie = Claim.create(
            OWNER,
            controls=arrays["controls"],
            references=arrays["references"],
            classes=claim.terms.classes,
            marks={name: Settings(settings) for name, settings in marks.items()},
            arrays=arrays,
        )
        assert all(len(mark.queries) for mark in open_marks(Claim.from_bytes(lie.to_bytes())).values())


@given(st.data())
def test_evidence(data):
    arrays = safetensors.numpy.load((FROZEN / "report.evidence").read_bytes())
    if data.draw(st.booleans()):
        arrays = reshaped(data, arrays)
    else:
        arrays["manifest"] = np.frombuffer(mangled(data, json.loads(arrays["manifest"].tobytes())), np.uint8)
    with refusal_allowed():
        assessment = Evidence.from_bytes(safetensors.numpy.save(arrays)).reassess(Standing(), run_onnx)
        recount(assessment, Standing())


@pytest.mark.parametrize("task", ["classifier", "image-to-image"])
@given(JSON)
def test_any_json_is_one_answer_or_a_failure(task, value):
    found = Reader(task, Discretion()).read(Reply(value=value), Reading())
    assert sum(part is not None for part in (found.label, found.image, found.failure)) == 1


@pytest.fixture(scope="module")
def mangling_server():
    with serving(None) as server:
        yield server


@pytest.mark.slow
@given(st.data())
def test_an_endpoint_that_mangles_its_replies_is_never_verified(mangling_server, data):
    claim = make_claim("paper", (8, 8, 3), controls=10)
    tensor = {"name": "image", "datatype": "UINT8", "shape": [-1, 8, 8, 3]}
    metadata = mangled(data, {"name": "m", "inputs": [tensor], "outputs": [tensor]})
    answer = mangled(
        data, {"outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 2], "data": [0.1, 0.9]}]}
    )
    mangling_server.app = lambda request: metadata if request.method == "GET" else answer
    assert verdict_on(claim, f"{mangling_server.url}/v2/models/m", budget=100).verdict == "inconclusive"


@pytest.mark.parametrize("name", ["weights.pt", "weights.safetensors", "images.npz", "images.zip"])
@given(st.data())
def test_weights_and_archives(tmp_path, name, data):
    file, picture = io.BytesIO(), np.zeros((4, 4, 3), np.uint8)
    if name.endswith("pt"):
        torch.save({"model": {"weight": torch.ones(2)}}, file)
    elif name.endswith("npz"):
        np.savez_compressed(file, x=picture[None], y=[0])
    elif name.endswith("zip"):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a/b.png", encode(picture))
    else:
        file.write(safetensors.numpy.save({"weight": picture}))
    (tmp_path / name).write_bytes(spliced(data, file.getvalue()))
    with refusal_allowed():
        assert read_weights(tmp_path / name) if "weights" in name else list(open_data(tmp_path / name).train)


def huge(path):
    with path.open("wb") as file:
        file.truncate(1 << 36)


def deep(path):
    path.write_bytes(b"[" * 500_000)


def deep_manifest(path):
    path.write_bytes(safetensors.numpy.save({"manifest": np.frombuffer(b'{"a":' * 1_000_000, np.uint8)}))


def boastful_header(path):
    header = json.dumps(
        {"manifest": {"dtype": "U8", "shape": [1 << 40], "data_offsets": [0, 1 << 40]}}
    ).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)


def vast_picture(path):
    header = b"IHDR" + struct.pack(">II5B", 100_000, 100_000, 8, 2, 0, 0, 0)
    small = encode(np.zeros((1, 1, 3), np.uint8))
    path.write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


AUDIT = f"authority audit {FROZEN}/report.json --trust {FROZEN}/trust.json"
CHAIN = "owner_kit chain --profile paper --key-hex 00 --classes 10 --length 2 --image"


@pytest.mark.parametrize(
    ("command", "make"),
    [
        (f"authority audit --trust {FROZEN}/trust.json", huge),
        (f"authority audit --trust {FROZEN}/trust.json", deep),
        (f"authority audit {FROZEN}/report.json --trust", deep),
        (f"{AUDIT} --evidence", huge),
        ("authority probe missing.onnx --claim", huge),
        ("authority probe missing.onnx --claim", deep_manifest),
        ("authority probe missing.onnx --claim", boastful_header),
        ("owner_kit register --authority http://127.0.0.1:1", huge),
        (CHAIN, huge),
        (CHAIN, vast_picture),
    ],
)
def test_oversized_input_is_refused_under_a_cap_on_memory_and_time(tmp_path, command, make):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    make(tmp_path / "file")
    arguments = [sys.executable, "-m", *command.split(), tmp_path / "file"]
    done = subprocess.run(arguments, preexec_fn=cap, capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert done.returncode in (1, 2), said
    assert len(said.splitlines()) == 1, said
    assert any(cause in said for cause in ("limit", "not valid", "damaged")), said


@pytest.mark.parametrize(("name", "read"), [("x.npz", open_data), ("x.pt", read_weights)])
def test_an_archive_that_expands_is_refused(tmp_path, monkeypatch, name, read):
    monkeypatch.setattr("owner_kit.limits.ALWAYS_ALLOWED_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(4 << 20))
    with pytest.raises(ChainmarkError, match="expands"):
        read(tmp_path / name)
