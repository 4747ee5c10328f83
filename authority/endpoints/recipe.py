"""A recipe: how an image is put to one suspect, and how the reply is read."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import jmespath
from pydantic import Field, JsonValue, model_validator

from authority.files import plain_json, read_limited
from protocol.claim import Side
from protocol.errors import ChainmarkError
from protocol.records import Record

MAX_RECIPE_BYTES = 1 << 20
IMAGE, IMAGES = "$image", "$images"

Body = Literal["binary", "json", "raw", "multipart"]
Dtype = Literal["png", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]
Layout = Literal["NHWC", "NCHW", "NHW", "N(HWC)", "N(CHW)", "HWC", "CHW"]
Order = Literal["RGB", "BGR"]
Positive = Annotated[float, Field(gt=0)]

_BODIES = {
    "onnx": ("binary",),
    "oip": ("binary", "json"),
    "gradio": ("json",),
    "http": ("raw", "multipart", "json"),
}


class Scale(Record):
    """value = (pixel / divide - mean) / std, per channel in the order sent."""

    divide: Positive = 1
    mean: tuple[float] | tuple[float, float, float] = (0,)
    std: tuple[Positive] | tuple[Positive, Positive, Positive] = (1,)

    def reversed(self) -> Self:
        return self.model_copy(update={"mean": self.mean[::-1], "std": self.std[::-1]})


class Reading(Record):
    select: str = Field("@", max_length=1000, description="JMESPath, applied to one image's reply")
    threshold: float | None = Field(None, description="For a lone score: class 1 above it, else class 0")
    channels_first: bool = False
    order: Order = "RGB"
    scale: Scale = Scale()


class Recipe(Record):
    format: Literal["chainmark/recipe/v1"] = "chainmark/recipe/v1"
    protocol: Literal["onnx", "oip", "gradio", "http"]
    path: str = Field("", pattern=r"^(/[^\s?#]*)?$", max_length=2000, description="Empty: the URL's own")
    body: Body = "binary"
    field: str = Field("image", pattern=r'^[^"\r\n]*$', max_length=500)
    template: JsonValue = Field(None, description="The JSON body, or an OIP request's parameters")
    rows: str | None = Field(None, max_length=1000, description="JMESPath to one entry per image")
    dtype: Dtype = "png"
    layout: Layout = "NHWC"
    size: tuple[Side, Side] | None = None
    channels: Literal[1, 3] | None = None
    margin: float = Field(0, ge=0, le=0.5, description="Mirrored border, for a server that crops")
    order: Order = "RGB"
    scale: Scale = Scale()
    reading: Reading = Reading()

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.body not in _BODIES[self.protocol]:
            raise ValueError(f"body must be {' or '.join(_BODIES[self.protocol])} for {self.protocol}")
        if self.dtype != "png" and (self.body in ("raw", "multipart") or self.protocol == "gradio"):
            raise ValueError("an uploaded image has dtype png")
        if self.dtype == "png" and self.protocol == "onnx":
            raise ValueError("an ONNX file takes a numeric dtype")
        if not self.dtype.startswith("float") and self.scale != Scale():
            raise ValueError("only a float dtype can be scaled")
        templated = self.body == "json" and self.protocol != "oip"
        if templated and not (_holds(self.template, IMAGE) or _holds(self.template, IMAGES)):
            raise ValueError(f"template must hold {IMAGE!r} or {IMAGES!r}")
        for expression in (self.rows or "@", self.reading.select):
            try:
                jmespath.compile(expression)
            except (ValueError, RecursionError):
                raise ValueError("select and rows must be JMESPath expressions") from None
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        what = f"The recipe {path}"
        try:
            return cls.from_json(plain_json(read_limited(path, MAX_RECIPE_BYTES), what), what)
        except OSError as error:
            raise ChainmarkError(f"Cannot read the recipe {path}: {error.strerror}.") from None

    def to_file(self) -> bytes:
        stated = {"format": self.format} | self.model_dump(mode="json", exclude_defaults=True)
        return json.dumps(stated, indent=2).encode() + b"\n"

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def takes_batches(self) -> bool:
        if self.protocol in ("onnx", "oip"):
            return self.layout.startswith("N")
        return self.rows is not None and _holds(self.template, IMAGES)


def fill(template: JsonValue, image: Any, images: Any) -> Any:
    if isinstance(template, dict):
        return {key: fill(value, image, images) for key, value in template.items()}
    if isinstance(template, list):
        return [fill(value, image, images) for value in template]
    if template == IMAGES:
        return images
    if isinstance(template, str) and template.endswith(IMAGE):
        # Text before the placeholder is a prefix for base64, as in a data: URL.
        return template.removesuffix(IMAGE) + image if isinstance(image, str) else image
    return template


def _holds(template: JsonValue, placeholder: str) -> bool:
    if isinstance(template, dict | list):
        members = template.values() if isinstance(template, dict) else template
        return any(_holds(member, placeholder) for member in members)
    return isinstance(template, str) and template.endswith(placeholder)
