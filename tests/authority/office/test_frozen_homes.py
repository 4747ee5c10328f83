import shutil

import psycopg
import pytest
from sqlmodel import select

from authority.office import Office
from authority.store.tables import Issued
from protocol.evidence import Evidence
from tests.support.authority import cli
from tests.support.shared import ROOT

KINDS = {
    "sqlite": [["chain"], ["chain"], ["chain", "spread"], ["spread", "structure"]],
    "postgresql": [["chain"]],
}


@pytest.fixture
def home(tmp_path, new_database, monkeypatch):
    url = new_database()
    folder = tmp_path / ("postgresql" if url else "sqlite")
    shutil.copytree(ROOT / "tests" / "fixtures" / f"{folder.name}-v1", folder)
    monkeypatch.setenv("AUTHORITY_HOME", str(folder))
    if url:
        with psycopg.connect(url) as connection:
            connection.execute((folder / "database.sql").read_text())
        monkeypatch.setenv("AUTHORITY_DATABASE_URL", url)
    return folder


def test_a_frozen_home_opens_whole_and_goes_on(home, case, tmp_path):
    office = Office.open(home)
    with office.reading() as session:
        reports = session.exec(select(Issued.id).order_by(Issued.entry)).all()
    office.engine.dispose()
    kinds = []
    for name in reports:
        report, evidence = tmp_path / f"{name}.json", tmp_path / f"{name}.evidence"
        assert cli("export", name, "--out", report, "--evidence").exit_code == 0
        audited = cli("audit", report, "--trust", home / "trust.json", "--evidence", evidence)
        assert (audited.exit_code, "verified: " in audited.stdout) == (0, True), audited.output
        kinds.append(sorted(Evidence.from_bytes(evidence.read_bytes()).claim.terms.marks))
    assert kinds == KINDS[home.name]
    assert "Owner" in cli("accounts").stdout
    added = cli("verify", "--model", case.marked, "--claim", case.claim_file, "--out", tmp_path / "new.json")
    assert added.exit_code == 0, added.output
    assert cli("log", "verify", "--since", report).exit_code == 0
