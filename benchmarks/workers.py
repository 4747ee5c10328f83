"""A batch of verifications on one worker and on three, against a suspect that takes 50 ms a request.

An optional argument gives the number of rounds.
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from authority import accounts
from owner_kit.client import AuthorityClient
from tests.support import postgres
from tests.support.authority import new_office, running, start
from tests.support.classifiers import make_claim, marked_model
from tests.support.endpoints import oip, scorer, serving
from tests.support.servers import kill, ready

REQUESTS = 36
LATENCY = 0.05
ALLOW = ("--allow", "127.0.0.1")


def batch_seconds(home, client, claim, url, workers, at_once):
    """From the first request to the last report, on workers that have each run a job already."""

    def run(count):
        jobs = [client.request(claim, url) for _ in range(count)]
        assert {client.wait(job.id).verdict for job in jobs} == {"verified"}

    processes = [start(home, "worker", *ALLOW, "--jobs", at_once) for _ in range(workers)]
    try:
        list(map(ready, processes))
        time.sleep(1.5)  # A new worker finds its queue within a second.
        run(2 * workers * at_once)
        begun = time.perf_counter()
        run(REQUESTS)
        return time.perf_counter() - begun
    finally:
        list(map(kill, processes))


def measure(database, database_url, rounds):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        office = new_office(home, database_url)
        url = stack.enter_context(running(home, "serve", "--port", 0, "--no-worker", *ALLOW))
        client = AuthorityClient(url, accounts.enrol(office, "Owner"))
        claim = client.challenge(make_claim(controls=120))
        model = oip(scorer(marked_model(claim)))
        suspect = stack.enter_context(serving(lambda request: time.sleep(LATENCY) or model(request)))
        for at_once in (1, 4):
            runs = [
                [batch_seconds(home, client, claim, suspect.url, workers, at_once) for workers in (1, 3)]
                for _ in range(rounds)
            ]
            one, three = map(statistics.median, zip(*runs, strict=True))
            print(f"| {database} | {at_once} | {one:.1f} | {three:.1f} | {one / three:.2f} |", flush=True)


def main(rounds=3):
    print("| Database | `--jobs` | 1 worker, s | 3 workers, s | Speed-up |\n|---|---|---|---|---|")
    measure("SQLite", None, rounds)
    if postgres.binaries():
        with postgres.cluster() as new_database:
            measure("PostgreSQL", new_database(), rounds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
