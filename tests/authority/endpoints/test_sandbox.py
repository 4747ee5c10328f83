"""A stranger's ONNX runs apart, within limits, and opens no file."""

import hashlib
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, compose, helper, numpy_helper, parser

from authority.sandbox import Limits, Sandbox, run_onnx
from protocol.errors import ChainmarkError
from tests.support.classifiers import independent_model, marked_model
from tests.support.endpoints import verdict_on

ROWS = np.arange(12, dtype=np.float32).reshape(3, 4)


def graph(body, signature="(float[N,4] x) => (float[N,4] y)"):
    return parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {signature} {{ {body} }}')


@pytest.mark.parametrize("batch", ["N", "1"])
def test_each_row_is_run(batch):
    model = graph("y = Neg(x)", f"(float[{batch},4] x) => (float[{batch},4] y)")
    assert np.array_equal(run_onnx(model.SerializeToString(), ROWS), -ROWS)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_model_that_names_a_file_is_refused(tmp_path, hidden):
    (tmp_path / "weights").write_bytes(bytes(16))
    tensor = numpy_helper.from_array(np.zeros(4, np.float32), "w")
    onnx.external_data_helper.set_external_data(tensor, str(tmp_path / "weights"))
    tensor.ClearField("raw_data")
    model = graph("y = Add(x, w)")
    if hidden:
        output = helper.make_tensor_value_info("v", TensorProto.FLOAT, [4])
        branch = helper.make_graph([helper.make_node("Constant", [], ["v"], value=tensor)], "b", [], [output])
        model.graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
        model.graph.node.insert(
            0, helper.make_node("If", ["yes"], ["w"], then_branch=branch, else_branch=branch)
        )
    else:
        model.graph.initializer.append(tensor)
    with pytest.raises(ChainmarkError, match="external files"):
        run_onnx(model.SerializeToString(), ROWS)


def test_an_endless_model_is_stopped():
    model = graph("""
        n = Constant<value = int64 {9000000000000000000}>()
        yes = Constant<value = bool {1}>()
        y = Loop(n, yes, x) <body = b (int64 i, bool go, float[N,4] a) => (bool on, float[N,4] z) {
            on = Identity(go)
            z = Neg(a)
        }>""")
    with pytest.raises(ChainmarkError, match="limit of 2 seconds"):
        run_onnx(model.SerializeToString(), ROWS, Limits(seconds=2))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")
def test_memory_is_limited():
    model = graph("big = ConstantOfShape(x) y = ReduceSum(big)", "(int64[1] x) => (float[1] y)")
    with Sandbox(model.SerializeToString(), limits=Limits(memory=2 << 30)) as sandbox:
        assert sandbox.run(np.array([1000]))["y"] == 0
        with pytest.raises(ChainmarkError, match="memory"):
            sandbox.run(np.array([600_000_000]))
    assert not sandbox.is_alive


def test_one_output_is_owed_for_each_row():
    with pytest.raises(ChainmarkError, match="one output"):
        run_onnx(graph("y = ReduceSum(x)", "(float[N,4] x) => (float[1,1] y)").SerializeToString(), ROWS)


def test_importing_the_sandbox_loads_no_runtime():
    check = (
        "import sys, authority.sandbox; sys.exit(bool({'onnx', 'onnxruntime', 'httpx'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize(
    ("make", "verdict"), [(marked_model, "verified"), (independent_model, "not-verified")]
)
def test_a_file_as_the_suspect(claim, tmp_path, make, verdict):
    (path := tmp_path / "suspect.onnx").write_bytes(model := make(claim))
    result = verdict_on(claim, path)
    assert (result.verdict, result.suspect.kind, result.suspect.location) == (verdict, "file", "suspect.onnx")
    assert result.suspect.file_sha256 == hashlib.sha256(model).hexdigest()


def test_a_file_exported_for_four_float_images_at_a_time(claim, tmp_path):
    front = graph(
        "k = Constant<value = float {255}>() a = Mul(x, k) b = Transpose<perm = [0, 2, 3, 1]>(a) "
        "c = Round(b) y = Cast<to = 2>(c)",
        "(float[4,3,32,32] x) => (uint8[4,32,32,3] y)",
    )
    model = compose.merge_models(front, onnx.load_from_string(marked_model(claim)), [("y", "image")])
    onnx.save(model, path := tmp_path / "suspect.onnx")
    result = verdict_on(claim, path)
    assert (result.verdict, result.matches) == ("verified", result.length)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "neither a file"), (b"", "not an ONNX"), (b"PK\3\4", "not an ONNX")]
)
def test_a_file_that_is_no_model_is_bad_input(claim, tmp_path, content, message):
    if content is not None:
        (tmp_path / "suspect.onnx").write_bytes(content)
    with pytest.raises(ChainmarkError, match=message):
        verdict_on(claim, tmp_path / "suspect.onnx")
