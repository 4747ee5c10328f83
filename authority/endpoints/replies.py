"""What a protocol hands back for each image, before anyone decides what it means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from authority.endpoints.recipe import Recipe
from protocol.answers import Failure
from protocol.pixels import Pixels


class EndpointError(Exception):
    """A request got no usable reply. It carries none of the server's text."""

    def __init__(self, failure: Failure, status: int | None = None, *, final: bool = False) -> None:
        super().__init__(failure.value)
        self.failure, self.status = failure, status
        self.final = final  # No other request is worth sending either.
        self.attempts = 1


@dataclass(frozen=True, eq=False, repr=False)
class Reply:
    value: Any = None  # Parsed JSON, tensors by name, or an encoded image.
    failure: Failure | None = None
    attempts: int = 1
    sha256: str | None = None
    seconds: float = 0
    version: str | None = None
    status: int | None = None


# One request. It gives one reply for each image, or raises EndpointError.
Send = Callable[[Recipe, Sequence[Pixels]], list[Reply]]

# What reading a stranger's document can raise when it is not shaped as its protocol says.
SHAPE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
