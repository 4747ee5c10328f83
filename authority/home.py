"""The authority's folder: trust.json, which is public, and `private/`, which only its user can enter."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from authority import files
from authority.errors import OperatorError
from protocol.records import Record
from protocol.reports.trust import public_pem, raw_key


class Settings(Record):
    database_url: str | None = None
    timestamp_url: str | None = None


@dataclass(frozen=True)
class Home:
    folder: Path

    @classmethod
    def at(cls, folder: Path | None) -> "Home":
        return cls((folder or platformdirs.user_data_path("chainmark") / "authority").expanduser().absolute())

    @property
    def trust_file(self) -> Path:
        return self.folder / "trust.json"

    @property
    def private(self) -> Path:
        return self.folder / "private"

    def create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.private.mkdir(0o700, exist_ok=True)
        if not (self.private / "evidence.key").exists():
            files.write(self.private / "evidence.key", os.urandom(32), files.PRIVATE)

    def evidence_key(self) -> bytes:
        return (self.private / "evidence.key").read_bytes()

    def settings(self) -> Settings:
        path = self.private / "settings.json"
        if not path.exists():
            return Settings()
        return Settings.from_json(files.plain_json(path.read_bytes(), str(path)), str(path))

    def save_settings(self, settings: Settings) -> None:
        text = settings.model_dump_json(indent=2) + "\n"
        files.write(self.private / "settings.json", text.encode(), files.PRIVATE, overwrite=True)

    def database_url(self) -> str:
        chosen = os.environ.get("AUTHORITY_DATABASE_URL") or self.settings().database_url
        return chosen or f"sqlite:///{self.private / 'authority.db'}"

    def key_file(self, role: str, pem: str) -> Path:
        return self.private / f"{role}-{raw_key(pem).hex()[:16]}.pem"

    def new_key(self, role: str) -> Ed25519PrivateKey:
        key = Ed25519PrivateKey.generate()
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        files.write(self.key_file(role, public_pem(key)), pem, files.PRIVATE)
        return key

    def key(self, role: str, pem: str) -> Ed25519PrivateKey:
        """The private half of a public key in the trust file."""
        path = self.key_file(role, pem)
        if not path.exists():
            raise OperatorError(f"The {role} key is not at {path}. Put it there and try again.")
        key = serialization.load_pem_private_key(path.read_bytes(), None)
        if not isinstance(key, Ed25519PrivateKey) or public_pem(key) != pem:
            raise OperatorError(f"{path} is not the {role} key in the trust file. Restore it from a backup.")
        return key
