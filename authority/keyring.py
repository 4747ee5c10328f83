"""Founding an authority, and every later change to its trust file. Each new root is logged."""

import hashlib
import json
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic_core import to_jsonable_python

from authority.home import Home, Settings
from authority.office import Ledger, Office, now
from authority.store.tables import TrustRoot
from protocol.errors import ChainmarkError
from protocol.log.entries import RootEntry
from protocol.reports.trust import Root, SignedRoot, SigningKey, Trust, public_pem

DEFAULT_NAME = "Chainmark authority"
DEFAULT_LIMIT = "1e-9"


def found(
    home: Home, name: str = DEFAULT_NAME, limit: str = DEFAULT_LIMIT, database_url: str | None = None
) -> Trust:
    if home.trust_file.exists():
        raise ChainmarkError(f"{home.folder} already holds an authority. Use it, or give another --home.")
    home.create()
    if database_url:
        home.save_settings(Settings(database_url=database_url))
    office = Office(home)
    with office.writing() as ledger:
        if first := ledger.session.get(TrustRoot, 1):
            # An earlier run was cut short before it wrote trust.json, or the database is someone else's.
            root_key = SignedRoot.from_json(first.signed, "A root in the database").root.root_key
            if not home.key_file("root", root_key).exists():
                raise ChainmarkError("That database belongs to another authority. Give an empty one.")
        else:
            key = home.new_key("root")
            fields = {
                "version": 1,
                "previous_sha256": None,
                "name": name.strip(),
                "origin": f"chainmark/{hashlib.sha256(key.public_key().public_bytes_raw()).hexdigest()[:32]}",
                "root_key": public_pem(key),
                "signing_keys": [_new_signing_key(ledger)],
                "challenged_limit": limit,
                "timestamp_roots": [],
            }
            _publish(ledger, fields, key)
    with office.reading() as session:
        return office.trust(session)


def rotate(office: Office) -> Trust:
    """Retire the signing key and delete it. What it signed stays good."""
    return _amend(office, lambda ledger, root: {"signing_keys": _rotated(ledger, root.signing_keys)})


def rotate_root(office: Office) -> Trust:
    return _amend(office, lambda ledger, root: {"root_key": public_pem(office.home.new_key("root"))})


def revoke(office: Office, key_id: str, since: datetime | None) -> Trust:
    """Someone else may have held the key from `since`, or from the start where that is not known."""

    def change(ledger: Ledger, root: Root) -> dict[str, Any]:
        keys = list(root.signing_keys)
        place = next((i for i, key in enumerate(keys) if key.id.removeprefix("SHA256:") == wanted), None)
        if place is None:
            raise ChainmarkError("No signing key has that id. `authority keys list` shows them.")
        times = [since or office.trust(ledger.session).roots[0].root.issued, now(), keys[place].revoked]
        keys[place] = keys[place].model_copy(update={"revoked": min(filter(None, times))})
        return {"signing_keys": _rotated(ledger, keys) if keys[-1].revoked else keys}

    wanted = key_id.strip().removeprefix("SHA256:")
    return _amend(office, change)


def add_timestamp_root(office: Office, pem: str) -> Trust:
    """Earlier certificates stay, since earlier reports need them."""
    return _amend(
        office, lambda ledger, root: {"timestamp_roots": [*dict.fromkeys([*root.timestamp_roots, pem])]}
    )


def _amend(office: Office, change: Callable[[Ledger, Root], dict[str, Any]]) -> Trust:
    with office.writing() as ledger:
        old = office.trust(ledger.session).root
        signers = [office.home.key("root", old.root_key)]
        fields = dict(old) | change(ledger, old)
        fields.update(version=old.version + 1, previous_sha256=old.sha256)
        if fields["root_key"] != old.root_key:
            signers.append(office.home.key("root", fields["root_key"]))
        _publish(ledger, fields, *signers)
    with office.reading() as session:
        trust = office.trust(session)
    for key in trust.root.signing_keys[:-1]:
        office.home.key_file("signing", key.public_key).unlink(missing_ok=True)
    if trust.root.root_key != old.root_key:
        office.home.key_file("root", old.root_key).unlink(missing_ok=True)
    return trust


def _publish(ledger: Ledger, fields: dict[str, Any], *signers: Ed25519PrivateKey) -> None:
    root = Root.from_json(json.dumps(to_jsonable_python(fields | {"issued": now()})).encode(), "The new root")
    entry = RootEntry(time=root.issued, version=root.version, root_sha256=root.sha256)
    ledger.log.append([entry], root.origin, ledger.office.signing_key(root))
    ledger.session.add(TrustRoot(version=root.version, signed=SignedRoot.sign(root, *signers).canonical()))


def _rotated(ledger: Ledger, keys: Sequence[SigningKey]) -> list[SigningKey]:
    retired = keys[-1].model_copy(update={"end_entry": ledger.log.size})
    return [*keys[:-1], retired, _new_signing_key(ledger)]


def _new_signing_key(ledger: Ledger) -> SigningKey:
    pem = public_pem(ledger.office.home.new_key("signing"))
    return SigningKey(public_key=pem, first_entry=ledger.log.size, end_entry=None, revoked=None)
