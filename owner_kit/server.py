"""An exported model over Open Inference Protocol v2, with JSON or binary tensors."""

import json
import math
from importlib.metadata import version
from typing import Any

import numpy as np
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from numpy.typing import NDArray
from starlette.exceptions import HTTPException

from owner_kit.onnx_model import OnnxModel
from protocol.errors import first_line

MODEL_NAME = "marked"
MAX_BODY_BYTES = 64 << 20
HEADER_LENGTH = "Inference-Header-Content-Length"


def create_app(model: OnnxModel) -> FastAPI:
    """The one model answers to any name, so a client need not know it."""
    app = FastAPI(openapi_url=None)

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code)

    @app.get("/v2")
    async def server() -> dict[str, Any]:
        extensions = ["binary_tensor_data", "model_repository"]
        return {"name": "model-server", "version": version("onnxruntime"), "extensions": extensions}

    @app.get("/v2/health/live")
    @app.get("/v2/health/ready")
    @app.get("/v2/models/{name}/ready")
    @app.get("/v2/models/{name}/versions/1/ready")
    async def ready() -> dict[str, bool]:
        return {"live": True, "ready": True}

    @app.post("/v2/repository/index")
    async def index() -> list[dict[str, str]]:
        return [{"name": MODEL_NAME, "version": "1", "state": "READY"}]

    @app.get("/v2/models/{name}")
    @app.get("/v2/models/{name}/versions/1")
    async def metadata(name: str) -> dict[str, Any]:
        tensors = {"inputs": [_describe(model.input)], "outputs": [_describe(model.output)]}
        return {"name": name, "versions": ["1"], "platform": "onnx_onnxv1", **tensors}

    @app.post("/v2/models/{name}/infer")
    @app.post("/v2/models/{name}/versions/1/infer")
    async def infer(name: str, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"The request is over the limit of {MAX_BODY_BYTES >> 20} MiB.")
        return await run_in_threadpool(_infer, model, name, bytes(body), request.headers.get(HEADER_LENGTH))

    return app


def _describe(tensor: Any) -> dict[str, Any]:
    shape = [size if isinstance(size, int) else -1 for size in tensor.shape]
    return {"name": tensor.name, "datatype": "UINT8" if "uint8" in tensor.type else "FP32", "shape": shape}


def _infer(model: OnnxModel, name: str, body: bytes, header_length: str | None) -> Response:
    try:
        split = len(body) if header_length is None else int(header_length)
        request = json.loads(body[:split])
        images = _read_images(request["inputs"][0], body[split:], _describe(model.input)["shape"])
        asked = (request.get("outputs") or [{}])[0].get("parameters", {})
        binary = asked.get("binary_data", request.get("parameters", {}).get("binary_data_output"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise HTTPException(400, f"Not a valid inference request: {first_line(error)}") from None
    try:
        result = model.run(images)
    except Exception:  # onnxruntime's errors share no base class.
        raise HTTPException(400, "The model does not take images of that size.") from None
    tensor = _describe(model.output) | {"shape": result.shape}
    answer = {"model_name": name, "model_version": "1", "outputs": [tensor]}
    answer |= {"id": request["id"]} if "id" in request else {}
    if not binary:
        tensor["data"] = result.ravel().tolist()
        return Response(json.dumps(answer), media_type="application/json")
    tensor["parameters"] = {"binary_data_size": result.nbytes}
    header = json.dumps(answer).encode()
    return Response(
        header + result.tobytes(), 200, {HEADER_LENGTH: str(len(header))}, "application/octet-stream"
    )


def _read_images(tensor: dict[str, Any], raw: bytes, expected: list[int]) -> NDArray[np.uint8]:
    """Strict, since a cast would answer 200 to a picture that the client never sent."""
    shape = tensor["shape"]
    fits = len(shape) == len(expected) and all(
        want in (-1, got) for want, got in zip(expected, shape, strict=True)
    )
    if tensor["datatype"] != "UINT8" or not fits or min(shape) < 1:
        raise ValueError(f"the input must be UINT8 with shape {expected}")
    values = np.array(tensor["data"]) if "data" in tensor else np.frombuffer(raw, np.uint8)
    if (
        values.size != math.prod(shape)
        or values.dtype.kind not in "ui"
        or values.min() < 0
        or values.max() > 255
    ):
        raise ValueError(f"the data must be {math.prod(shape)} integers from 0 to 255")
    return values.astype(np.uint8, copy=False).reshape(shape)
