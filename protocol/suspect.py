"""Whom the authority talked to, and how. Public: it holds no credential and no server's error text."""

from typing import Literal

from pydantic import AwareDatetime, JsonValue

from protocol.answers import LabelMap
from protocol.records import Hex32, Record


class Suspect(Record):
    kind: Literal["url", "file"]
    location: str  # a URL without user, password or query, or a file's name without its folder
    file_sha256: Hex32 | None
    certificate_sha256: Hex32 | None
    recipe: dict[str, JsonValue]
    labels: LabelMap
    started: AwareDatetime
    finished: AwareDatetime
