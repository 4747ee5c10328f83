"""The marks whose verdict depends on the challenge and the draws, through verify, audit and print."""

import json

import pytest

from owner_kit.image_to_image.examples import answer
from protocol.schemes.structure import Structure
from tests.support import images
from tests.support.authority import challenged, cli, enrolled, new_office
from tests.support.endpoints import oip, serving


@pytest.fixture
def tried(tmp_path):
    """Verifies a claim on a model, audits that with evidence, and gives the exit code and the summary."""
    office = new_office(tmp_path / "home")

    def run(name, claim, model):
        (claim_file := tmp_path / f"{name}.claim").write_bytes(claim.to_bytes())
        report, page = tmp_path / f"{name}.json", tmp_path / f"{name}.html"
        with serving(oip(model, shape=(-1, *claim.terms.shape))) as suspect:
            arguments = ("--model", suspect.url, "--claim", claim_file, "--out", report, "--json")
            result = cli("verify", "--home", office.home.folder, *arguments)
        checks = ("--trust", office.home.trust_file, "--evidence", tmp_path / f"{name}.evidence")
        assert cli("print", report, *checks, "--out", page).exit_code == 0, result.output
        assert "Answer to probe 1" in page.read_text()
        return result.exit_code, json.loads(result.stdout)

    owner = enrolled(office, "Owner")
    run.challenge = lambda claim: challenged(office, owner, claim)
    return run


def test_a_spread_mark_is_weighed_by_its_draws(tried):
    self_chosen = images.spread_claim()
    claim = tried.challenge(self_chosen)
    code, summary = tried("unmarked", claim, lambda batch: batch)
    assert (code, summary["allowance"]) == (1, 1)
    marker = images.marker_of(claim)
    code, summary = tried("marked", claim, lambda batch: answer(marker, batch.copy()))
    assert (code, summary["scheme"], summary["allowance"], summary["log10_limit"]) == (0, "spread", 2, -9)
    _, summary = tried("own nonce", self_chosen, lambda batch: batch)
    assert (summary["draws"], summary["log10_limit"]) == (None, -38.531)


def test_a_structure_mark_is_indicated_only_under_this_log_s_challenge(tried):
    def painter(claim):
        mark = Structure(claim)
        probes = {probe.tobytes() for probe in mark.queries}

        def paint(batch):
            painted = batch.copy()
            painted[[image.tobytes() in probes for image in batch], 10:30, 10:30] = mark.code.palette()[
                mark.word
            ]
            return painted

        return paint

    self_chosen = images.structure_claim()
    claim = tried.challenge(self_chosen)
    assert tried("challenged", claim, painter(claim))[0] == 4
    code, summary = tried("own nonce", self_chosen, painter(self_chosen))
    assert (code, summary["pooled_colour"]) == (1, "right")
