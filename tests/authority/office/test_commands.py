"""init, table and verify, as an operator types them."""

import base64
import json
import stat
import subprocess
import sys

import pytest

from protocol.schemes.chain import Chain
from tests.support.authority import cli, start
from tests.support.classifiers import marked_model
from tests.support.endpoints import Recorder, Response, oip, scorer, serving, triggers_of


def run_verify(office, case, model, out, *more):
    return cli(
        "verify",
        "--home",
        office.home.folder,
        "--model",
        model,
        "--claim",
        case.claim_file,
        "--out",
        out,
        *more,
    )


def assert_refused(result, cause):
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("classes", "options", "row"),
    [
        (2, "", (135, 130)),
        (5, "", (55, 52)),
        (20, "", (29, 27)),
        (50, "", (23, 21)),
        (10, "", (37, 35)),
        (100, "", (20, 18)),
        (10, "--survival 0.7 --forgery 2^-128", (115, 69)),
        (10, "--survival 50% --forgery 2**-128", (239, 102)),
        (1000, "--survival .5 --forgery 2^(-128)", (52, 18)),
        # Exactly at the bound, where a float would land on either side.
        (10, "--survival 1 --forgery 1E-32", (32, 32)),
        (2, "--survival 1 --forgery 2^-128", (128, 128)),
    ],
)
def test_table(classes, options, row):
    result = json.loads(cli("table", "--classes", classes, *options.split(), "--json").stdout)
    assert (result["length"], result["threshold"]) == row


@pytest.mark.parametrize(
    "options", ["--forgery 1e-999999999", "--forgery 0", "--survival 0,99", "--survival 0.1"]
)
def test_table_refuses_what_it_cannot_plan(options):
    assert_refused(cli("table", "--classes", 10, *options.split()), "Error")


def test_init_keeps_secrets_private_and_never_runs_twice(tmp_path):
    assert cli("init", "--home", tmp_path).exit_code == 0
    trust = (tmp_path / "trust.json").read_bytes()
    assert b"PRIVATE" not in trust
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o700
    assert {stat.S_IMODE(key.stat().st_mode) for key in tmp_path.glob("private/*.pem")} == {0o600}
    assert_refused(cli("init", "--home", tmp_path), "already holds an authority")
    assert (tmp_path / "trust.json").read_bytes() == trust
    (tmp_path / "trust.json").unlink()
    assert cli("init", "--home", tmp_path).exit_code == 0
    assert (tmp_path / "trust.json").read_bytes() == trust


def test_a_home_never_works_on_another_database(office, tmp_path, monkeypatch):
    taken = office.home.database_url()
    assert_refused(cli("init", "--home", tmp_path / "second", "--database", taken), "another authority")
    monkeypatch.setenv("AUTHORITY_DATABASE_URL", f"sqlite:///{tmp_path}/empty.db")
    assert_refused(cli("enrol", "Owner", "--home", office.home.folder), "does not belong")


def test_each_verdict_has_its_exit_code_and_is_logged(office, case, tmp_path):
    with serving(lambda request: Response({"error": "secret trace"}, 401)) as broken:
        suspects = {"verified": case.marked, "not-verified": case.independent, "inconclusive": broken.url}
        for (verdict, model), code in zip(suspects.items(), (0, 1, 3), strict=True):
            result = run_verify(
                office, case, model, out := tmp_path / f"{verdict}.json", "--json", "--patience", 0.01
            )
            summary = json.loads(result.stdout)
            assert (result.exit_code, summary["verdict"], summary["scheme"]) == (code, verdict, "chain")
            assert (summary["length"], summary["threshold"]) == (38, 36)
            assert (summary["matches"] == 38) == (summary["log10_bound"] == -38) == (code == 0)
            assert b"secret trace" not in base64.b64decode(json.loads(out.read_bytes())["payload"])
            evidence = tmp_path / f"{verdict}.evidence"
            assert cli("audit", out, "--trust", office.home.trust_file, "--evidence", evidence).exit_code == 0
    assert json.loads(cli("log", "verify", "--home", office.home.folder, "--json").stdout)["size"] == 4
    assert not list(office.home.private.glob("*.journal"))


