"""What an auditor catches: a changed file, and an authority that signs what is not so."""

import base64
import copy
import hashlib
import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from protocol import container
from protocol.answers import Answer
from protocol.errors import CheckError
from protocol.evidence import Evidence
from protocol.records import canonical
from protocol.reports.audit import audit_document, read_document
from tests.support.authority import (
    challenged,
    cli,
    dishonestly_issued,
    enrolled,
    new_office,
    saved,
    trust_of,
    verified,
)
from tests.support.classifiers import make_claim, marked_model
from tests.support.shared import ROOT


@pytest.fixture(scope="module")
def issued(tmp_path_factory, case, serve_model):
    """A challenged claim's two reports, so that every part of the format is in use."""
    folder = tmp_path_factory.mktemp("issued")
    office = new_office(folder / "home")
    claim = challenged(office, enrolled(office, "Owner"), case.claim)
    marked = verified(office, claim, serve_model(marked_model(claim)).model_url)
    report, evidence = saved(marked, folder)

    def audit(report=report, *more):
        return cli("audit", report, "--trust", office.home.trust_file, *more)

    return SimpleNamespace(
        office=office,
        marked=marked,
        unmarked=verified(office, claim, case.independent),
        report=report,
        evidence=evidence,
        audit=audit,
    )


def mutations(value):
    """The value with each field in turn changed or dropped, and with a field added to each object."""
    if isinstance(value, dict | list):
        for key in value.keys() if isinstance(value, dict) else range(len(value)):
            for changed in mutations(value[key]):
                edited = copy.copy(value)
                edited[key] = changed
                yield edited
            edited = copy.copy(value)
            del edited[key]
            yield edited
        yield value | {"extra": 1} if isinstance(value, dict) else [*value, *(value[:1] or [1])]
    elif isinstance(value, str):
        yield from (value + " ", ("1" if value[:1] == "0" else "0") + value[1:])
    else:
        yield from ("", (value or 0) + 1)


def test_an_audit_says_how_deep_it_checked(issued):
    shallow = json.loads(issued.audit(issued.report, "--json").stdout)
    deep = json.loads(issued.audit(issued.report, "--evidence", issued.evidence, "--json").stdout)
    assert (shallow["holds"], shallow["depth"], deep["holds"], deep["depth"]) == (
        True,
        "report",
        True,
        "evidence",
    )
    assert "authority's word" in issued.audit().stdout


def test_any_changed_or_dropped_field_of_the_report_fails(issued, tmp_path):
    envelope = json.loads(issued.report.read_bytes())
    payloads = mutations(json.loads(base64.b64decode(envelope["payload"])))
    edits = [
        *mutations(envelope),
        *(envelope | {"payload": base64.b64encode(canonical(p)).decode()} for p in payloads),
    ]
    assert len(edits) > 300
    for edited in edits:
        (tmp_path / "edited.json").write_text(json.dumps(edited))
        assert issued.audit(tmp_path / "edited.json").exit_code == 1, edited


def test_any_changed_character_of_a_signature_or_proof_fails(issued):
    text, trust = issued.report.read_text(), trust_of(issued.office)
    own_proof_ends = text.index("c2sp.org", text.index("c2sp.org") + 1)
    for place in range(text.index('"payloadType"'), own_proof_ends):
        edited = text[:place] + ("1" if text[place] == "0" else "0") + text[place + 1 :]
        with pytest.raises(CheckError):
            audit_document(read_document(edited.encode()), trust)


