"""Closed, immutable JSON records with one canonical form (RFC 8785)."""

import json
from typing import Annotated, Any, Self

import rfc8785
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from protocol.errors import ChainmarkError, first_line

MAX_DEPTH = 32

Hex32 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Hex64 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{128}$")]


class Record(BaseModel):
    """Unknown fields are refused, so no reader can ignore something that a signer meant."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def canonical(self) -> bytes:
        return canonical(self.model_dump(mode="json", by_alias=True))

    @classmethod
    def from_json(cls, data: bytes, what: str) -> Self:
        """`what` names the document in the error message."""
        parse_json(data, what)
        try:
            return cls.model_validate_json(data, strict=True)
        except ValidationError as error:
            # Only the place and the rule are quoted: the value may be a secret.
            problem = error.errors(include_input=False)[0]
            place = ".".join(map(str, problem["loc"]))[:80] or "top level"
            raise ChainmarkError(f"{what} is not valid at {place!r}: {problem['msg']}.") from None


def canonical(value: Any) -> bytes:
    try:
        return rfc8785.dumps(value)
    except rfc8785.CanonicalizationError as error:
        raise ChainmarkError(f"A value has no canonical JSON form: {first_line(error)}.") from None


def parse_json(data: bytes, what: str) -> Any:
    """Parse JSON that every reader understands alike: no repeated key and no deep nesting."""
    try:
        value = json.loads(data, object_pairs_hook=_without_repeats)
        _check_depth(value)
    except (ValueError, RecursionError) as error:
        raise ChainmarkError(f"{what} is not valid JSON ({first_line(error)}). Mend or replace it.") from None
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("a key is repeated")
    return members


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            return
    raise ValueError(f"nested more than {MAX_DEPTH} deep")
