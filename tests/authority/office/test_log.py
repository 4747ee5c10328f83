"""The log in the database, and what replaying it catches."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlmodel import SQLModel

from authority.office import Office, now
from authority.store import database
from authority.store.log import Log
from protocol.errors import ChainmarkError
from protocol.log import merkle
from protocol.log.checkpoint import Checkpoint
from protocol.log.entries import (
    ChallengeEntry,
    DrawEntry,
    RegistrationEntry,
    RootEntry,
    RulingEntry,
    parse_entry,
)
from tests.support.authority import challenged, cli, dishonestly_issued, enrolled, saved, verified


def filler(number):
    return RulingEntry(time=now(), payload_sha256=f"{number:064x}", seal_sha256="0" * 64)


def append(office, *entries):
    with office.writing() as ledger:
        for entry in entries:
            ledger.append(entry)
    return ledger.log.checkpoint


def execute(office, *statements):
    with office.engine.begin() as connection:
        for statement in statements:
            connection.execute(text(statement))


def check(office, *options):
    return cli("log", "verify", "--home", office.home.folder, *options)


def rewrite(office, edit):
    """What an authority that holds its own keys can do: rebuild the whole log, and sign that."""
    with office.reading() as session:
        entries = list(map(parse_entry, Log(session).leaves(0, 10**6)))
    execute(
        office,
        "DELETE FROM log_entries",
        "DELETE FROM log_nodes",
        "UPDATE log_head SET size=0, frontier=substr(frontier, 1, 0)",
    )
    append(office, *edit(entries))


def test_the_migrations_build_the_schema_that_the_code_expects(office):
    with office.engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == database.REVISION
        assert compare_metadata(context, SQLModel.metadata) == []
    execute(office, "UPDATE alembic_version SET version_num='9999'")
    with pytest.raises(ChainmarkError, match="newer version"):
        Office.open(office.home.folder)


def test_parallel_writers_make_one_history_with_every_proof(office):
    offices = [Office.open(office.home.folder) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        notes = list(pool.map(lambda number: append(offices[number % 4], filler(number)), range(40)))
    checkpoints = sorted(map(Checkpoint.parse, notes), key=lambda checkpoint: checkpoint.size)
    assert [checkpoint.size for checkpoint in checkpoints] == list(range(2, 42))
    last = checkpoints[-1]
    with office.reading() as session:
        log = Log(session)
        for index, leaf in enumerate(log.leaves(0, log.size)):
            merkle.verify_inclusion(
                merkle.leaf_hash(leaf), index, last.size, log.prove(index).hashes, last.root
            )
        for old in checkpoints:
            proof = log.prove_consistency(old.size, last.size)
            merkle.verify_consistency(old.size, old.root, last.size, last.root, proof)


def test_a_failed_transaction_leaves_no_entry(office):
    def fail():
        with office.writing() as ledger:
            ledger.append(filler(1))
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail()
    assert json.loads(check(office, "--json").stdout)["size"] == 1


@pytest.mark.parametrize(
    "statements",
    [
        ["UPDATE log_entries SET leaf=(SELECT leaf FROM log_entries WHERE entry=2) WHERE entry=3"],
        ["DELETE FROM log_entries WHERE entry=3"],
        ["DELETE FROM log_entries WHERE entry=6"],
        [f"UPDATE log_entries SET entry={to} WHERE entry={at}" for at, to in ((2, 99), (3, 2), (99, 3))],
        ["UPDATE log_head SET checkpoint='nothing'"],
    ],
    ids=["edited", "dropped", "truncated", "reordered", "unsigned"],
)
def test_a_changed_database_is_caught(office, statements):
    append(office, *map(filler, range(6)))
    assert check(office).exit_code == 0
    execute(office, *statements)
    assert check(office).exit_code == 1


@pytest.mark.parametrize(
    "edit",
    [
        lambda log: [*log[:3], filler(99), *log[4:]],
        lambda log: [*log[:3], *log[4:], filler(99)],
        lambda log: log[:-1],
        lambda log: [*log[:2], log[3], log[2], *log[4:]],
    ],
    ids=["edited", "dropped", "truncated", "reordered"],
)
def test_a_rewritten_history_is_caught_by_an_earlier_checkpoint(office, tmp_path, edit):
    append(office, *map(filler, range(6)))
    kept = tmp_path / "checkpoint.txt"
    assert check(office, "--save", kept).exit_code == 0
    held = kept.read_bytes()
    rewrite(office, edit)
    assert check(office).exit_code == 0
    for options in (("--since", kept), ("--since", kept, "--quick"), ("--save", kept)):
        assert check(office, *options).exit_code == 1
    assert kept.read_bytes() == held


def test_a_grown_log_extends_earlier_checkpoints_and_reports(office, case, tmp_path):
    report, _ = saved(verified(office, case.claim, case.marked), tmp_path)
    note = cli("log", "checkpoint", "--home", office.home.folder).stdout
    (kept := tmp_path / "checkpoint.txt").write_text(note.rstrip(), "utf-8-sig", newline="\r\n")
    append(office, *map(filler, range(5)))
    assert check(office, "--since", report, "--since", kept, "--quick").exit_code == 0
    assert json.loads(check(office, "--since", report, "--save", kept, "--json").stdout)["extends"] == 2
    assert Checkpoint.parse(kept.read_text()).size == 7
    assert check(office, "--save", report).exit_code == 2


BREACHES = {
    "second nonce": lambda log: ChallengeEntry(time=now(), registration=1, account=2, nonce="1" * 64),
    "challenge first": lambda log: ChallengeEntry(time=now(), registration=9, account=1, nonce="1" * 64),
    "registered again": lambda log: log.logged(1, RegistrationEntry).entry,
    "unsigned": lambda log: log.logged(1, RegistrationEntry).entry.model_copy(
        update={"commitment": "1" * 64}
    ),
    "stray draw": lambda log: DrawEntry(time=now(), registration=0),
}


@pytest.mark.parametrize("breach", BREACHES)
def test_an_entry_that_breaks_the_rules_is_caught(office, case, breach):
    challenged(office, enrolled(office, "Owner"), case.claim)
    with office.writing() as ledger:
        ledger.append(BREACHES[breach](ledger.log))
    result = check(office)
    assert (result.exit_code, "Entry 3 " in result.stdout) == (1, True)


def test_a_root_that_the_log_does_not_hold_is_caught(office):
    rewrite(office, lambda log: [RootEntry(time=now(), version=1, root_sha256="0" * 64)])
    assert check(office).exit_code == 1


@pytest.mark.parametrize(("challenges", "suspects", "code"), [(1, 2, 0), (1, 1, 1), (2, 2, 1)])
def test_a_report_that_miscounts_its_draws_is_caught(office, case, challenges, suspects, code):
    claim = challenged(office, enrolled(office, "Owner"), case.claim)
    first = verified(office, claim, case.independent)
    with office.writing() as ledger:
        index = ledger.append(first.report.challenged.draw)
    draws = {
        "entry": index,
        "log_size": index + 1,
        "trial": "1" * 64,
        "challenges": challenges,
        "suspects": suspects,
    }
    dishonestly_issued(office, first.document, lambda report: report["challenged"].update(draws=draws))
    assert check(office).exit_code == code
