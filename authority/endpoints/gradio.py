"""Gradio apps, from version 5: a call gives an event id, and the event's stream gives the result."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from authority.endpoints.client import JSON, Client
from authority.endpoints.plain import json_body
from authority.endpoints.recipe import IMAGE, Recipe
from authority.endpoints.replies import SHAPE_ERRORS, EndpointError, Reply
from protocol.answers import Failure
from protocol.claim import Shape, Task
from protocol.pixels import Pixels

MAX_FUNCTIONS = 8
MAX_FILES = 4

_FILE = {"url": f"data:image/png;base64,{IMAGE}", "meta": {"_type": "gradio.FileData"}}
_ROUTE = re.compile(r"(.*?)(?:/gradio_api)?(?:/(?:call|run|api)(/[^/]+)|/info)?/?")


def send(client: Client, task: Task, recipe: Recipe, images: Sequence[Pixels]) -> list[Reply]:
    path = recipe.path or client.path
    call = client.request("POST", client.at(path), json_body(recipe, images), JSON)
    event = quote(json.loads(call.body)["event_id"], safe="")
    stream = client.request("GET", client.at(f"{path}/{event}"))
    complete = re.search(rb"^event: complete\r?\ndata: (.*)$", stream.body, re.MULTILINE)
    if complete is None:
        raise EndpointError(Failure.SERVER_ERROR if b"event: error" in stream.body else Failure.MALFORMED)
    outputs = json.loads(complete[1])
    if task == "image-to-image":
        outputs = [_download(client, path, output) for output in outputs[:MAX_FILES]]
    (reply,) = stream.replies([outputs])
    return [replace(reply, attempts=call.attempts + stream.attempts - 1)]


def discover(client: Client, shape: Shape) -> Iterator[list[Recipe]]:
    with suppress(*SHAPE_ERRORS):
        root, named = _ROUTE.findall(client.path)[0]
        functions = client.document(f"{root}/gradio_api/info")["named_endpoints"]
        recipes = [
            Recipe(
                protocol="gradio", body="json", path=f"{root}/gradio_api/call{name}", template={"data": data}
            )
            for name, function in functions.items()
            if named in ("", name) and (data := _arguments(function["parameters"]))
        ]
        yield recipes[:MAX_FUNCTIONS]


def _arguments(parameters: list[dict[str, Any]]) -> list[Any]:
    """The image in the first image slot, and the app's own default in every other."""
    slots = [i for i, parameter in enumerate(parameters) if parameter["component"] == "Image"]
    defaults = [parameter.get("parameter_default") for parameter in parameters]
    return [*defaults[: slots[0]], _FILE, *defaults[slots[0] + 1 :]] if slots else []


def _download(client: Client, call_path: str, output: Any) -> Any:
    """From the app's own file route. The URL in a result is never followed, as it may point anywhere."""
    if not isinstance(output, dict) or not isinstance(output.get("path"), str):
        return output
    prefix = call_path.rpartition("/call/")[0]
    return client.request("GET", client.at(f"{prefix}/file={quote(output['path'])}")).body