def test_changed_evidence_fails(issued, tmp_path):
    data = issued.evidence.read_bytes()
    flips = [data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :] for i in range(0, len(data), len(data) // 12)]
    for edited in (*flips, data[:-1], data + b" ", b"", issued.unmarked.evidence):
        (tmp_path / "edited").write_bytes(edited)
        assert issued.audit(issued.report, "--evidence", tmp_path / "edited").exit_code == 1


def finding(**fields):
    def change(report):
        (found,) = report["assessment"]["findings"]
        for name, value in fields.items():
            (found if name in found else found["statistic"])[name] = value
        report["assessment"]["verdict"] = found["verdict"]

    return change


LIES = {
    "verdict": (lambda r: r["assessment"].update(verdict="verified"), "verdict does not follow"),
    "finding": (finding(verdict="verified"), "verdict does not follow"),
    "threshold": (finding(threshold=0, verdict="verified"), "threshold does not follow"),
    "bound": (finding(log10_bound=-38), "bound does not follow"),
    "limit": (finding(log10_limit=-1), "limit does not follow"),
    "shrunk sample": (finding(queries=20), "total does not follow"),
    "no findings": (lambda r: r["assessment"].update(findings=[]), "list of marks"),
    "controls": (lambda r: r["assessment"]["controls"].update(agreed=0), "control check"),
    "easy controls": (lambda r: r["assessment"]["controls"].update(needed=1), "control check"),
    "nonce": (lambda r: r["claim"].update(nonce="0" * 64), "then challenged"),
    "owner": (lambda r: r["claim"].update(owner_key="0" * 64), "not this claim's"),
    "backdated": (
        lambda r: r["registered"]["registration"]["entry"].update(time="2001-01-01T00:00:00Z"),
        "not in the log",
    ),
    "issuer": (lambda r: r["issuer"].update(name="The Supreme Court"), "another authority"),
    "timestamp": (lambda r: r["issuer"].update(timestamp_authority="https://tsa.example"), "timestamp"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_signed_and_logged_lie_fails_without_evidence(issued, tmp_path, lie):
    change, cause = LIES[lie]
    (path := tmp_path / "lie.json").write_bytes(
        dishonestly_issued(issued.office, issued.unmarked.document, change).to_bytes()
    )
    result = issued.audit(path)
    assert (result.exit_code, cause in result.stdout) == (1, True), result.output


def with_other_answers(data):
    evidence = Evidence.from_bytes(data)
    transcript = replace(evidence.transcript, marks={"chain": [Answer("0")] * 38})
    return replace(evidence, transcript=transcript).to_bytes()


@pytest.mark.parametrize(
    ("evidence_of", "cause"),
    [
        (lambda issued: issued.unmarked.evidence, "counts do not follow"),
        (lambda issued: with_other_answers(issued.marked.evidence), "readings in the evidence do not follow"),
        (
            lambda issued: replace(
                Evidence.from_bytes(issued.marked.evidence), claim=make_claim("paper")
            ).to_bytes(),
            "another claim",
        ),
        (lambda issued: container.pack(issued.marked.report, {}), "not valid"),
    ],
)
def test_signed_counts_that_do_not_follow_from_the_evidence_fail(issued, tmp_path, evidence_of, cause):
    evidence = evidence_of(issued)
    digest = hashlib.sha256(evidence).hexdigest()
    document = dishonestly_issued(
        issued.office, issued.marked.document, lambda r: r.update(evidence_sha256=digest)
    )
    report, evidence_file = saved(SimpleNamespace(document=document, evidence=evidence), tmp_path)
    assert issued.audit(report).exit_code == 0
    result = issued.audit(report, "--evidence", evidence_file)
    assert (result.exit_code, cause in result.stdout) == (1, True), result.output


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r["suspect"]["labels"].update(offset=1), "another label map"),
        (lambda r: r["challenged"]["draws"].update(trial="0" * 64), "another draw"),
    ],
)
def test_a_misstated_recipe_or_draw_fails_with_evidence(issued, tmp_path, change, cause):
    (path := tmp_path / "lie.json").write_bytes(
        dishonestly_issued(issued.office, issued.marked.document, change).to_bytes()
    )
    result = issued.audit(path, "--evidence", issued.evidence)
    assert (result.exit_code, cause in result.stdout) == (1, True), result.output


def test_another_authority_cannot_vouch(issued, tmp_path):
    assert cli("audit", issued.report, "--trust", new_office(tmp_path).home.trust_file).exit_code == 1


def test_a_damaged_trust_file_is_bad_input_and_no_judgement(issued, tmp_path):
    (edited := tmp_path / "trust.json").write_text(
        issued.office.home.trust_file.read_text().replace("1e-9", "1e-4")
    )
    for trust in (edited, issued.report):
        assert cli("audit", issued.report, "--trust", trust).exit_code == 2


def test_querying_again_is_shown_apart_and_fails_nothing(issued, case):
    result = issued.audit(issued.report, "--evidence", issued.evidence, "--model", case.independent, "--json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["verdict"], summary["requery"]["verdict"]) == (
        0,
        "verified",
        "not-verified",
    )
    assert issued.audit(issued.report, "--model", case.independent).exit_code == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_again_by_an_editor_still_hold(issued, tmp_path, encoding):
    for source in (issued.report, issued.office.home.trust_file):
        text = json.dumps(json.loads(source.read_bytes()), indent="\t", sort_keys=True, ensure_ascii=False)
        (tmp_path / source.name).write_text(text, encoding, newline="\r\n")
    assert cli("audit", tmp_path / "report.json", "--trust", tmp_path / "trust.json").exit_code == 0


def test_openssl_verifies_the_signature(issued, tmp_path):
    envelope, trust = (
        json.loads(path.read_bytes()) for path in (issued.report, issued.office.home.trust_file)
    )
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"]
    (tmp_path / "key.pem").write_text(trust["roots"][-1]["root"]["signing_keys"][-1]["public_key"])
    (tmp_path / "sig").write_bytes(base64.b64decode(envelope["signatures"][0]["sig"]))
    command = "openssl pkeyutl -verify -pubin -inkey key.pem -rawin -in pae -sigfile sig"
    for body, code in ((payload, 0), (payload.replace(b"verified", b"Verified"), 1)):
        (tmp_path / "pae").write_bytes(f"DSSEv1 {len(kind)} {kind} {len(body)} ".encode() + body)
        assert subprocess.run(command.split(), cwd=tmp_path, capture_output=True).returncode == code


def test_an_audit_loads_no_database_http_or_onnx_library(issued):
    arguments = [
        "audit",
        issued.report,
        "--trust",
        issued.office.home.trust_file,
        "--evidence",
        issued.evidence,
    ]
    command = [sys.executable, "-X", "importtime", "-m", "authority", *arguments]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert "numpy" in loaded
    assert not {"sqlalchemy", "httpx", "httpcore", "onnx", "onnxruntime", "torch", "dbos"} & loaded


@pytest.mark.parametrize("name", ["report", "ruling"])
def test_the_first_release_s_files_still_hold(name):
    folder = ROOT / "tests" / "fixtures" / "authority-v1"
    evidence = folder / f"{name}.evidence"
    result = cli("audit", folder / f"{name}.json", "--trust", folder / "trust.json", "--evidence", evidence)
    assert result.exit_code == 0, result.output
