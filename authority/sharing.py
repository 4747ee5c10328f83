"""Who may read a report's evidence: the claim's owner, and the auditors that the owner names."""

from collections.abc import Sequence

from sqlalchemy import delete
from sqlmodel import Session, col, select

from authority.accounts import tidy_name
from authority.errors import MissingError
from authority.office import Office
from authority.store.tables import Account, Grant, Issued, Registration


def require_reader(session: Session, account: Account, report: str) -> None:
    grant = session.get(Grant, (report, account.id))
    if grant is None and not _owns(session, account, report):
        raise MissingError(
            "No evidence that you may read has that id. Its owner can share it with an auditor."
        )


def readers(session: Session, owner: Account, report: str) -> tuple[str, ...]:
    _require_owner(session, owner, report)
    query = select(Account.name).join(Grant).where(col(Grant.report) == report)
    return tuple(sorted(session.exec(query)))


def name_readers(office: Office, owner: Account, report: str, names: Sequence[str]) -> None:
    with office.writing() as ledger:
        session = ledger.session
        _require_owner(session, owner, report)
        session.connection().execute(delete(Grant).where(col(Grant.report) == report))
        for name in set(map(tidy_name, names)):
            auditor = session.exec(select(Account).filter_by(name=name, role="auditor")).first()
            if auditor is None:
                raise MissingError(
                    f"No auditor named {name} is enrolled. Ask the operator for the exact name."
                )
            session.add(Grant(report=report, auditor=auditor.id))


def _require_owner(session: Session, account: Account, report: str) -> None:
    if not _owns(session, account, report):
        raise MissingError("You own no report with that id. `owner-kit status` lists yours.")


def _owns(session: Session, account: Account, report: str) -> bool:
    query = select(Registration.account).join(Issued, col(Issued.registration) == col(Registration.entry))
    return session.exec(query.where(col(Issued.id) == report)).first() == account.id
