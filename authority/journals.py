"""Where `authority verify` keeps the answers of an unfinished run, so that none is asked for twice."""

import fcntl
import hashlib
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from authority.endpoints.target import Target
from authority.home import Home
from protocol.answers import Failure
from protocol.claim import Claim
from protocol.evidence import Evidence

# Older answers may be another model's, and they lie unencrypted.
KEPT_SECONDS = 7 * 86_400

_PASSING = (
    Failure.OVER_BUDGET,
    Failure.UNREACHABLE,
    Failure.TIMEOUT,
    Failure.OVERLOADED,
    Failure.SERVER_ERROR,
)


@contextmanager
def journal_for(home: Home, claim: Claim, target: Target) -> Iterator[Path | None]:
    """The same path on each run with this claim and URL, unless a parallel run holds it. None for a file."""
    for old in home.private.glob("*.journal"):
        with suppress(FileNotFoundError):
            if old.stat().st_mtime < time.time() - KEPT_SECONDS:
                old.unlink()
    if not target.is_url:
        yield None
        return
    with (home.private / "journals.lock").open("ab") as locks:
        for slot in itertools.count():
            name = hashlib.sha256(
                repr((claim.commitment, claim.nonce, target.location, slot)).encode()
            ).hexdigest()
            # One byte of the lock file stands for each journal.
            with suppress(BlockingIOError, PermissionError):
                fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(name[:12], 16))
                break
        yield home.private / f"{name[:32]}.journal"


def may_be_completed(evidence: bytes) -> bool:
    """Whether some queries failed for a cause that may have passed by the next run."""
    transcript = Evidence.from_bytes(evidence).transcript
    groups = (transcript.controls, *transcript.marks.values())
    return any(answer.failure in _PASSING for answers in groups for answer in answers)
