"""Open Inference Protocol v2, as Triton, KServe, MLServer and `owner-kit serve` speak it."""

import base64
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from authority.endpoints.client import JSON, Client
from authority.endpoints.inputs import fitting, to_lists, to_png, to_tensor, undeclared
from authority.endpoints.outputs import split_rows
from authority.endpoints.recipe import Recipe
from authority.endpoints.replies import SHAPE_ERRORS, Reply
from protocol.claim import Shape
from protocol.pixels import Pixels

HEADER_LENGTH = "Inference-Header-Content-Length"
MAX_MODELS = 16
USUAL_MODELS = ("marked", "model")
USUAL_INPUTS = ("image", "input", "x", "images", "input_0", "input__0", "input_1", "pixel_values", "data")

_DTYPES = {f"{kind.upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
_DTYPES |= {"FP16": "float16", "FP32": "float32", "FP64": "float64", "BOOL": "bool", "BYTES": "png"}
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()}
_MODEL_PATH = re.compile(r"(.*/v2/models/[^/]+(?:/versions/[^/]+)?)(?:/infer|/ready)?/?")


def send(client: Client, recipe: Recipe, images: Sequence[Pixels]) -> list[Reply]:
    binary = recipe.body == "binary"
    if recipe.dtype == "png":
        files = [to_png(recipe, image) for image in images]
        shape = [len(files), 1] if recipe.takes_batches else [1]
        raw = b"".join(len(file).to_bytes(4, "little") + file for file in files)
        data = [] if binary else [base64.b64encode(file).decode() for file in files]
    else:
        tensor = to_tensor(recipe, images)
        shape, raw, data = list(tensor.shape), tensor.tobytes(), [] if binary else to_lists(tensor.ravel())
    described: dict[str, object] = {
        "name": recipe.field,
        "shape": shape,
        "datatype": _DATATYPES[recipe.dtype],
    }
    described |= {"parameters": {"binary_data_size": len(raw)}} if binary else {"data": data}
    parameters = dict(recipe.template) if isinstance(recipe.template, dict) else {}
    parameters |= {"binary_data_output": True} if binary else {}
    request = {"inputs": [described]} | ({"parameters": parameters} if parameters else {})
    header = json.dumps(request, separators=(",", ":")).encode()
    framing = {"Content-Type": "application/octet-stream", HEADER_LENGTH: str(len(header))}
    body, headers = (header + raw, framing) if binary else (header, JSON)
    response = client.request("POST", client.at(recipe.path), body, headers)

    length = int(response.headers.get(HEADER_LENGTH, len(response.body)))
    document = json.loads(response.body[:length])
    tensors = dict(_tensors(document["outputs"], memoryview(response.body)[length:]))
    version = document.get("model_version")
    rows = split_rows(tensors, len(images)) if recipe.takes_batches else [tensors]
    return response.replies(rows, version if isinstance(version, str) else None)


def discover(client: Client, shape: Shape) -> Iterator[list[Recipe]]:
    named = _MODEL_PATH.fullmatch(client.path)
    declared, inputs = [], []
    for model in [named[1]] if named else _models(client):
        base = Recipe(protocol="oip", path=f"{model}/infer")
        name, recipes = _declared(base, client.document(model), shape)
        declared += recipes
        inputs += [(base, name)] if named or name else []
    # Binary tensors are tried whatever the server advertises: some take them unannounced.
    yield declared
    yield from _as_json(declared)
    # Metadata is not always there, nor always true.
    for base, name in inputs:
        yield from _guesses(base, [name] if name else USUAL_INPUTS)


def discover_blind(client: Client, shape: Shape) -> Iterator[list[Recipe]]:
    """For a server that lists no models and describes none."""
    for name in USUAL_MODELS:
        yield from _guesses(
            Recipe(protocol="oip", path=f"{_root(client)}/v2/models/{name}/infer"), USUAL_INPUTS
        )


def _guesses(base: Recipe, names: Sequence[str]) -> Iterator[list[Recipe]]:
    for name in names:
        yield (recipes := undeclared(base.but(field=name)))
        yield from islice(_as_json(recipes), 2 if name == names[0] else 1)


def _root(client: Client) -> str:
    return re.sub(r"(/v2(/models)?)?/?$", "", client.path)


def _as_json(recipes: list[Recipe]) -> Iterator[list[Recipe]]:
    yield [recipe.but(body="json") for recipe in recipes]
    # MLServer's MLflow runtime takes a request for a table unless told otherwise.
    yield [recipe.but(body="json", template={"content_type": "np"}) for recipe in recipes]


def _models(client: Client) -> list[str]:
    root = _root(client)
    names: Sequence[str] = USUAL_MODELS
    with suppress(*SHAPE_ERRORS):
        index = client.document(f"{root}/v2/repository/index", b"{}")
        names = sorted({quote(m["name"], safe="") for m in index if m.get("state", "READY") == "READY"})
    return [f"{root}/v2/models/{name}" for name in names[:MAX_MODELS]]


def _declared(base: Recipe, metadata: Any, shape: Shape) -> tuple[str | None, list[Recipe]]:
    with suppress(*SHAPE_ERRORS):
        first = metadata["inputs"][0]
        base = base.but(field=str(first["name"]), dtype=_DTYPES[first["datatype"]])
        sizes = [int(size) for size in first["shape"]]
        if base.dtype == "png":
            return base.field, [base.but(layout="NHWC" if len(sizes) > 1 else "HWC")]
        return base.field, list(fitting(base, sizes, shape))
    return None, []


def _tensors(outputs: list[dict[str, Any]], binary: memoryview) -> Iterator[tuple[str, NDArray[Any]]]:
    for output in outputs:
        textual = output["datatype"] == "BYTES"
        dtype = np.dtype(object if textual else _DTYPES[output["datatype"]])
        size = (output.get("parameters") or {}).get("binary_data_size")
        if size is None:
            # Floats stay wide, and null becomes NaN: that is how some servers write one.
            values = np.array(output["data"], np.float64 if dtype.kind == "f" else dtype)
        else:
            part, binary = binary[:size], binary[size:]
            values = (
                np.array(list(_strings(part)), object)
                if textual
                else np.frombuffer(part, dtype.newbyteorder("<"))
            )
        sizes = output["shape"]
        if values.size != math.prod(sizes) and sizes and values.size % max(1, math.prod(sizes[1:])) == 0:
            sizes = [-1, *sizes[1:]]  # Whole rows are missing or extra, which the count of rows will show.
        yield str(output["name"]), values.reshape(sizes)


def _strings(data: memoryview) -> Iterator[bytes]:
    while data:
        end = 4 + int.from_bytes(data[:4], "little")
        yield bytes(data[4:end])
        data = data[end:]
