"""Appending and proving at 1,000 entries and at 1,000,000, taken in turns. Needs about 600 MB of disk."""

import random
import statistics
import tempfile
import time
from pathlib import Path

from authority.monitor import check_whole, log_source
from authority.office import now
from authority.store.log import Log
from protocol.log import merkle
from protocol.log.checkpoint import Checkpoint
from protocol.log.entries import RulingEntry
from tests.support import postgres
from tests.support.authority import new_office, trust_of

SIZES = (1_000, 1_000_000)
BATCH = 10_000
APPENDS, PROOFS = 200, 2000


def entry(number):
    return RulingEntry(time=now(), payload_sha256=f"{number:064x}", seal_sha256="0" * 64)


def filled(folder, url, size):
    office = new_office(folder, url)
    root = trust_of(office).root
    for start in range(1, size, BATCH):
        with office.writing() as ledger:
            entries = [entry(number) for number in range(start, min(start + BATCH, size))]
            ledger.log.append(entries, root.origin, office.signing_key(root))
    return office


def append(office, size):
    """With the lock, the signed checkpoint and a durable commit."""
    with office.writing() as ledger:
        ledger.append(entry(size))


def prove(office, size):
    with office.reading() as session:
        return Log(session).prove(random.randrange(size))


def check(office, proof):
    with office.reading() as session:
        (leaf,) = Log(session).leaves(proof.index, proof.index + 1)
    head = Checkpoint.parse(proof.checkpoint)
    merkle.verify_inclusion(merkle.leaf_hash(leaf), proof.index, head.size, proof.hashes, head.root)


def measure(database, new_database, replay=False):
    with tempfile.TemporaryDirectory() as folder:
        offices = {size: filled(Path(folder, str(size)), new_database(), size) for size in SIZES}
        for operation, rounds in ((prove, PROOFS), (append, APPENDS)):
            times = {size: [] for size in SIZES}
            for _ in range(rounds):
                for size, office in offices.items():
                    start = time.perf_counter()
                    proof = operation(office, size)
                    times[size].append(1000 * (time.perf_counter() - start))
                    if proof:
                        check(office, proof)
            small, large = (statistics.median(times[size]) for size in SIZES)
            print(
                f"| {database} | {operation.__name__} | {small:.2f} | {large:.2f} | {large / small:.2f} |",
                flush=True,
            )
        if replay:
            with log_source(offices[SIZES[-1]].home.folder, None) as source:
                start = time.process_time()
                check_whole(source, source.trust(), [])
                print(f"Replaying the larger log took {time.process_time() - start:.0f} s of CPU.")


def main():
    random.seed(0)
    print("| Database | Operation | At 1,000, ms | At 1,000,000, ms | Ratio |\n|---|---|---|---|---|")
    if postgres.binaries():
        with postgres.cluster() as new_database:
            measure("PostgreSQL", new_database)
    measure("SQLite", lambda: None, replay=True)


if __name__ == "__main__":
    main()
