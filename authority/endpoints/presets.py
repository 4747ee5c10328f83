"""The requests that known servers take, and the usual ones for a server that is not known."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import JsonValue

from authority.endpoints.client import Client
from authority.endpoints.inputs import fitting, undeclared
from authority.endpoints.recipe import IMAGE, IMAGES, Recipe
from authority.endpoints.replies import SHAPE_ERRORS
from protocol.claim import Shape

Tiers = Iterator[list[Recipe]]

USUAL_FIELDS = ("file", "image", "data", "img", "files", "images", "upload")
MAX_ROUTES = 8

_TF_DTYPES = {"DT_FLOAT": "float32", "DT_DOUBLE": "float64", "DT_HALF": "float16", "DT_UINT8": "uint8"}
_TF_DTYPES |= {"DT_INT32": "int32", "DT_INT64": "int64"}


def tf_serving(client: Client, shape: Shape) -> Tiers:
    """TF Serving, and KServe v1, which copies its requests and has no metadata."""
    model = client.path.rstrip("/").removesuffix(":predict").removesuffix("/metadata")
    arrays = _json(f"{model}:predict", {"instances": IMAGES}, rows="predictions")
    with suppress(*SHAPE_ERRORS):
        signatures = client.document(f"{model}/metadata")["metadata"]["signature_def"]["signature_def"]
        (declared,) = signatures["serving_default"]["inputs"].values()
        sizes = [int(axis["size"]) for axis in declared["tensor_shape"]["dim"]]
        fitted = fitting(arrays.but(dtype=_TF_DTYPES[declared["dtype"]]), sizes, shape)
        yield [recipe for recipe in fitted if recipe.layout.startswith("N")]
    instances: list[JsonValue] = [{"b64": IMAGE}, {"image_bytes": {"b64": IMAGE}}, {"data": IMAGE}, IMAGE]
    yield [arrays.but(template={"instances": [instance]}) for instance in instances]
    yield undeclared(arrays)


def mlflow(client: Client, shape: Shape) -> Tiers:
    path = client.path.rstrip("/").removesuffix("/invocations") + "/invocations"
    arrays = _json(path, {"inputs": IMAGES}, rows="predictions")
    yield undeclared(arrays)
    yield [arrays]


def torchserve(client: Client, shape: Shape) -> Tiers:
    yield [Recipe(protocol="http", body="raw")]
    yield [Recipe(protocol="http", body="multipart", field="data")]


def hugging_face(client: Client, shape: Shape) -> Tiers:
    yield [Recipe(protocol="http", body="raw")]
    yield [_json("", {"inputs": IMAGE})]


def bentoml(client: Client, shape: Shape) -> Tiers:
    with suppress(*SHAPE_ERRORS):
        routes = client.document("/schema.json")["routes"]
        recipes = []
        for route in _chosen(
            client, {route["route"]: route for route in routes if route["input"]["properties"]}
        ):
            path, (field, schema) = route["route"], _sole_input(route["input"])
            if schema["type"] == "tensor":
                recipes += undeclared(_json(path, {field: IMAGES}, rows="@"))
                recipes += undeclared(_json(path, {field: IMAGE}))
            else:
                rows = "@" if schema["type"] == "array" else None
                recipes.append(Recipe(protocol="http", body="multipart", path=path, field=field, rows=rows))
        yield recipes


def openapi(client: Client, shape: Shape) -> Tiers:
    """FastAPI and its kin publish the names of their fields."""
    with suppress(*SHAPE_ERRORS):
        document = client.document("/openapi.json")
        # At a bare root, only routes that read as inference: any other might store what it is sent.
        routes = {
            path: (path, operations["post"]["requestBody"]["content"])
            for path, operations in document["paths"].items()
            if "requestBody" in operations.get("post", ())
            and (path == client.path or re.search("predict|classif|infer", path))
        }
        for path, content in _chosen(client, routes):
            ((media_type, body), *_) = content.items()
            name = body["schema"].get("$ref", "").rpartition("/")[2]
            field, schema = _sole_input(document["components"]["schemas"][name] if name else body["schema"])
            if media_type == "multipart/form-data":
                yield [Recipe(protocol="http", body="multipart", path=path, field=field)]
            elif schema.get("type") == "string":
                yield [_json(path, {field: IMAGE})]
            else:
                yield undeclared(_json(path, {field: IMAGE}))
                yield undeclared(_json(path, {field: IMAGES}))


def usual(client: Client, shape: Shape) -> Tiers:
    # LitServe and most tutorials answer at /predict.
    for path in ("", "/predict") if client.path == "/" else ("",):
        yield [Recipe(protocol="http", body="raw", path=path)]
        for field in USUAL_FIELDS:
            yield [Recipe(protocol="http", body="multipart", path=path, field=field)]
        for key in ("inputs", "image", "data", "input", "image_base64"):
            yield [_json(path, {key: IMAGE})]
        for key in ("instances", "inputs"):
            yield undeclared(_json(path, {key: IMAGES}, rows="predictions || outputs || @"))
        for key in ("image", "input", "data"):
            yield undeclared(_json(path, {key: IMAGE}))


def _json(path: str, template: JsonValue, rows: str | None = None) -> Recipe:
    return Recipe(protocol="http", body="json", path=path, template=template, rows=rows)


def _chosen(client: Client, routes: dict[str, Any]) -> list[Any]:
    if client.path == "/":
        return list(routes.values())[:MAX_ROUTES]
    return [routes[client.path]] if client.path in routes else []


def _sole_input(schema: Any) -> tuple[str, Any]:
    name = (schema.get("required") or list(schema["properties"]))[0]
    return name, schema["properties"][name]
