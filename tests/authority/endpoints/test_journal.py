"""An interrupted examination resumes with the same recipe, and repeats no answered trigger."""

import signal
import stat
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import pytest

from authority.endpoints.journal import Journal
from authority.endpoints.recipe import Recipe
from authority.examination import Target, examine
from protocol.errors import ChainmarkError
from tests.support.classifiers import make_claim
from tests.support.endpoints import Recorder, Response, image_claim, oip, serving, triggers_of, verdict_on

EXAMINE = """
import signal, sys
from pathlib import Path
from authority.examination import Target, examine
from protocol.claim import Claim
from protocol.schemes import open_marks

signal.signal(signal.SIGINT, signal.default_int_handler)
claim = Claim.from_bytes(Path("claim").read_bytes())
examine(claim, open_marks(claim), Target(sys.argv[1], concurrency=1, batch=8), journal=Path("journal"))
"""


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


def test_a_spent_budget_resumes_where_it_stopped(claim, marked, journal):
    steps = []
    with serving(oip(model := Recorder(marked))) as server:
        first = verdict_on(claim, server.url, journal, budget=100)
        with journal.open("ab") as file:
            file.write(b'{"query":70,"lab')
        second = verdict_on(claim, server.url, journal, lambda *step: steps.append(step))
        requests = len(server.requests)
        third = verdict_on(claim, server.url, journal)
        assert len(server.requests) == requests
    assert (first.verdict, second.verdict, second.matches) == ("inconclusive", "verified", second.length)
    assert third.findings == second.findings
    assert (second.suspect.recipe, second.suspect.started) == (first.suspect.recipe, first.suspect.started)
    assert set(Counter(model.seen).values()) == {1}
    assert steps[-1] == (175, 175)
    assert stat.S_IMODE(journal.stat().st_mode) == 0o600


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_process_resumes(claim, marked, journal, stop):
    (journal.parent / "claim").write_bytes(claim.to_bytes())
    model, halfway, stopped = Recorder(marked), threading.Event(), threading.Event()
    triggers, app = triggers_of(claim), oip(model)

    def stalling(request):
        if stopped.is_set() or len(triggers & set(model.seen)) < 40:
            return app(request)
        halfway.set()
        stopped.wait()
        return Response(status=503)

    with serving(stalling) as server:
        command = [sys.executable, "-c", EXAMINE, server.url]
        with subprocess.Popen(command, cwd=journal.parent, stderr=subprocess.DEVNULL) as process:
            assert halfway.wait(120)
            process.send_signal(stop)
        stopped.set()
        result = verdict_on(claim, server.url, journal)
    assert (result.verdict, result.matches) == ("verified", result.length)
    assert set(Counter(model.seen).values()) == {1}


def test_images_survive_the_journal(journal):
    claim, marks = image_claim(lambda images: 255 - images)
    with serving(oip(lambda x: 255 - x, shape=(-1, -1, -1, 3))) as server:
        examine(claim, marks, Target(server.url), journal=journal)
        server.app = lambda request: None
        found = examine(claim, marks, Target(server.url), journal=journal)
    assert np.array_equal([a.image for a in found.transcript.marks["x"]], 255 - marks["x"].queries)


def test_a_failed_probe_is_not_frozen(claim, marked, journal):
    with serving(oip(lambda x: marked(x * 0))) as server:
        assert verdict_on(claim, server.url, journal).verdict == "inconclusive"
        assert not journal.exists()
        server.app = oip(marked)
        assert verdict_on(claim, server.url, journal).verdict == "verified"


def test_a_journal_serves_one_claim_suspect_and_recipe(claim, marked, journal):
    with serving(oip(marked)) as server:
        verdict_on(claim, server.url, journal, budget=100)
        kept = journal.read_bytes()
        for other, path in (
            (make_claim(), ""),
            (claim.challenged(bytes(32)), ""),
            (claim, "/v2/models/other"),
        ):
            with pytest.raises(ChainmarkError, match="another claim or suspect"):
                verdict_on(other, server.url + path, journal)
        with pytest.raises(ChainmarkError, match="another recipe"):
            verdict_on(claim, server.url, journal, recipe=Recipe(protocol="oip", dtype="uint8"))
    assert journal.read_bytes() == kept


@pytest.mark.parametrize("content", [b"my notes\n", b"my notes"])
def test_another_file_is_left_alone(journal, content):
    journal.write_bytes(content)
    with pytest.raises(ChainmarkError, match="not a journal"):
        Journal(journal, "")
    assert journal.read_bytes() == content


def test_two_runs_cannot_share_a_journal(journal):
    with Journal(journal, ""), pytest.raises(ChainmarkError, match="Another verification"):
        Journal(journal, "")
