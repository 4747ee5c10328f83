"""The service, as an owner and an auditor use it."""

import json
import stat
from fractions import Fraction

import pytest
from click.testing import CliRunner

from owner_kit.cli import main
from owner_kit.client import AuthorityClient
from protocol.errors import ChainmarkError
from protocol.verdict import Standing
from tests.support.authority import cli
from tests.support.classifiers import make_claim
from tests.support.postgres import free_port


@pytest.fixture
def owner_kit(service):
    def run(*arguments, who="owner"):
        environment = {"AUTHORITY_URL": service.url, "AUTHORITY_TOKEN": service.tokens.get(who)}
        return CliRunner().invoke(main, list(map(str, arguments)), env=environment)

    return run


def test_register_request_status_fetch_share_and_audit(service, owner_kit, case, tmp_path):
    out, report = case.claim_file.with_suffix(""), tmp_path / "report.json"
    first, again = (
        json.loads(owner_kit("register", path, "--json").stdout) for path in (out, case.claim_file)
    )
    assert first == again
    job = json.loads(owner_kit("request", out, "--model", case.independent, "--json").stdout)["id"]
    assert owner_kit("status", job, "--wait").exit_code == 1
    assert job in owner_kit("status").stdout.splitlines()[0]
    fetched = json.loads(owner_kit("fetch", job, "--out", report, "--json").stdout)
    assert fetched["registered"]["registration"]["index"] == first["registration"]
    assert fetched["supplied_by"] == f"the claimant, {service.names['owner']}"
    assert stat.S_IMODE(report.with_suffix(".evidence").stat().st_mode) == 0o600
    assert owner_kit("fetch", job, "--out", report).exit_code == 2

    for who in ("auditor", "stranger"):
        assert owner_kit("fetch", fetched["id"], "--out", tmp_path / f"{who}.json", who=who).exit_code == 0
        assert not (tmp_path / f"{who}.evidence").exists()
    assert owner_kit("share", fetched["id"], "--with", service.names["other"]).exit_code == 2
    assert owner_kit("share", fetched["id"], "--with", service.names["auditor"]).exit_code == 0
    owner_kit("fetch", fetched["id"], "--out", tmp_path / "shared.json", who="auditor")
    trust = ("--trust", service.office.home.trust_file)
    assert (
        cli("audit", tmp_path / "shared.json", *trust, "--evidence", tmp_path / "shared.evidence").exit_code
        == 0
    )


def test_an_uploaded_model_is_run_and_a_bad_one_refused(owner_kit, case, tmp_path):
    result = owner_kit(
        "request", case.claim_file, "--model", case.model_file, "--out", tmp_path / "a.json", "--json"
    )
    assert (result.exit_code, json.loads(result.stdout)["suspect"]["location"]) == (0, "upload.onnx")
    result = owner_kit("request", case.claim_file, "--model", case.claim_file, "--out", tmp_path / "b.json")
    assert (result.exit_code, "not an ONNX model" in result.stderr, "/tmp" in result.stderr) == (
        2,
        True,
        False,
    )


def test_a_credential_reaches_the_suspect(service):
    assert {request.headers["X-Api-Key"] for request in service.suspect.requests[:3]} == {
        "hunter2-credential"
    }


def test_the_command_line_and_the_service_share_one_log(service, case, tmp_path):
    claim = service.client.challenge(make_claim("paper"))
    (tmp_path / "out.claim").write_bytes(claim.to_bytes())
    home, report = service.office.home, tmp_path / "report.json"
    arguments = ("--model", case.independent, "--claim", tmp_path / "out.claim", "--out", report, "--json")
    summary = json.loads(cli("verify", "--home", home.folder, *arguments).stdout)
    assert service.client.report(summary["id"]) == report.read_bytes()
    assert service.client.standing(claim).draws == 2 * summary["draws"]
    remote = ("log", "verify", "--url", service.url, "--since", report)
    for depth in ((), ("--quick",)):
        assert cli(*remote, "--trust", home.trust_file, *depth).exit_code == 0
    assert cli(*remote).exit_code == 2


def test_a_challenge_is_given_once_and_sets_the_standing(service):
    client, claim = AuthorityClient(service.url, service.tokens["other"]), make_claim("paper")
    assert client.standing(claim) == Standing()
    challenged = client.challenge(claim)
    assert client.challenge(challenged).nonce == challenged.nonce
    assert client.standing(challenged) == Standing(1, Fraction(1, 10**9))
    assert client.standing(claim.challenged(bytes(32))) == Standing()


def test_check_names_what_is_wrong(service):
    assert service.client.check().role == "owner"
    causes = {
        "is not set": (service.url, None),
        "was revoked": (service.url, "cm_wrong"),
        "auditor's": (service.url, service.tokens["auditor"]),
        "could not be reached": (f"http://127.0.0.1:{free_port()}", "cm_any"),
        "not as an authority": (service.suspect.url, "cm_any"),
        "should look like": ("authority.invalid", "cm_any"),
    }
    for cause, arguments in causes.items():
        with pytest.raises(ChainmarkError, match=cause):
            AuthorityClient(*arguments).check()
    with pytest.raises(ChainmarkError, match="Plain HTTP"):
        AuthorityClient("http://authority.invalid", "cm_any")
