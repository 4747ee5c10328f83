"""Where an embed writes: OUT/, the secret OUT.claim beside it, and a private folder for work in hand.

The claim lands before the model, so no crash leaves a marked model that nobody can claim.
"""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from owner_kit.keys import write_secret
from owner_kit.limits import read_limited
from protocol.claim import MAX_CLAIM_BYTES, Claim
from protocol.errors import ChainmarkError
from protocol.records import canonical


def claim_path(out: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(out) + ".claim")  # noqa: PTH100 - beside OUT as named, not where a link leads


def read_claim(path: Path) -> Claim:
    if not path.is_file():
        raise ChainmarkError(f"{path} is missing. Put the claim that embed wrote back beside its folder.")
    return Claim.from_bytes(read_limited(path, MAX_CLAIM_BYTES), str(path))


class Output:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        """Refuses at once a destination that could not be used at the end."""
        self.claim = claim_path(out)
        self.folder = self.claim.with_suffix("")
        self.work = self.claim.with_suffix(".unfinished")
        self.staging = self.work / "model"
        self._draft = self.work / "claim"
        if self.claim.exists() and not self._is_half_published():
            raise ChainmarkError(
                f"{self.claim} exists, and a claim is never overwritten. Choose another --out."
            )
        if self.folder.exists() and (not self.folder.is_dir() or any(self.folder.iterdir())):
            raise ChainmarkError(f"{self.folder} exists and is not empty. Choose another --out.")

    def begin(self, settings: object) -> None:
        """Keep the work of an interrupted run with these `settings`, a JSON value. Refuse any other's."""
        digest, stamp = hashlib.sha256(canonical(settings)).hexdigest().encode(), self.work / "settings"
        if self._draft.exists() and stamp.read_bytes() != digest:
            raise ChainmarkError(
                f"{self.work} holds an unfinished run with other settings. "
                "Repeat that command, or delete the folder."
            )
        self.work.mkdir(mode=0o700, parents=True, exist_ok=True)
        stamp.write_bytes(digest)
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir()

    def draft(self, make: Callable[[], Claim]) -> Claim:
        """The claim of the interrupted run, or else a new one, saved before anything depends on it."""
        if not self._draft.exists():
            write_secret(self._draft, make().to_bytes())
        return read_claim(self._draft)

    def publish(self, claim: Claim) -> None:
        """Move `staging` to OUT, once its model has passed the self-check."""
        if not self.claim.exists():
            write_secret(self.claim, claim.to_bytes())
        elif self.claim.read_bytes() != claim.to_bytes():
            raise ChainmarkError(
                f"{self.claim} appeared meanwhile and is another claim. Move it, then run again."
            )
        self.staging.replace(self.folder)
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def _is_half_published(self) -> bool:
        return (
            self._draft.exists() and read_claim(self._draft).commitment == read_claim(self.claim).commitment
        )
