"""Whom to examine, and within which limits."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from authority.endpoints.addresses import AddressPolicy
from authority.endpoints.recipe import Recipe


@dataclass(frozen=True)
class Target:
    location: str = field(repr=False)  # A URL's user and query may be secret.
    recipe: Recipe | None = None  # None: find it from the controls.
    preset: str | None = None  # Narrows that search to one kind of server.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # Credentials.
    ca_file: Path | None = None
    concurrency: int = 8
    batch: int = 64  # The most images in a request; fewer if the server refuses.
    rate: float | None = None  # Requests a second.
    budget: int | None = None  # Images sent, probing included.
    timeout: float = 30  # Seconds for one request, first byte to last.
    patience: float = 180  # Seconds of retrying one request, which covers a cold start.
    time_limit: float | None = None  # Seconds for the whole examination.
    addresses: AddressPolicy | None = None  # None: any address, as on the operator's own command line.

    @property
    def is_url(self) -> bool:
        return re.match(r"\s*[A-Za-z][A-Za-z0-9+.-]*://", self.location) is not None
