"""Enrolled owners and auditors. Only a token's hash is kept, and an account outlives its tokens."""

import hashlib
import secrets
import unicodedata
from collections.abc import Sequence

from sqlmodel import Session, col, select

from authority.errors import MissingError, TakenError
from authority.office import Office
from authority.store.tables import Account
from protocol.api import Role
from protocol.errors import ChainmarkError

MAX_NAME_LENGTH = 150


def enrol(office: Office, name: str, role: Role = "owner", *, new_token: bool = False) -> str:
    """Return the token, which cannot be shown again. A new one keeps the account's count of challenges."""
    name, token = tidy_name(name), f"cm_{secrets.token_urlsafe(32)}"
    with office.writing() as ledger:
        if new_token:
            account = named(ledger.session, name)
        elif ledger.session.exec(select(Account).filter_by(name=name)).first():
            raise TakenError(f"{name} is already enrolled. --new-token replaces that account's token.")
        else:
            account = Account(name=name, role=role, token_sha256=None)
        account.token_sha256 = _digest(token)
        ledger.session.add(account)
    return token


def revoke(office: Office, name: str) -> None:
    with office.writing() as ledger:
        named(ledger.session, name).token_sha256 = None


def authenticate(session: Session, token: str) -> Account | None:
    return session.exec(select(Account).filter_by(token_sha256=_digest(token))).first()


def named(session: Session, name: str) -> Account:
    if account := session.exec(select(Account).filter_by(name=tidy_name(name))).first():
        return account
    raise MissingError(f"Nobody named {tidy_name(name)} is enrolled. `authority accounts` lists who is.")


def everyone(session: Session) -> Sequence[Account]:
    return session.exec(select(Account).order_by(col(Account.id))).all()


def tidy_name(name: str) -> str:
    """One spelling for names that look the same: composed accents and single spaces."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.replace("\u200c", "").isprintable()):
        raise ChainmarkError(f"A name is 1 to {MAX_NAME_LENGTH} printable characters. Type it again.")
    return name


def _digest(token: str) -> str:
    """A plain hash is enough for 256 random bits."""
    return hashlib.sha256(token.encode()).hexdigest()
