"""Whom the authority talked to, and how. Public: it holds no credential and no server's error text."""

from typing import Literal

from pydantic import AwareDatetime, Field, JsonValue

from protocol.answers import Label, LabelMap
from protocol.records import Hex32, Record


class Suspect(Record):
    kind: Literal["url", "file"]
    location: str  # a URL without user, password or query, or a file's name without its folder
    file_sha256: Hex32 | None
    certificate_sha256: Hex32 | None
    recipe: dict[str, JsonValue]  # empty where the suspect accepted no request
    labels: LabelMap
    started: AwareDatetime
    finished: AwareDatetime
    recipe_from: Literal["controls", "operator"] = "controls"
    probing_queries: int = Field(0, ge=0, description="Control images sent before the recipe was frozen")
    model_version: Label | None = Field(None, description="As the server gave it before the first trigger")
    lossy_output: bool = Field(False, description="The server compresses its images with loss")
