"""Rotation, revocation and outside time."""

import base64
import json
import shutil
import subprocess
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from authority import issuing, keyring
from authority.office import now
from protocol.errors import CheckError
from protocol.reports import dsse
from protocol.reports.audit import audit_document
from protocol.reports.timestamp import verified_time
from protocol.reports.trust import SignedRoot, public_pem
from tests.support.authority import cli, dishonestly_issued, new_office, saved, trust_of, verified
from tests.support.endpoints import Response
from tests.support.timestamps import timestamp_authority


def on(office, *arguments):
    return cli(*arguments, "--home", office.home.folder)


def audit(office, report):
    return cli("audit", report, "--trust", office.home.trust_file, "--json")


def key_in_use(office):
    return json.loads(on(office, "keys", "list", "--json").stdout)["keys"][-1]["id"]


@pytest.fixture
def tsa(office, tmp_path):
    with timestamp_authority(tmp_path / "tsa") as server:
        assert (
            on(office, "timestamps", "--url", f"{server.url}/?key=hunter2", "--root", server.root).exit_code
            == 0
        )
        yield server


def test_old_reports_hold_after_rotation_and_an_auditor_can_follow(office, case, tmp_path):
    held = shutil.copy(office.home.trust_file, tmp_path / "held.json")
    old, _ = saved(verified(office, case.claim, case.marked), tmp_path, "old")
    for options in ([], ["--root"], []):
        assert on(office, "keys", "rotate", *options).exit_code == 0
    assert len(list(office.home.private.glob("*.pem"))) == 2
    new, _ = saved(verified(office, case.claim, case.marked), tmp_path, "new")
    assert cli("audit", new, "--trust", held).exit_code == 1
    stale = shutil.copy(held, tmp_path / "stale.json")
    assert cli("keys", "follow", office.home.trust_file, "--trust", held).exit_code == 0
    assert [cli("audit", report, "--trust", held).exit_code for report in (old, new)] == [0, 0]
    assert on(office, "log", "verify", "--since", old).exit_code == 0
    for other in (stale, new_office(tmp_path / "other").home.trust_file):
        assert cli("keys", "follow", other, "--trust", held).exit_code == 2
    assert held.read_bytes() == office.home.trust_file.read_bytes()


@pytest.mark.parametrize(
    ("signers", "change", "holds"),
    [
        ("old new", {}, True),
        ("new", {}, False),
        ("old", {}, False),
        ("signing new", {}, False),
        ("old new", {"version": 3}, False),
        ("old new", {"previous_sha256": "0" * 64}, False),
        ("old new", {"origin": "elsewhere"}, False),
    ],
)
def test_a_new_root_needs_both_root_keys_and_the_next_place(tmp_path, signers, change, holds):
    office = new_office(tmp_path)
    trust = trust_of(office)
    keys = {
        "old": office.home.key("root", trust.root.root_key),
        "signing": office.signing_key(trust.root),
        "new": Ed25519PrivateKey.generate(),
    }
    fields = {"version": 2, "previous_sha256": trust.root.sha256, "root_key": public_pem(keys["new"])}
    signed = SignedRoot.sign(trust.root.model_copy(update=fields | change), *map(keys.get, signers.split()))
    (offered := tmp_path / "offered.json").write_bytes(
        trust.model_copy(update={"roots": (*trust.roots, signed)}).canonical()
    )
    assert cli("keys", "follow", offered, "--trust", office.home.trust_file).exit_code == (0 if holds else 2)


def test_the_root_key_can_stay_offline_between_changes(office, case):
    office.home.key_file("root", trust_of(office).root.root_key).unlink()
    assert verified(office, case.claim, case.marked).report.assessment.verdict == "verified"
    result = on(office, "keys", "rotate")
    assert (result.exit_code, "root key is not at" in result.stderr) == (2, True)


def test_a_retired_key_signs_nothing_new(office, case):
    document, retired = (
        verified(office, case.claim, case.marked).document,
        office.signing_key(trust_of(office).root),
    )
    keyring.rotate(office)
    late = document.model_copy(
        update={"signatures": (dsse.sign(retired, document.payloadType, dsse.from_base64(document.payload)),)}
    )
    with office.writing() as ledger:
        entry = audit_document(document, trust_of(office)).predicate.entry(late.id, late.seal_sha256)
        late = issuing.with_proofs(late, ledger.append(entry), ledger.log)
    with pytest.raises(CheckError, match="not in use"):
        audit_document(late, trust_of(office))


