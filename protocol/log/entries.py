"""What the log holds. A leaf is an entry's canonical JSON, and all of it is public."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import AwareDatetime, Field, RootModel, ValidationError

from protocol.errors import CheckError
from protocol.records import Hex32, Hex64, Record
from protocol.verdict import Verdict

Index = Annotated[int, Field(ge=0)]


class RootEntry(Record):
    kind: Literal["root/v1"] = "root/v1"
    time: AwareDatetime
    version: int
    root_sha256: Hex32


class RegistrationEntry(Record):
    kind: Literal["registration/v1"] = "registration/v1"
    time: AwareDatetime
    commitment: Hex32
    owner_key: Hex32
    signature: Hex64


class ChallengeEntry(Record):
    kind: Literal["challenge/v1"] = "challenge/v1"
    time: AwareDatetime
    registration: Index
    account: int = Field(description="The enrolled owner's number, by which challenges are counted")
    nonce: Hex32


class DrawEntry(Record):
    """Logged before the first query for a challenged claim, so that an abandoned run still counts."""

    kind: Literal["draw/v1"] = "draw/v1"
    time: AwareDatetime
    registration: Index


class Draws(Record):
    """The claimant's chances, as the first `log_size` entries show them."""

    entry: Index
    log_size: int
    trial: Hex32 = Field(description="Equal for runs with the same suspect, recipe and readings")
    challenges: int = Field(ge=1)
    suspects: int = Field(ge=1)

    @property
    def total(self) -> int:
        return self.challenges * self.suspects


class ReportEntry(Record):
    kind: Literal["report/v1"] = "report/v1"
    time: AwareDatetime
    payload_sha256: Hex32
    seal_sha256: Hex32
    commitment: Hex32
    verdict: Verdict
    draws: Draws | None


class RulingEntry(Record):
    kind: Literal["ruling/v1"] = "ruling/v1"
    time: AwareDatetime
    payload_sha256: Hex32
    seal_sha256: Hex32


Entry = RootEntry | RegistrationEntry | ChallengeEntry | DrawEntry | ReportEntry | RulingEntry
EntryT = TypeVar("EntryT", bound=Record)


class Logged(Record, Generic[EntryT]):
    index: Index
    entry: EntryT


class _AnyEntry(RootModel[Annotated[Entry, Field(discriminator="kind")]], defer_build=True):
    pass


def parse_entry(leaf: bytes) -> Entry:
    try:
        return _AnyEntry.model_validate_json(leaf, strict=True).root
    except ValidationError:
        raise CheckError("The log holds an entry that is damaged, or of a newer kind.") from None
