"""A signed file: a DSSE envelope around an in-toto Statement, with its timestamp and log proofs."""

import hashlib
from abc import abstractmethod
from typing import ClassVar, Literal

from pydantic import AwareDatetime, Field, JsonValue

from protocol.log.entries import Entry
from protocol.records import Hex32, Record, canonical
from protocol.reports import dsse
from protocol.reports.trust import Name

PAYLOAD_TYPE: Literal["application/vnd.in-toto+json"] = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
MAX_DOCUMENT_BYTES = 16 << 20


class Document(Record):
    payload: str
    payloadType: Literal["application/vnd.in-toto+json"]  # noqa: N815
    signatures: tuple[dsse.Signature]
    timestamp: str | None = Field(description="An RFC 3161 response over the signature, in base64")
    log: tuple[str, ...] = Field(max_length=32, description="Its own entry's proof, then each cited entry's")

    @property
    def id(self) -> str:
        return hashlib.sha256(dsse.from_base64(self.payload)).hexdigest()

    @property
    def seal_sha256(self) -> str:
        """Logged, so that not one bit of the signature or the timestamp can change unseen."""
        seal = dsse.from_base64(self.signatures[0].sig) + dsse.from_base64(self.timestamp or "")
        return hashlib.sha256(seal).hexdigest()

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"


class Issuer(Record):
    name: Name
    origin: str
    trust_version: int = Field(ge=1)
    time: AwareDatetime
    serial: Hex32 = Field(description="Random, so that no two documents share a payload")
    timestamp_authority: str | None
    software: str


class Subject(Record):
    name: str
    digest: dict[Literal["sha256"], Hex32]


class Statement(Record):
    type: Literal["https://in-toto.io/Statement/v1"] = Field(alias="_type")
    subject: tuple[Subject, ...]
    predicate_type: str = Field(alias="predicateType")
    predicate: dict[str, JsonValue]


class Predicate(Record):
    """What an authority can sign. Predicates are closed: an unknown field is refused, not ignored."""

    TYPE: ClassVar[str]

    issuer: Issuer

    @abstractmethod
    def subjects(self) -> tuple[Subject, ...]: ...

    @abstractmethod
    def cited(self) -> list[tuple[int, Entry]]:
        """The earlier log entries that it relies on, with their indices."""

    @abstractmethod
    def entry(self, payload_sha256: str, seal_sha256: str) -> Entry:
        """Its own log entry, which an auditor rebuilds and never needs to be sent."""

    def payload(self, *, as_read: bool = False) -> bytes:
        """`as_read` leaves out the defaults of fields that were added after it was signed."""
        return canonical(
            {
                "_type": STATEMENT_TYPE,
                "subject": [subject.model_dump() for subject in self.subjects()],
                "predicateType": self.TYPE,
                "predicate": self.model_dump(mode="json", exclude_unset=as_read),
            }
        )


def evidence_name(file_name: str) -> str:
    """report.json gives report.evidence. Any other ending is kept, so that case.1 and case.2 differ."""
    return f"{file_name[:-5] if file_name.lower().endswith('.json') else file_name}.evidence"
