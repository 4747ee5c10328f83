"""The limits that the service puts on its users."""

from dataclasses import dataclass, field

from authority.endpoints.addresses import AddressPolicy

MAX_BODY_BYTES = 64 << 10
BURST_SECONDS = 10


@dataclass(frozen=True)
class Policy:
    addresses: AddressPolicy = field(default_factory=AddressPolicy)
    upload_bytes: int = 256 << 20  # The body of one verification request.
    rate: float = 100  # Requests a second from one address, with BURST_SECONDS of them at once.
    waiting: int = 1000  # Unfinished verifications for one owner.
    job_seconds: float = 1800
