"""Suspects on loopback whose every reply a test decides, and a verdict on them."""

import email
import json
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import onnxruntime
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from authority.examination import Target, examine
from protocol.assessment import assess, detect
from protocol.claim import Claim
from protocol.records import Record
from protocol.schemes import open_marks
from protocol.verdict import Standing
from tests.support.classifiers import run_onnx, smooth_images

HEADER_LENGTH = "Inference-Header-Content-Length"
DTYPES = {"UINT8": np.uint8, "INT64": np.int64, "FP16": np.float16, "FP32": np.float32}
RESET = object()
FORMS = ("logits", "probabilities", "labels")


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: object
    body: bytes

    def json(self):
        return json.loads(self.body)

    def upload(self, name):
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + self.body).get_payload()
        return {p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in parts}[
            name
        ]


@dataclass
class Response:
    body: object = b""  # Bytes, an iterator of them, or anything for JSON.
    status: int = 200
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, *self.path.partition("?")[::2], self.headers, body)
        self.server.requests.append(request)
        try:
            response = self.server.app(request)
        except Exception as error:
            response = Response({"error": repr(error)}, 400)
        with suppress(OSError):
            self._send(Response({"error": "not found"}, 404) if response is None else response)

    def do_POST(self):
        self.do_GET()

    def _send(self, response):
        if response is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        response = response if isinstance(response, Response) else Response(response)
        body, headers = response.body, {"Connection": "close"}
        if not hasattr(body, "__next__"):
            body = [body if isinstance(body, bytes) else json.dumps(body).encode()]
            headers = {"Content-Length": len(body[0])}
        self.send_response(response.status)
        for name, value in (headers | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in body:
            self.wfile.write(part)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass


@contextmanager
def serving(app, tls=None):
    """`app` takes a Request. It gives a Response, a body, RESET, or None for 404; if it raises, 400."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.app, server.requests = app, []
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def scorer(model):
    """Scores from NHWC grey levels of any type. What is out of range saturates."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options)

    def scores(pixels):
        levels = pixels if pixels.dtype == np.uint8 else np.rint(np.clip(pixels, 0, 255)).astype(np.uint8)
        return session.run(None, {"image": levels})[0]

    return scores


def oip(
    function, datatype="UINT8", shape=(-1, 32, 32, 3), *, name="image", binary=True, metadata=True, **extra
):
    """Open Inference Protocol v2 for one model, `m`. `extra` goes into every answer."""

    def app(request):
        if request.path == "/v2/repository/index":
            return [{"name": "m", "version": "1", "state": "READY"}] if metadata else None
        if request.path == "/v2/models/m" and metadata:
            return {"name": "m", "inputs": [{"name": name, "datatype": datatype, "shape": shape}]}
        if request.path != "/v2/models/m/infer":
            return None
        length = int(request.headers.get(HEADER_LENGTH, len(request.body))) if binary else len(request.body)
        (given,) = json.loads(request.body[:length])["inputs"]
        assert (given["name"], given["datatype"]) == (name, datatype)
        assert all(size in (-1, got) for size, got in zip(shape, given["shape"], strict=True))
        raw, dtype = request.body[length:], DTYPES[datatype]
        values = np.frombuffer(raw, dtype) if raw else np.array(given["data"], dtype)
        result = np.asarray(function(values.reshape(given["shape"])))
        kind = next((key for key, value in DTYPES.items() if result.dtype == value), "BYTES")
        output = {"name": "output", "datatype": kind, "shape": result.shape}
        if not raw or kind == "BYTES":
            return {"outputs": [output | {"data": result.ravel().tolist()}], **extra}
        output["parameters"] = {"binary_data_size": result.nbytes}
        header = json.dumps({"outputs": [output], **extra}).encode()
        return Response(header + result.tobytes(), headers={HEADER_LENGTH: len(header)})

    return app


def as_given(scores, form):
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return {
        "logits": scores,
        "probabilities": weights / weights.sum(1, keepdims=True),
        "labels": scores.argmax(1),
    }[form]


class Recorder:
    """Wraps a model, and remembers every image that it was shown, batch by batch."""

    def __init__(self, function):
        self._function, self.batches = function, []

    def __call__(self, images):
        self.batches.append([image.tobytes() for image in images])
        return self._function(images)

    @property
    def seen(self):
        return [image for batch in self.batches for image in batch]


def triggers_of(claim):
    return {image.tobytes() for mark in open_marks(claim).values() for image in mark.queries}


def verdict_on(claim, location, journal=None, progress=None, marks=None, **settings):
    """The assessment's summary, with `suspect` and `transcript` beside it."""
    marks = marks or open_marks(claim)
    found = examine(claim, marks, Target(str(location), **settings), journal=journal, progress=progress)
    readings = detect(claim, marks, found.transcript, run_onnx)
    summary = assess(claim, marks, found.transcript, readings, Standing()).summary()
    return SimpleNamespace(**summary, suspect=found.suspect, transcript=found.transcript)


def image_claim(model, shape=(24, 32, 3)):
    """An image-to-image claim on `model`, and a mark that is nothing but six queries."""
    controls = smooth_images(10, shape)
    claim = Claim.create(
        Ed25519PrivateKey.generate(),
        controls=controls,
        references=model(controls),
        marks={"x": Record()},
        arrays={},
    )
    return claim, {"x": SimpleNamespace(queries=smooth_images(6, shape, seed=1), stages=(6,))}
