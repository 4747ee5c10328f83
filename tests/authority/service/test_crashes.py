"""Workers and the server, killed with SIGKILL in the middle of their work."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest

from authority import accounts
from authority.monitor import check_whole, log_source
from authority.store.log import Log
from owner_kit.client import AuthorityClient
from protocol.log.checkpoint import InclusionProof
from protocol.log.entries import ReportEntry, parse_entry
from protocol.reports.audit import audit_document, audit_evidence, read_document
from tests.support.authority import running, start, trust_of
from tests.support.classifiers import independent_model, make_claim, marked_model
from tests.support.endpoints import oip, scorer, serving
from tests.support.postgres import free_port
from tests.support.servers import kill, ready

pytestmark = pytest.mark.slow

REQUESTS, KILLS = 200, 30
ALLOW = ("--allow", "127.0.0.1")


def test_a_dead_worker_s_job_is_taken_over_and_its_draw_still_counts(office):
    home, queried, released = office.home.folder, threading.Event(), threading.Event()
    with running(home, "serve", "--port", 0, "--no-worker", *ALLOW) as url, ExitStack() as stack:
        client = AuthorityClient(url, accounts.enrol(office, "Owner"))
        claim = client.challenge(make_claim("paper"))
        model = oip(scorer(marked_model(claim)))

        def held(request):
            queried.set()
            released.wait(60)
            return model(request)

        job = client.request(claim, stack.enter_context(serving(held)).url)
        with running(home, "worker", *ALLOW):
            assert queried.wait(120)
        released.set()
        with running(home, "worker", *ALLOW):
            report = client.wait(job.id).report
        audited = audit_document(read_document(client.report(report)), trust_of(office))
    assert (audited.predicate.assessment.verdict, audited.predicate.challenged.draws.suspects) == (
        "verified",
        2,
    )


def test_every_accepted_request_ends_in_exactly_one_report(office):
    home, port = office.home.folder, free_port()
    commands = [("serve", "--port", port, "--no-worker", *ALLOW), *[("worker", *ALLOW)] * 3]
    processes, checkpoints, finished = (
        [start(home, *command) for command in commands],
        set(),
        threading.Event(),
    )

    def watch():
        with httpx.Client() as http:
            while not finished.wait(0.2):
                with suppress(httpx.HTTPError):
                    checkpoints.add(http.get(f"{url}/v1/log/checkpoint").raise_for_status().text)

    with ExitStack() as stack:
        stack.callback(lambda: list(map(kill, processes)))
        url, *_ = map(ready, processes)
        pool = stack.enter_context(ThreadPoolExecutor(REQUESTS + 1))
        stack.callback(finished.set)
        token = accounts.enrol(office, "Owner")
        client, *senders = (AuthorityClient(url, token) for _ in range(1 + REQUESTS))
        claim = client.challenge(make_claim("paper", controls=30))
        assert all(sender.check() for sender in senders)
        suspects = {"verified": marked_model(claim), "not-verified": independent_model(claim)}
        urls = {verdict: stack.enter_context(slowly(model)).url for verdict, model in suspects.items()}
        expected = list(suspects) * (REQUESTS // 2)
        pool.submit(watch)
        requests = [
            pool.submit(sender.request, claim, urls[verdict])
            for sender, verdict in zip(senders, expected, strict=True)
        ]

        # Paced by the log, so that the kills fall among the work on a machine of any speed.
        chance, unfinished = random.Random(0), []
        for number in range(KILLS):
            deadline = time.monotonic() + 240
            while len(reports_in(office)) < number * REQUESTS // (2 * KILLS):
                assert time.monotonic() < deadline, "the workers have stopped making reports"
                time.sleep(0.05)
            victim = number % len(processes)
            if number >= len(processes):
                ready(processes[victim])
            time.sleep(chance.uniform(0.2, 0.6))
            unfinished.append(REQUESTS - len(reports_in(office)))
            kill(processes[victim])
            processes[victim] = start(home, *commands[victim])

        jobs = [client.wait(request.result().id) for request in requests]
        assert [job.verdict for job in jobs] == expected
        assert len(client.jobs()) == REQUESTS
        documents = [read_document(client.report(job.report)) for job in jobs]
        evidence = [client.evidence(job.report) for job in jobs]

    trust = trust_of(office)
    assert Counter(reports_in(office)) == Counter(job.report for job in jobs)
    assert len({job.report for job in jobs}) == REQUESTS
    for document, data in zip(documents, evidence, strict=True):
        audit_evidence(audit_document(document, trust).predicate, data, trust, None)
        checkpoints.add(InclusionProof.parse(document.log[0]).checkpoint)
    with log_source(home, None) as source:
        _, head = check_whole(source, trust, list(checkpoints))
    repeated = head.size - 3 - 2 * REQUESTS
    print(f"{repeated} runs cut short, {len(checkpoints)} checkpoints, unfinished at each kill: {unfinished}")
    assert repeated > 0, "no kill fell on a running job"


def slowly(model):
    """So that a worker is nearly always in the middle of a job."""
    app = oip(scorer(model))
    return serving(lambda request: time.sleep(0.2) or app(request))


def reports_in(office):
    with office.reading() as session:
        entries = map(parse_entry, Log(session).leaves(0, 10**6))
        return [entry.payload_sha256 for entry in entries if isinstance(entry, ReportEntry)]
