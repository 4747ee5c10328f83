"""The schema. A change here needs a migration in migrations/versions and a new `database.REVISION`.

A row that mirrors a log entry is keyed by that entry's index, and written in the same transaction.
"""

from sqlalchemy import BigInteger, Integer, UniqueConstraint
from sqlmodel import Field, SQLModel

# SQLite's plain INTEGER has 64 bits already, and as a primary key it needs no second index.
_WIDE = BigInteger().with_variant(Integer(), "sqlite")
_GIVEN = {"autoincrement": False}


class LogHead(SQLModel, table=True):
    """The one row that every writer locks."""

    __tablename__ = "log_head"
    id: int = Field(default=1, primary_key=True, sa_column_kwargs=_GIVEN)
    size: int = Field(default=0, sa_type=_WIDE)
    frontier: bytes = b""
    checkpoint: str = ""


class LogEntry(SQLModel, table=True):
    __tablename__ = "log_entries"
    entry: int = Field(primary_key=True, sa_type=_WIDE, sa_column_kwargs=_GIVEN)
    leaf: bytes


class LogNode(SQLModel, table=True):
    __tablename__ = "log_nodes"
    node: int = Field(primary_key=True, sa_type=_WIDE, sa_column_kwargs=_GIVEN)
    digest: bytes


class TrustRoot(SQLModel, table=True):
    __tablename__ = "trust_roots"
    version: int = Field(primary_key=True, sa_column_kwargs=_GIVEN)
    signed: bytes


class Account(SQLModel, table=True):
    __tablename__ = "accounts"
    id: int = Field(default=None, primary_key=True)
    name: str = Field(unique=True)
    role: str
    token_sha256: str | None = Field(unique=True)


class Registration(SQLModel, table=True):
    __tablename__ = "registrations"
    __table_args__ = (UniqueConstraint("commitment", "owner_key"),)
    entry: int = Field(primary_key=True, sa_type=_WIDE, sa_column_kwargs=_GIVEN)
    commitment: str
    owner_key: str
    account: int = Field(foreign_key="accounts.id", index=True)
    challenge: int | None = Field(default=None, sa_type=_WIDE)


class Draw(SQLModel, table=True):
    __tablename__ = "draws"
    entry: int = Field(primary_key=True, sa_type=_WIDE, sa_column_kwargs=_GIVEN)
    registration: int = Field(sa_type=_WIDE, index=True)
    trial: str | None = None
    report: int | None = Field(default=None, sa_type=_WIDE)


class Issued(SQLModel, table=True):
    """A report or a ruling."""

    __tablename__ = "documents"
    entry: int = Field(primary_key=True, sa_type=_WIDE, sa_column_kwargs=_GIVEN)
    id: str = Field(unique=True)
    registration: int | None = Field(sa_type=_WIDE, index=True)
    job: str | None = Field(unique=True)
    document: bytes


class Grant(SQLModel, table=True):
    """An auditor whom the owner lets read one report's evidence."""

    __tablename__ = "grants"
    report: str = Field(primary_key=True)
    auditor: int = Field(primary_key=True, foreign_key="accounts.id")


class Sealed(SQLModel, table=True):
    __tablename__ = "vault"
    name: str = Field(primary_key=True)
    part: int = Field(primary_key=True)
    ciphertext: bytes


class Job(SQLModel, table=True):
    __tablename__ = "jobs"
    id: str = Field(primary_key=True)
    account: int = Field(foreign_key="accounts.id", index=True)
    registration: int = Field(sa_type=_WIDE)
    request_sha256: str
    state: str = Field(index=True)
    attempts: int = 0
    error: str | None = None
    submitted: float


class Heartbeat(SQLModel, table=True):
    __tablename__ = "heartbeats"
    worker: str = Field(primary_key=True)
    beats: int = Field(sa_type=_WIDE)
