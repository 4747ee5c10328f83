"""Any other HTTP interface: a raw image, a form or a JSON template in; JSON, text or an image out."""

import base64
import json
import secrets
from collections.abc import Sequence
from typing import Any

import jmespath

from authority.endpoints.client import JSON, Client, Response
from authority.endpoints.inputs import to_lists, to_png, to_tensor
from authority.endpoints.outputs import split_rows
from authority.endpoints.recipe import Recipe, fill
from authority.endpoints.replies import Reply
from protocol.claim import Task
from protocol.pixels import Pixels

# Hugging Face picks its encoder by an exact match, so neither is a list.
_ACCEPT = {"classifier": "application/json", "image-to-image": "image/png"}


def send(client: Client, task: Task, recipe: Recipe, images: Sequence[Pixels]) -> list[Reply]:
    if recipe.body == "raw":
        body, headers = to_png(recipe, images[0]), {"Content-Type": "image/png"}
    elif recipe.body == "multipart":
        body, headers = form(recipe.field, to_png(recipe, images[0]))
    else:
        body, headers = json_body(recipe, images), JSON
    accept = "application/json" if recipe.rows else _ACCEPT[task]
    response = client.request("POST", client.at(recipe.path), body, {**headers, "Accept": accept})
    value = _parse(response, task)
    if recipe.rows is None:
        return response.replies([value])
    return response.replies(split_rows(jmespath.search(recipe.rows, value), len(images)))


def json_body(recipe: Recipe, images: Sequence[Pixels]) -> bytes:
    if recipe.dtype == "png":
        rows = [base64.b64encode(to_png(recipe, image)).decode() for image in images]
    else:
        rows = to_lists(to_tensor(recipe, images))
        rows = rows if recipe.layout.startswith("N") else [rows]
    return json.dumps(fill(recipe.template, rows[0], rows), separators=(",", ":")).encode()


def form(field: str, png: bytes) -> tuple[bytes, dict[str, str]]:
    boundary = secrets.token_hex(16)
    head = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="{field}"; filename="image.png"\r\n'
        "Content-Type: image/png\r\n\r\n"
    )
    body = head.encode() + png + f"\r\n--{boundary}--\r\n".encode()
    return body, {"Content-Type": f"multipart/form-data; boundary={boundary}"}


def _parse(response: Response, task: Task) -> Any:
    """By content, since servers mislabel it."""
    try:
        return json.loads(response.body)
    except ValueError:
        return response.body.decode() if task == "classifier" else response.body