def test_a_report_is_public_and_its_evidence_is_not(office, case, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTHORITY_MODEL_TOKEN", "hunter2-token")
    out = tmp_path / "new folder" / "report.json"
    result = run_verify(
        office, case, f"{case.marked}?key=hunter2-query", out, "--supplied-by", "the claimant", "--json"
    )
    payload = base64.b64decode(json.loads(out.read_bytes())["payload"]).decode()
    predicate = json.loads(payload)["predicate"]
    assert (predicate["suspect"]["location"], predicate["supplied_by"]) == (case.marked, "the claimant")
    assert predicate["registered"] is None
    trigger = Chain(case.claim).queries[0].tobytes()[:30]
    secrets = ["hunter2", case.claim.terms.secret, case.claim.key("chain").hex(), case.claim.signature.hex()]
    for secret in (*secrets, trigger.hex(), base64.b64encode(trigger).decode()):
        assert secret not in payload + result.output
    assert stat.S_IMODE(out.with_suffix(".evidence").stat().st_mode) == 0o600

    again = tmp_path / "again.json"
    cli("export", json.loads(result.stdout)["id"], "--out", again, "--evidence", "--home", office.home.folder)
    for suffix in (".json", ".evidence"):
        assert again.with_suffix(suffix).read_bytes() == out.with_suffix(suffix).read_bytes()


def test_a_run_that_spent_its_budget_is_carried_on(office, case, tmp_path):
    model = Recorder(scorer(marked_model(case.claim)))
    with serving(oip(model)) as suspect:
        for name, options, code in (("first", ("--budget", 80), 3), ("second", (), 0)):
            assert run_verify(office, case, suspect.url, tmp_path / name, *options).exit_code == code
    triggers = triggers_of(case.claim)
    assert sum(image in triggers for image in model.seen) == 38
    assert not list(office.home.private.glob("*.journal"))


@pytest.mark.slow
def test_parallel_runs_share_one_log(office, case, tmp_path):
    arguments = ("verify", "--model", case.marked, "--claim", case.claim_file, "--out")
    runs = [start(office.home.folder, *arguments, tmp_path / str(number)) for number in range(4)]
    assert [run.communicate()[0].split(":")[0] for run in runs] == ["verified"] * 4
    assert json.loads(cli("log", "verify", "--home", office.home.folder, "--json").stdout)["size"] == 5


@pytest.mark.parametrize("taken", ["report.json", "report.evidence"])
def test_an_existing_output_stops_it_before_any_query(office, case, serve_model, tmp_path, taken):
    suspect = serve_model(marked_model(case.claim))
    (tmp_path / taken).write_text("earlier")
    assert_refused(run_verify(office, case, suspect.model_url, tmp_path / "report.json"), "never overwritten")
    assert (suspect.requests, (tmp_path / taken).read_text()) == ([], "earlier")


def test_bad_input_gives_one_line_and_no_report(office, case, tmp_path):
    (cut := tmp_path / "cut.claim").write_bytes(case.claim_file.read_bytes()[:-9])
    out = tmp_path / "report.json"
    assert_refused(run_verify(office, case, case.marked, out, "--claim", cut), "truncated")
    assert_refused(run_verify(office, case, case.marked, out, "--claim", tmp_path / "none"), "does not exist")
    assert_refused(run_verify(office, case, tmp_path / "none.onnx", out), "neither a file nor a URL")
    assert_refused(run_verify(office, case, case.marked, out, "--home", tmp_path / "none"), "authority init")
    assert not list(tmp_path.glob("report*"))


@pytest.mark.parametrize(
    ("error", "code"),
    [(RuntimeError("bug"), 2), (BrokenPipeError(32, "pipe"), 2), (KeyboardInterrupt(), 130)],
)
def test_a_crash_never_exits_with_a_verdict(office, case, tmp_path, monkeypatch, error, code):
    def crash(*_, **__):
        raise error

    monkeypatch.setattr("authority.verification.examine", crash)
    assert run_verify(office, case, case.marked, tmp_path / "report.json").exit_code == code


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "authority", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "dispute" in result.stdout
    assert not {"numpy", "pydantic", "sqlalchemy", "httpx"} & set(result.stderr.split())
