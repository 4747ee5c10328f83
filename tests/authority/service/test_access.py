"""Every route, tried by those with no business there."""

import base64

import httpx
import pytest
from sqlmodel import SQLModel, select

from authority import accounts
from authority.store.tables import Heartbeat
from protocol.schemes.chain import Chain
from tests.support.authority import cli

PUBLIC = [
    "GET /",
    "GET /claims/{index}",
    "GET /docs",
    "GET /reports/{report}",
    "GET /trust.json",
    "GET /v1/log/checkpoint",
    "GET /v1/log/consistency",
    "GET /v1/log/entries",
    "GET /v1/log/inclusion",
    "GET /v1/reports/{report}",
]
# What another owner, and an auditor whom the owner did not name, are answered.
ENROLLED = {
    "GET /v1/me": (200, 200),
    "GET /v1/claims/{owner_key}/{commitment}": (404, 403),
    "PUT /v1/claims/{owner_key}/{commitment}": (409, 403),
    "POST /v1/claims/{owner_key}/{commitment}/challenge": (404, 403),
    "GET /v1/verifications": (200, 403),
    "GET /v1/verifications/{job}": (404, 403),
    "PUT /v1/verifications/{job}": (404, 403),
    "GET /v1/reports/{report}/evidence": (404, 404),
    "GET /v1/reports/{report}/readers": (404, 403),
    "PUT /v1/reports/{report}/readers": (404, 403),
}


@pytest.fixture(scope="module")
def http():
    with httpx.Client() as client:
        yield client


@pytest.fixture
def call(service, http):
    """With all that the owner would send, even the claim, and only the token different."""
    claim = service.claim
    names = {
        "index": service.job.registration,
        "report": service.job.report,
        "job": service.job.id,
        "owner_key": claim.terms.owner_key,
        "commitment": claim.commitment.hex(),
    }
    bodies = {
        "claims": {"signature": claim.signature.hex()},
        "verifications": {
            "claim": base64.b64encode(claim.to_bytes()).decode(),
            "url": service.suspect.model_url,
        },
        "reports": {"auditors": [service.names["outsider"]]},
    }

    def send(route, token):
        method, path = route.format(**names).split()
        return http.request(
            method,
            service.url + path,
            params={"index": 1, "old": 1, "new": 2},
            json=bodies[path.split("/")[2]] if method == "PUT" else None,
            headers={"authorization": f"Bearer {token}"} if token else {},
        )

    return send


def everything_stored(service):
    tables = [table for table in SQLModel.metadata.sorted_tables if table is not Heartbeat.__table__]
    with service.office.engine.connect() as connection:
        return {table.name: set(connection.execute(select(*table.columns))) for table in tables}


def secrets_in(data, service):
    claim = service.claim
    words = [claim.terms.secret, claim.key("chain").hex(), "hunter2", *service.tokens.values()]
    pixels = [Chain(claim).queries[0].tobytes(), claim.controls[0].tobytes()]
    found = [
        secret for secret in (*(word.encode() for word in words), *(p[:48] for p in pixels)) if secret in data
    ]
    return found + [secret for secret in (base64.b64encode(claim.to_bytes())[:200],) if secret in data]


def test_every_route_is_listed_here(service, http):
    paths = http.get(f"{service.url}/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == {*PUBLIC, *ENROLLED}


@pytest.mark.parametrize("route", [*PUBLIC, *ENROLLED])
def test_others_get_no_secret_and_change_nothing(service, call, route):
    before = everything_stored(service)
    tokens = (None, "cm_guessed", service.tokens["other"], service.tokens["outsider"])
    answers = [call(route, token) for token in tokens]
    assert [answer.status_code for answer in answers] == (
        [401, 401, *ENROLLED[route]] if route in ENROLLED else [200] * 4
    )
    for answer in answers:
        assert secrets_in(answer.content, service) == []
        assert service.job.id not in answer.text
    assert everything_stored(service) == before


def test_evidence_goes_to_the_owner_and_the_auditors_that_they_name(service, call):
    route = "GET /v1/reports/{report}/evidence"
    for who in ("owner", "auditor"):
        assert secrets_in(call(route, service.tokens[who]).content, service)
    service.client.readers(service.job.report, [])
    assert call(route, service.tokens["auditor"]).status_code == 404
    service.client.readers(service.job.report, [service.names["auditor"]])


def test_no_secret_rests_in_the_clear(service):
    stored = everything_stored(service)
    cells = [cell for rows in stored.values() for row in rows for cell in row]
    data = b"".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells)
    data += b"".join(path.read_bytes() for path in service.office.home.folder.rglob("*") if path.is_file())
    assert secrets_in(data, service) == []
    assert {name.split("/")[0] for name, *_ in stored["vault"]} == {"evidence"}


def test_a_revoked_or_replaced_token_stops_at_once(service, call):
    home = ("--home", service.office.home.folder)
    first = accounts.enrol(service.office, "Zoë  Ltd ")
    assert call("GET /v1/me", first).json() == {"name": "Zoë Ltd", "role": "owner"}
    assert cli("enrol", "Zoe\u0308 Ltd", *home).exit_code == 2
    second = cli("enrol", "Zoë Ltd", "--new-token", *home).stdout.split()[0]
    assert [call("GET /v1/me", token).status_code for token in (first, second)] == [401, 200]
    assert cli("revoke", "Zoë Ltd", *home).exit_code == 0
    assert call("GET /v1/me", second).status_code == 401
    assert "revoked  Zoë Ltd" in cli("accounts", *home).stdout
    assert cli("enrol", "Clear\x1b[2J", *home).exit_code == 2
