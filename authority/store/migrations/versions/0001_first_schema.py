"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

WIDE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("token_sha256", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
        sa.UniqueConstraint("token_sha256"),
    )
    op.create_table(
        "documents",
        sa.Column("entry", WIDE, autoincrement=False, nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("registration", WIDE, nullable=True),
        sa.Column("job", sa.String(), nullable=True),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("entry"),
        sa.UniqueConstraint("id"),
        sa.UniqueConstraint("job"),
    )
    op.create_index(op.f("ix_documents_registration"), "documents", ["registration"], unique=False)
    op.create_table(
        "draws",
        sa.Column("entry", WIDE, autoincrement=False, nullable=False),
        sa.Column("registration", WIDE, nullable=False),
        sa.Column("trial", sa.String(), nullable=True),
        sa.Column("report", WIDE, nullable=True),
        sa.PrimaryKeyConstraint("entry"),
    )
    op.create_index(op.f("ix_draws_registration"), "draws", ["registration"], unique=False)
    op.create_table(
        "heartbeats",
        sa.Column("worker", sa.String(), nullable=False),
        sa.Column("beats", WIDE, nullable=False),
        sa.PrimaryKeyConstraint("worker"),
    )
    op.create_table(
        "log_entries",
        sa.Column("entry", WIDE, autoincrement=False, nullable=False),
        sa.Column("leaf", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("entry"),
    )
    op.create_table(
        "log_head",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("size", WIDE, nullable=False),
        sa.Column("frontier", sa.LargeBinary(), nullable=False),
        sa.Column("checkpoint", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "log_nodes",
        sa.Column("node", WIDE, autoincrement=False, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("node"),
    )
    op.create_table(
        "trust_roots",
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("signed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("version"),
    )
    op.create_table(
        "vault",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("ciphertext", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("name", "part"),
    )
    op.create_table(
        "grants",
        sa.Column("report", sa.String(), nullable=False),
        sa.Column("auditor", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["auditor"],
            ["accounts.id"],
        ),
        sa.PrimaryKeyConstraint("report", "auditor"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("account", sa.Integer(), nullable=False),
        sa.Column("registration", WIDE, nullable=False),
        sa.Column("request_sha256", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("submitted", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(
            ["account"],
            ["accounts.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_jobs_account"), "jobs", ["account"], unique=False)
    op.create_index(op.f("ix_jobs_state"), "jobs", ["state"], unique=False)
    op.create_table(
        "registrations",
        sa.Column("entry", WIDE, autoincrement=False, nullable=False),
        sa.Column("commitment", sa.String(), nullable=False),
        sa.Column("owner_key", sa.String(), nullable=False),
        sa.Column("account", sa.Integer(), nullable=False),
        sa.Column("challenge", WIDE, nullable=True),
        sa.ForeignKeyConstraint(
            ["account"],
            ["accounts.id"],
        ),
        sa.PrimaryKeyConstraint("entry"),
        sa.UniqueConstraint("commitment", "owner_key"),
    )
    op.create_index(op.f("ix_registrations_account"), "registrations", ["account"], unique=False)
    head = sa.table("log_head", *map(sa.column, ("id", "size", "frontier", "checkpoint")))
    op.bulk_insert(head, [{"id": 1, "size": 0, "frontier": b"", "checkpoint": ""}])
