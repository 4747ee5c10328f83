"""What the service refuses. Every address tried here is one of the test's own servers."""

import base64
import gzip
import json
import secrets

import httpx
import onnx
import pytest
from sqlmodel import select

from authority import accounts
from authority.endpoints.addresses import AddressPolicy
from authority.errors import BusyError
from authority.service import jobs
from authority.service.policy import Policy
from authority.store.tables import Issued, Job, Sealed
from owner_kit.client import AuthorityClient
from protocol.errors import ChainmarkError
from tests.support.authority import enrolled, new_office, register, running
from tests.support.classifiers import marked_model

LOOPBACK = Policy(AddressPolicy.allowing(["127.0.0.1"]))


def body_of(claim, **fields):
    return json.dumps({"claim": base64.b64encode(claim.to_bytes()).decode(), **fields}).encode()


def put(service, content, job=None, **headers):
    url = f"{service.url}/v1/verifications/{job or secrets.token_hex(16)}"
    return httpx.put(
        url, content=content, headers={"authorization": f"Bearer {service.tokens['owner']}", **headers}
    )


@pytest.fixture
def queued(office, case):
    """Accepts a request with no queue behind it, so that a test can run the job itself."""
    owner = enrolled(office, "Owner")
    register(office, owner, case.claim)

    def submit(policy=LOOPBACK, **fields):
        job = secrets.token_hex(16)
        jobs.submit(office, policy, owner, job, body_of(case.claim, **fields), lambda session, job: None)
        return job

    def status(job):
        with office.reading() as session:
            return jobs.statuses(session, owner, job)[0]

    submit.status = status
    return submit


def test_by_default_it_queries_no_loopback_target_and_limits_the_rate(tmp_path, case, serve_model):
    office, suspect = new_office(tmp_path), serve_model(marked_model(case.claim))
    with running(tmp_path, "serve", "--port", 0, "--rate", 2) as url, httpx.Client() as http:
        assert url.startswith("http://127.0.0.1:")
        client = AuthorityClient(url, accounts.enrol(office, "Owner"))
        for host in ("127.0.0.1", "localhost"):
            with pytest.raises(ChainmarkError, match="not a public address"):
                client.request(case.claim, suspect.model_url.replace("127.0.0.1", host))
        # Loopback in a spelling that only the check on the real connection can see.
        job = client.wait(client.request(case.claim, suspect.model_url.replace("127.0.0.1", "127.1")).id)
        assert (job.verdict or job.state) in ("inconclusive", "failed")
        assert suspect.requests == []
        statuses = {http.get(f"{url}/v1/log/checkpoint").status_code for _ in range(200)}
        assert 429 in statuses
        assert client.check().name == "Owner"


def test_a_worker_applies_its_own_address_policy(office, queued, case, serve_model):
    suspect = serve_model(marked_model(case.claim))
    jobs.run(office, Policy(), job := queued(url=suspect.model_url))
    assert (queued.status(job).state, suspect.requests) == ("failed", [])


def test_a_claimant_names_no_file_and_gives_no_recipe(service, case):
    url = service.suspect.model_url
    refused = {
        "must start with http": [
            {"url": str(case.model_file)},
            {"url": case.model_file.as_uri()},
            {"url": "http://["},
        ],
        "either a url or a model": [{}, {"url": url, "model": "AAAA"}],
        "not permitted": [{"url": url, "recipe": {}}, {"url": url, "labels": {"by": "table"}}],
        "authority's to set": [{"url": url, "headers": {"Host": "other"}}],
        "should match pattern": [{"url": url, "headers": {"X-Key": "hunter2\r\nHost: other"}}],
        "not base64": [{"url": url, "claim": "hunter2?"}],
        "truncated": [{"url": url, "claim": "AAAA"}],
    }
    for cause, requests in refused.items():
        for fields in requests:
            answer = put(service, json.dumps(json.loads(body_of(service.claim)) | fields))
            assert (answer.status_code, cause in answer.text, "hunter2" in answer.text) == (400, True, False)


def test_an_upload_may_not_name_an_external_file(office, queued, case, tmp_path):
    model = onnx.load(case.model_file)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    jobs.run(
        office,
        Policy(),
        job := queued(model=base64.b64encode((tmp_path / "model.onnx").read_bytes()).decode()),
    )
    assert "external files" in queued.status(job).error


def test_large_deep_and_compressed_bodies_are_refused(service):
    large = b" " * (2 << 20) + b"{}"
    assert put(service, large).status_code == 413
    assert put(service, iter([large])).status_code == 413
    assert put(service, gzip.compress(large), **{"content-encoding": "gzip"}).status_code == 415
    assert put(service, b"[" * 100_000).status_code == 400
    headers = {"authorization": f"Bearer {service.tokens['owner']}", "content-type": "application/json"}
    url = f"{service.url}/v1/reports/{service.job.report}/readers"
    for content, status in ((b" " * 70_000, 413), (iter([b" " * 70_000]), 413), (b"[" * 60_000, 400)):
        assert httpx.put(url, content=content, headers=headers).status_code == status


def test_a_request_sent_twice_is_one_job(service, case):
    job, body = secrets.token_hex(16), body_of(service.claim, url=case.independent)
    assert [put(service, body, job).status_code for _ in range(2)] == [202, 202]
    report = service.client.wait(job).report
    assert put(service, body, job).json()["report"] == report
    assert put(service, body_of(service.claim, url=case.marked), job).status_code == 409


def test_a_job_that_runs_twice_at_once_gets_one_report(office, queued, case, monkeypatch):
    job, verify, pending = queued(url=case.marked), jobs.verify, [True]

    def overtaken(*arguments, **options):
        if pending and pending.pop():
            jobs.run(office, LOOPBACK, job)
        return verify(*arguments, **options)

    monkeypatch.setattr(jobs, "verify", overtaken)
    jobs.run(office, LOOPBACK, job)
    with office.reading() as session:
        (report,) = session.exec(select(Issued.id)).all()
        assert set(session.exec(select(Sealed.name))) == {f"evidence/{report}"}
    assert queued.status(job).report == report


def test_a_job_that_keeps_killing_its_worker_is_given_up(office, queued, case):
    job = queued(url=case.marked)
    with office.writing() as ledger:
        ledger.session.get_one(Job, job).attempts = jobs.MAX_ATTEMPTS
    jobs.run(office, LOOPBACK, job)
    assert "cut short" in queued.status(job).error


def test_an_owner_may_have_only_so_many_requests_waiting(queued, case):
    policy = Policy(LOOPBACK.addresses, waiting=1)
    queued(policy, url=case.marked)
    with pytest.raises(BusyError):
        queued(policy, url=case.marked)
