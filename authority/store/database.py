"""Connecting to SQLite or PostgreSQL, and bringing the schema up to date."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from protocol.errors import ChainmarkError, first_line

REVISION = "0001"
LOCK_WAIT_SECONDS = 120
_MIGRATION_LOCK = int.from_bytes(b"chainmrk")


def connect(url: str) -> Engine:
    """An engine on the current schema."""
    parsed = _parse(url)
    sqlite = parsed.get_backend_name() == "sqlite"
    engine = create_engine(
        parsed,
        connect_args={"timeout": LOCK_WAIT_SECONDS} if sqlite else {"connect_timeout": 10},
        pool_pre_ping=not sqlite,
        pool_timeout=LOCK_WAIT_SECONDS,
        hide_parameters=True,
    )
    if sqlite:
        event.listen(engine, "connect", _tune_sqlite)
    try:
        if _revision(engine) != REVISION:
            _migrate(engine)
    except DBAPIError as error:
        raise ChainmarkError(
            f"The database did not open ({first_line(error.orig or error)}). Check it and its URL."
        ) from None
    return engine


def _parse(url: str) -> URL:
    try:
        parsed = make_url(url)
        if parsed.get_backend_name() in ("postgres", "postgresql"):
            return parsed.set(drivername="postgresql+psycopg")
        if parsed.get_backend_name() == "sqlite" and parsed.database:
            return parsed
    except (ArgumentError, ValueError):
        pass
    raise ChainmarkError("The database URL must be postgresql://USER@HOST/NAME or sqlite:///FILE.")


def _tune_sqlite(connection: Any, _: Any) -> None:
    # A checkpoint that was handed out must survive a power cut, or the log would later contradict it.
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;")


def _revision(engine: Engine) -> str | None:
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def _migrate(engine: Engine) -> None:
    from alembic import command, config, util  # Slow to import, and seldom needed.

    settings = config.Config()
    settings.set_main_option(
        "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
    )
    with engine.begin() as connection:
        sqlite = engine.dialect.name == "sqlite"
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if sqlite else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
        )
        settings.attributes["connection"] = connection
        try:
            command.upgrade(settings, "head")
        except util.CommandError:
            raise ChainmarkError("The database was made by a newer version. Upgrade Chainmark.") from None