def test_a_rotation_during_a_verification_is_taken_up(office, case, monkeypatch):
    seal, pending = issuing._seal, [keyring.rotate]

    def seal_then_rotate(*arguments):
        sealed = seal(*arguments)
        if pending:
            pending.pop()(office)
        return sealed

    monkeypatch.setattr(issuing, "_seal", seal_then_rotate)
    assert verified(office, case.claim, case.marked).document.signatures[0].keyid == key_in_use(office)


def test_revocation_voids_a_thief_s_reports_and_spares_the_logged_ones(case, tmp_path):
    office = new_office(tmp_path / "home")
    done = verified(office, case.claim, case.independent)
    genuine, _ = saved(done, tmp_path)
    office.engine.dispose()
    stolen = type(office).open(shutil.copytree(office.home.folder, tmp_path / "stolen"))
    forged = dishonestly_issued(stolen, done.document, lambda report: report.update(supplied_by="a court"))
    (fake := tmp_path / "fake.json").write_bytes(forged.to_bytes())
    verified(office, case.claim, case.marked)
    assert audit(office, fake).exit_code == 0

    assert on(office, "keys", "revoke", key_in_use(office)).exit_code == 0
    for report in (fake, genuine):
        result = audit(office, report)
        assert (result.exit_code, "revoked" in result.stdout) == (1, True)
    assert on(office, "log", "refresh", fake, "--out", tmp_path / "no.json").exit_code == 2
    assert on(office, "log", "refresh", genuine, "--out", tmp_path / "fresh.json").exit_code == 0
    assert audit(office, tmp_path / "fresh.json").exit_code == 0
    assert on(office, "log", "verify").exit_code == 0


def test_a_timestamp_from_openssl_verifies_here_and_there(office, case, tsa, tmp_path):
    done = verified(office, case.claim, case.marked)
    report, _ = saved(done, tmp_path)
    assert json.loads(audit(office, report).stdout)["timestamp"].startswith(str(now().year))
    assert done.report.issuer.timestamp_authority == f"{tsa.url}/"
    stamp, signature = (
        base64.b64decode(text) for text in (done.document.timestamp, done.document.signatures[0].sig)
    )
    (tmp_path / "stamp").write_bytes(stamp)
    (tmp_path / "sig").write_bytes(signature)
    command = ["openssl", "ts", "-verify", "-in", "stamp", "-data", "sig", "-CAfile", tsa.root]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    with timestamp_authority(tmp_path / "other") as other:
        for message, roots in ((b"other", [tsa.root]), (signature, [other.root]), (signature, [])):
            with pytest.raises(CheckError):
                verified_time(stamp, message, [root.read_text() for root in roots])
    flips = [stamp[:i] + bytes([stamp[i] ^ 1]) + stamp[i + 1 :] for i in range(0, len(stamp), 7)]
    for edited in (None, *map(dsse.to_base64, flips)):
        with pytest.raises(CheckError):
            audit_document(done.document.model_copy(update={"timestamp": edited}), trust_of(office))


@pytest.mark.parametrize(("seconds", "code"), [(5, 0), (-60, 1)])
def test_a_report_timestamped_before_a_leak_needs_no_refresh(
    office, case, tsa, tmp_path, monkeypatch, seconds, code
):
    report, _ = saved(verified(office, case.claim, case.marked), tmp_path)
    monkeypatch.setattr(keyring, "now", lambda: now() + timedelta(minutes=1))
    since = (now() + timedelta(seconds=seconds)).isoformat()
    assert on(office, "keys", "revoke", key_in_use(office), "--since", since).exit_code == 0
    assert audit(office, report).exit_code == code


def test_a_report_is_still_issued_when_the_timestamp_authority_fails(office, case, tsa, tmp_path, caplog):
    tsa.app = lambda request: Response(b"", 500)
    report, _ = saved(verified(office, case.claim, case.marked), tmp_path)
    assert json.loads(audit(office, report).stdout)["timestamp"] is None
    assert "no timestamp" in caplog.text
    assert "hunter2" not in caplog.text
