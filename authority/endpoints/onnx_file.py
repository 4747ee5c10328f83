"""A suspect that is an ONNX file, run in the sandbox."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from authority.endpoints.inputs import fitting, to_tensor
from authority.endpoints.outputs import split_rows
from authority.endpoints.recipe import Dtype, Recipe
from authority.endpoints.replies import EndpointError, Reply
from authority.sandbox import MAX_MODEL_BYTES, Sandbox, SandboxError
from protocol.answers import Failure
from protocol.claim import Shape
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels

_FLOATS = {"float": "float32", "double": "float64"}


class OnnxFile(Sandbox):
    def __init__(self, path: Path) -> None:
        try:
            if not path.is_file():
                # It may be a URL that lacks its scheme, with a credential in it.
                name = "The model" if set(str(path)) & set("?@") else path
                raise ChainmarkError(
                    f"{name} is neither a file nor a URL. Give an ONNX file, or http://HOST."
                )
            if path.stat().st_size > MAX_MODEL_BYTES:
                raise ChainmarkError(f"{path.name} is larger than the limit of {MAX_MODEL_BYTES >> 30} GiB.")
            model = path.read_bytes()
        except OSError as error:
            raise ChainmarkError(f"Cannot read the model's file: {error.strerror}.") from None
        self.sha256 = hashlib.sha256(model).hexdigest()
        super().__init__(model, path.name)

    def discover(self, shape: Shape) -> Iterator[list[Recipe]]:
        element = self.input_type.removeprefix("tensor(").removesuffix(")")
        base = Recipe(protocol="onnx", dtype="uint8").but(dtype=_FLOATS.get(element, element))
        if base.dtype in get_args(Dtype):
            yield list(fitting(base, self.input_shape or [-1] * 4, shape))

    def send(self, recipe: Recipe, images: Sequence[Pixels]) -> list[Reply]:
        fixed = self.input_shape[0] if recipe.takes_batches and self.input_shape else -1
        if 0 < fixed < len(images):
            raise EndpointError(Failure.TOO_LARGE)
        # A model exported for one batch size gets blank images to fill it.
        padded = [*images, *[np.zeros_like(images[0])] * (min(fixed, 256) - len(images))]
        try:
            tensors = self.run(to_tensor(recipe, padded))
        except SandboxError as error:
            failure = Failure.TIMEOUT if error.timed_out else Failure.SERVER_ERROR
            raise EndpointError(failure, final=not self.is_alive) from None
        rows = split_rows(tensors, len(padded)) if recipe.takes_batches else [tensors]
        return [Reply(row) for row in rows[: len(images)]]
