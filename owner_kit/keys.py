"""The owner's signing key, made on first use."""

import contextlib
import os
from pathlib import Path

import platformdirs
from boltons.fileutils import atomic_save
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from protocol.errors import ChainmarkError


def owner_key() -> Ed25519PrivateKey:
    home = Path(os.environ.get("OWNER_KIT_HOME") or platformdirs.user_data_dir("chainmark", appauthor=False))
    path = home / "owner.key"
    if not path.exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        pem = Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        # Of two first runs at once, one wins and both then read the winner's key.
        with contextlib.suppress(FileExistsError):
            write_secret(path, pem)
    with contextlib.suppress(ValueError, TypeError):
        if isinstance(key := serialization.load_pem_private_key(path.read_bytes(), None), Ed25519PrivateKey):
            return key
    raise ChainmarkError(f"{path} is not an unencrypted Ed25519 key. Restore it from your backup.")


def write_secret(path: Path, data: bytes) -> None:
    """Whole or not at all, readable by its owner alone, and never over an existing file."""
    part = f".{path.name}.{os.getpid()}.part"
    with atomic_save(
        str(path), overwrite=False, file_perms=0o600, part_file=part, overwrite_part=True
    ) as file:
        assert file
        file.write(data)
