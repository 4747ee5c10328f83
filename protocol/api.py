"""The bodies that owners and the authority's service exchange."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, StringConstraints

from protocol.records import Hex32, Hex64, Record
from protocol.verdict import Verdict

# On every answer, so that a client can tell the authority's refusal from some other server's.
API_HEADER = "chainmark-api"

Role = Literal["owner", "auditor"]
JobState = Literal["queued", "running", "done", "failed"]
JobId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,100}$")]
HeaderValue = Annotated[str, StringConstraints(pattern=r"^[ -~]{1,8000}$")]


class Identity(Record):
    name: str
    role: Role


class RegistrationRequest(Record, defer_build=False):  # FastAPI warns of a body that is built late.
    signature: Hex64 = Field(description="The claim's own signature, which covers its commitment alone")


class ClaimStatus(Record):
    registration: int = Field(description="Its place in the log")
    time: AwareDatetime
    commitment: Hex32
    owner_key: Hex32
    nonce: Hex32 | None
    challenges: int = Field(description="Issued to this owner, for any claim")
    suspects: int = Field(description="Distinct suspects and recipes tried with this claim")
    challenged_limit: str


class VerificationRequest(Record):
    """Names the suspect by `url` or uploads it as `model`. How to talk to it is the authority's choice."""

    claim: str = Field(repr=False, description="The claim file, in base64")
    url: str | None = Field(None, repr=False, max_length=4000)
    headers: dict[HeaderName, HeaderValue] = Field(
        default_factory=dict, repr=False, max_length=20, description="Credentials for the suspect's API"
    )
    model: str | None = Field(None, repr=False, description="A self-contained ONNX file, in base64")


class JobStatus(Record):
    id: JobId
    state: JobState
    submitted: AwareDatetime
    registration: int
    report: Hex32 | None
    verdict: Verdict | None
    error: str | None


class Readers(Record, defer_build=False):
    auditors: tuple[str, ...] = Field(max_length=100, description="Enrolled auditors, by name")


class Refusal(Record, defer_build=False):
    error: str = Field(description="The cause, and the next step")
