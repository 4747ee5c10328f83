"""What the owner asked `embed` for, once the model and data are open."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from torch import nn

from owner_kit.client import AuthorityClient
from owner_kit.data import Data
from owner_kit.models import Model
from owner_kit.output import Output
from protocol.assessment import Assessment
from protocol.claim import Claim
from protocol.records import Record
from protocol.schemes.chain import Profile


class Options(Record):
    """The flags of `owner-kit embed` that shape the mark. None leaves the choice to the scheme."""

    schemes: tuple[Literal["chain", "spread", "structure"], ...] = ()
    profile: Profile = "veiled"
    max_drop: float | None = Field(None, ge=0)
    survival: float | None = Field(None, gt=0, le=1)
    steps: int | None = Field(None, ge=1)
    from_scratch: bool = False
    epochs: int = Field(30, ge=1)
    class_names: tuple[str, ...] = ()
    psnr: float | None = Field(None, ge=25, le=50)
    into_weights: bool = False
    structure: str = "sobel"
    colour_step: Literal[10, 20, 30] = 20
    preset: Literal["small", "medium", "paper"] | None = None


@dataclass(frozen=True)
class Request:
    model: Model
    data: Data
    output: Output
    options: Options
    authority: AuthorityClient | None

    def claim(self, make: Callable[[], Claim]) -> Claim:
        """Make or resume the claim and, where there is an authority, commit to it and take its challenge."""
        claim = self.output.draft(make)
        return self.authority.challenge(claim) if self.authority else claim


@dataclass(frozen=True)
class Marked:
    """A mark that passed its self-check. `model` is the marked copy of the owner's module."""

    model: nn.Module = field(repr=False)
    out: Path
    claim: Path
    check: Assessment
    figures: dict[str, Any]
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        return {"out": str(self.out), "claim": str(self.claim), **self.figures, **self.check.summary()}
