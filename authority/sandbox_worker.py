"""The sandbox's far side, run as a script: a model on stdin, then batches, each answered on stdout."""

import json
import math
import os
import signal
import sys
from typing import IO, Any


class RefusalError(Exception):
    pass


def write_frame(stream: IO[bytes], data: bytes) -> None:
    stream.write(len(data).to_bytes(8, "big"))
    stream.write(data)
    stream.flush()


def read_frame(stream: IO[bytes], limit: int = sys.maxsize) -> bytes:
    header = stream.read(8)
    length = int.from_bytes(header, "big")
    if len(header) < 8 or length > limit or len(data := stream.read(length)) < length:
        raise EOFError
    return data


def _names_a_file(message: Any) -> bool:
    """Walks every field, since a tensor can hide in a subgraph, a function or a sparse attribute."""
    kind = message.DESCRIPTOR.name
    if kind == "TensorProto":
        return bool(message.external_data or message.data_location)
    if kind == "NodeProto" and message.op_type == "EPContext":
        return True
    return any(
        _names_a_file(child)
        for field, value in message.ListFields()
        if field.message_type
        for child in ([value] if hasattr(value, "ListFields") else value)
    )


def _load(model: bytes) -> Any:
    import onnx
    import onnxruntime

    try:
        parsed = onnx.ModelProto.FromString(model)
    except Exception:
        raise RefusalError("not-onnx") from None
    if not parsed.graph.output:
        raise RefusalError("not-onnx")
    if _names_a_file(parsed):
        raise RefusalError("external")
    del parsed
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(8, os.cpu_count() or 1)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception:
        raise RefusalError("unsupported") from None
    if len(session.get_inputs()) != 1:
        raise RefusalError("inputs")
    return session


def _describe(session: Any) -> bytes:
    (image,) = session.get_inputs()
    shape = [size if isinstance(size, int) else -1 for size in image.shape]
    outputs = [output.name for output in session.get_outputs()]
    return json.dumps({"name": image.name, "type": image.type, "shape": shape, "outputs": outputs}).encode()


def _run(session: Any, request: bytes) -> bytes:
    import numpy as np
    import safetensors.numpy

    try:
        values = session.run(None, {session.get_inputs()[0].name: safetensors.numpy.load(request)["input"]})
        return safetensors.numpy.save(
            {
                output.name: np.ascontiguousarray(value)
                for output, value in zip(session.get_outputs(), values, strict=True)
                if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
            }
        )
    except Exception:
        raise RefusalError("failed") from None


def _serve(seconds: float, memory: int) -> None:
    import resource

    # macOS refuses a limit on address space; there the watchdog and the output cap still hold.
    memory_limit = [] if sys.platform == "darwin" else [(resource.RLIMIT_AS, memory)]
    for kind, most in [(resource.RLIMIT_FSIZE, 0), (resource.RLIMIT_CORE, 0), *memory_limit]:
        inherited = resource.getrlimit(kind)[1]
        limit = most if inherited == resource.RLIM_INFINITY else min(most, inherited)
        resource.setrlimit(kind, (limit, limit))
    # Libraries may print; only frames go to the real stdout.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    session = None
    while True:
        request = read_frame(sys.stdin.buffer)
        # The parent's watchdog comes first. This ends a run whose parent was killed.
        signal.alarm(math.ceil(seconds) + 5)
        try:
            reply = _run(session, request) if session else _describe(session := _load(request))
            status = "ok"
        except RefusalError as refusal:
            status, reply = str(refusal), b""
        signal.alarm(0)
        write_frame(replies, status.encode())
        write_frame(replies, reply)


if __name__ == "__main__":
    _serve(float(sys.argv[1]), int(sys.argv[2]))
