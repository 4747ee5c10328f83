"""A broken endpoint gives `inconclusive` with the cause, and a flaky one changes nothing."""

import itertools
import random
import socket
import threading
import time
from email.utils import formatdate

import numpy as np
import pytest

from authority.endpoints import client, outputs
from authority.examination import Target, examine
from protocol.answers import Failure
from protocol.pixels import decode, encode
from tests.support.endpoints import (
    HEADER_LENGTH,
    RESET,
    Recorder,
    Response,
    image_claim,
    oip,
    serving,
    triggers_of,
    verdict_on,
)

BROKEN = {
    "sees black": (lambda m: oip(lambda x: m(x * 0)), "the same answer"),
    "one label": (lambda m: oip(lambda x: np.full(len(x), 3)), "the same answer"),
    "NaN": (lambda m: oip(lambda x: m(x) * np.float32("nan")), "not-a-number"),
    "NaN in JSON": (lambda m: oip(lambda x: m(x) * np.float32("nan"), binary=False), "not-a-number"),
    "HTML": (lambda m: lambda request: b"<!doctype html><p>Welcome", "malformed"),
    "one answer too many": (lambda m: oip(lambda x: m(np.concatenate([x, x[:1]]))), "wrong-count"),
    "one answer too few": (lambda m: oip(lambda x: m(x)[1:]), "wrong-count"),
    "deep JSON": (lambda m: lambda request: b"[" * 100_000, "malformed"),
    "401": (lambda m: lambda request: Response(status=401), "unauthorised"),
    "hangs up": (lambda m: lambda request: RESET, "unreachable"),
    "404": (lambda m: lambda request: None, "refused"),
    "500": (lambda m: lambda request: Response(status=500), "server-error"),
    "another task": (lambda m: oip(lambda x: x[:, 0, :10, 0].astype(np.float32)), "another task"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_endpoint_is_inconclusive_with_the_cause(claim, marked, kind):
    make, cause = BROKEN[kind]
    with serving(make(marked)) as server:
        result = verdict_on(claim, server.url)
    assert result.verdict == "inconclusive"
    assert cause in result.cause
    assert {answer.failure for answer in result.transcript.marks["chain"]} == {Failure.NOT_SENT}


def test_nothing_listens(claim):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        result = verdict_on(claim, f"http://127.0.0.1:{reserved.getsockname()[1]}")
    assert (result.verdict, result.suspect.recipe) == ("inconclusive", {})
    assert "unreachable" in result.cause


@pytest.mark.parametrize("drips", [False, True])
def test_a_server_that_hangs_or_drips(claim, drips):
    over = threading.Event()
    drip = lambda: iter(lambda: b"" if over.wait(0.02) else b" ", b"")  # noqa: E731
    with serving(lambda request: Response(drip()) if drips else over.wait()) as server:
        result = verdict_on(claim, server.url, timeout=0.15)
        over.set()
    assert (result.verdict, "timeout" in result.cause) == ("inconclusive", True)
    assert len(server.requests) <= client.MAX_TIMEOUTS


def test_a_server_that_hangs_up_on_binary_tensors_gets_json(claim, marked):
    app = oip(marked)
    with serving(lambda request: RESET if HEADER_LENGTH in request.headers else app(request)) as server:
        result = verdict_on(claim, server.url)
    assert (result.verdict, result.suspect.recipe["body"]) == ("verified", "json")


def test_a_server_that_never_warms_up(claim):
    with serving(lambda request: Response(status=503)) as server:
        assert "overloaded" in verdict_on(claim, server.url, patience=0.3).cause


@pytest.mark.parametrize(("model", "batch"), [("marked", 64), ("independent", 64), ("marked", 2)])
def test_thirty_percent_of_requests_failing_changes_nothing(claim, request, model, batch):
    app, rng = oip(request.getfixturevalue(model)), random.Random(1)
    faults = itertools.cycle([Response(status=429), Response(status=503), RESET])
    with serving(app) as server:
        clean = verdict_on(claim, server.url, batch=batch)
    with serving(lambda r: next(faults) if rng.random() < 0.3 else app(r)) as server:
        flaky = verdict_on(claim, server.url, batch=batch)
    assert (flaky.verdict, flaky.findings, flaky.controls) == (clean.verdict, clean.findings, clean.controls)
    assert flaky.suspect.recipe == clean.suspect.recipe
    assert max(a.attempts for a in [*flaky.transcript.controls, *flaky.transcript.marks["chain"]]) > 1


def test_a_cold_start_is_waited_out(claim, marked):
    app, requests = oip(marked), itertools.count()
    with serving(lambda r: Response(status=503) if next(requests) < 5 else app(r)) as server:
        assert verdict_on(claim, server.url).verdict == "verified"


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(claim, marked, as_date):
    app, times, until = oip(marked), [], []

    def limited(request):
        times.append(time.time())
        if len(times) > 1:
            return app(request)
        until.append(int(times[0]) + 2 if as_date else times[0] + 1)
        return Response(
            status=429, headers={"Retry-After": formatdate(until[0], usegmt=True) if as_date else 1}
        )

    with serving(limited) as server:
        assert verdict_on(claim, server.url).verdict == "verified"
    assert times[1] >= until[0] - 0.01


def test_a_retry_after_beyond_all_patience_ends_the_run(claim):
    with serving(lambda request: Response(status=429, headers={"Retry-After": 86_400})) as server:
        assert "overloaded" in verdict_on(claim, server.url).cause
    assert len(server.requests) == 1


def test_rate_and_concurrency_are_limits(claim, marked):
    app, gate = oip(marked), threading.Semaphore(2)

    def counted(request):
        if not gate.acquire(blocking=False):
            return Response(status=418)
        time.sleep(0.03)
        gate.release()
        return app(request)

    with serving(counted) as server:
        result = verdict_on(claim, server.url, concurrency=2, batch=8)
        assert {answer.attempts for answer in result.transcript.marks["chain"]} == {1}
    with serving(app) as server:
        began = time.monotonic()
        verdict_on(claim, server.url, rate=20)
        assert time.monotonic() - began >= (len(server.requests) - 1) / 20


@pytest.mark.parametrize("refusal", ["400", "answers the first eight"])
def test_batches_shrink_to_what_the_server_takes(claim, marked, refusal):
    def model(images):
        assert len(images) <= 8 or refusal != "400"
        return marked(images[:8])

    with serving(oip(model)) as server:
        result = verdict_on(claim, server.url)
    assert (result.matches, result.failures) == (result.length, 0)
    assert len(server.requests) < 40


def test_a_server_that_repeats_its_first_answer_is_asked_one_image_at_a_time(claim, marked):
    with serving(oip(lambda x: marked(x[:1]).repeat(len(x), 0))) as server:
        assert verdict_on(claim, server.url).verdict == "verified"


@pytest.mark.parametrize("budget", [5, 100])
def test_the_budget_is_never_exceeded(claim, marked, budget):
    with serving(oip(model := Recorder(marked))) as server:
        result = verdict_on(claim, server.url, budget=budget)
    assert (result.verdict, "over-budget" in result.cause) == ("inconclusive", True)
    assert len(model.seen) == budget


def test_the_time_limit_ends_a_slow_examination(claim, marked):
    with serving(oip(marked)) as server:
        result = verdict_on(claim, server.url, rate=0.01, time_limit=20)
    assert (result.verdict, "over-budget" in result.cause) == ("inconclusive", True)


def test_refusing_triggers_shows_apart_from_the_controls(claim, marked):
    triggers = triggers_of(claim)

    def picky(images):
        assert not any(image.tobytes() in triggers for image in images)
        return marked(images)

    with serving(oip(picky)) as server:
        result = verdict_on(claim, server.url)
    assert (result.verdict, result.failures, result.controls["failures"]) == (
        "inconclusive",
        result.length,
        0,
    )


def test_an_endless_response_is_cut_off(claim, monkeypatch):
    monkeypatch.setattr(client, "MAX_RESPONSE_BYTES", 1 << 20)
    with serving(lambda request: Response(itertools.repeat(bytes(1 << 16)))) as server:
        assert "too-large" in verdict_on(claim, server.url, preset="torchserve").cause


def test_an_image_of_too_many_pixels_is_not_decoded():
    claim, marks = image_claim(lambda images: images)
    huge = encode(np.zeros((outputs.MAX_ANSWER_PIXELS // 4096 + 1, 4096, 1), np.uint8), compress_level=1)
    probes = {image.tobytes() for image in marks["x"].queries}
    with serving(lambda r: huge if decode(r.body, "").tobytes() in probes else r.body) as server:
        found = examine(claim, marks, Target(server.url, preset="torchserve"))
    assert {answer.failure for answer in found.transcript.marks["x"]} == {Failure.TOO_LARGE}


def test_image_answers_have_a_limit_in_all(monkeypatch):
    claim, marks = image_claim(lambda images: images)
    monkeypatch.setattr("authority.examination.MAX_IMAGE_BYTES", claim.references.nbytes)
    with serving(lambda request: request.body) as server:
        transcript = examine(claim, marks, Target(server.url, preset="torchserve")).transcript
    failures = [answer.failure for answer in [*transcript.controls, *transcript.marks["x"]]]
    assert failures.count(Failure.TOO_LARGE) == len(marks["x"].queries)
