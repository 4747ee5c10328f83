"""Commit, then challenge: registrations, their one nonce each, and the count of a claimant's draws."""

import secrets
from dataclasses import dataclass

from sqlalchemy import func
from sqlmodel import Session, col, select

from authority.errors import MissingError, TakenError
from authority.office import Office, now
from authority.store.log import Log
from authority.store.tables import Account, Draw, Registration
from protocol.claim import Claim, owner_signed
from protocol.errors import ChainmarkError
from protocol.log.entries import ChallengeEntry, DrawEntry, Draws, Logged, RegistrationEntry
from protocol.reports.report import Challenged, Registered


@dataclass(frozen=True)
class OpenDraw:
    challenge: Logged[ChallengeEntry]
    draw: DrawEntry
    index: int


def find(session: Session, commitment: str, owner_key: str) -> Registration | None:
    """The key is part of the name, so nobody can block a claim by registering its commitment first."""
    return session.exec(select(Registration).filter_by(commitment=commitment, owner_key=owner_key)).first()


def own(session: Session, account: Account, commitment: str, owner_key: str) -> Registration:
    row = find(session, commitment, owner_key)
    if row is None or row.account != account.id:
        raise MissingError("You have not registered this claim. Run `owner-kit register` first.")
    return row


def register(
    office: Office, account: Account, commitment: str, owner_key: str, signature: str
) -> Registration:
    if not owner_signed(*map(bytes.fromhex, (owner_key, commitment, signature))):
        raise ChainmarkError(
            "The signature is not the owner key's over that commitment. Register the claim file."
        )
    with office.writing() as ledger:
        if (row := find(ledger.session, commitment, owner_key)) is None:
            entry = RegistrationEntry(
                time=now(), commitment=commitment, owner_key=owner_key, signature=signature
            )
            index = ledger.append(entry)
            row = Registration(entry=index, commitment=commitment, owner_key=owner_key, account=account.id)
            ledger.session.add(row)
    if row.account != account.id:
        raise TakenError("Another account has registered this claim. Use that account's token.")
    return row


def challenge(office: Office, registration: int) -> Registration:
    """Log the registration's nonce, unless it has one: asking again never gives a second."""
    with office.writing() as ledger:
        row = ledger.session.get_one(Registration, registration)
        if row.challenge is None:
            nonce = secrets.token_hex(32)
            row.challenge = ledger.append(
                ChallengeEntry(time=now(), registration=row.entry, account=row.account, nonce=nonce)
            )
    return row


def registered(session: Session, row: Registration) -> Registered:
    name = session.get_one(Account, row.account).name
    return Registered(owner_name=name, registration=Log(session).logged(row.entry, RegistrationEntry))


def challenge_of(session: Session, row: Registration) -> Logged[ChallengeEntry] | None:
    return None if row.challenge is None else Log(session).logged(row.challenge, ChallengeEntry)


def open_draw(office: Office, row: Registration, claim: Claim) -> OpenDraw | None:
    """Count a run before it starts. None where this log did not issue the claim's nonce."""
    with office.reading() as session:
        issued = challenge_of(session, row)
    if issued is None or bytes.fromhex(issued.entry.nonce) != claim.nonce:
        return None
    with office.writing() as ledger:
        entry = DrawEntry(time=now(), registration=row.entry)
        index = ledger.append(entry)
        ledger.session.add(Draw(entry=index, registration=row.entry))
    return OpenDraw(issued, entry, index)


def count_draw(session: Session, opened: OpenDraw, trial: str) -> Challenged:
    size, challenge = Log(session).size, opened.challenge.entry
    trials = _trials(session, challenge.registration, size) | {opened.index: trial}
    draws = Draws(
        entry=opened.index,
        log_size=size,
        trial=trial,
        challenges=_challenges(session, challenge.account, size),
        suspects=len(set(trials.values())),
    )
    return Challenged(challenge=opened.challenge, draw=opened.draw, draws=draws)


def chances(session: Session, row: Registration) -> tuple[int, int]:
    """The challenges issued to the claim's owner, and the suspects tried with the claim, so far."""
    size = Log(session).size
    return _challenges(session, row.account, size), len(set(_trials(session, row.entry, size).values()))


def _challenges(session: Session, account: int, size: int) -> int:
    issued = (col(Registration.account) == account, col(Registration.challenge) < size)
    return session.exec(select(func.count()).where(*issued)).one()


def _trials(session: Session, registration: int, size: int) -> dict[int, str | int]:
    """A run with no report yet may have been anything, so it is a suspect of its own."""
    query = select(Draw.entry, Draw.trial, Draw.report).filter_by(registration=registration)
    rows = session.exec(query.where(col(Draw.entry) < size))
    return {entry: trial if trial and report and report < size else entry for entry, trial, report in rows}
