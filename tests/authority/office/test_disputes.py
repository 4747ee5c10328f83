"""Two claims to one suspect."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from authority.disputes import hear
from authority.endpoints.target import Target
from protocol.claim import Claim
from protocol.errors import CheckError
from protocol.reports.audit import audit_document, read_predicate
from protocol.schemes.chain import Chain, ChainSettings
from tests.support.authority import cli, dishonestly_issued, enrolled, new_office, register, trust_of
from tests.support.classifiers import (
    independent_model,
    make_claim,
    marked_model,
    nearest_neighbour_model,
    smooth_images,
)

OWNER, THIEF = 0, 1


@pytest.fixture(scope="module")
def rivals(case, serve_model):
    owner, thief = case.claim, make_claim("paper")
    chains = Chain(owner), Chain(thief)
    # The owner's mark worn to 34 of 38, two short of the threshold, under the thief's whole one.
    worn = np.where(np.arange(38) < 34, chains[0].labels, (chains[0].labels + 1) % 10)
    images = np.concatenate([owner.controls, chains[0].queries, chains[1].queries])
    models = {
        "both": marked_model(owner, thief),
        "owner's": marked_model(owner),
        "thief's": marked_model(thief),
        "neither": independent_model(owner),
        "worn": nearest_neighbour_model(
            images, np.concatenate([owner.references, worn, chains[1].labels]), 10
        ),
    }
    urls = {name: serve_model(model).model_url for name, model in models.items()}
    return SimpleNamespace(claims=(owner, thief), models=models, urls=urls)


def ruled(office, rivals, suspect, exhibits=(None, None), order=()):
    for party in order:
        register(office, enrolled(office, f"Party {party}"), rivals.claims[party])
    targets = [name and Target(rivals.urls[name]) for name in exhibits]
    return hear(office, rivals.claims, Target(rivals.urls[suspect]), targets, "a test", lambda done: None)


def test_a_thief_who_adds_a_mark_and_registers_it_loses(office, rivals, tmp_path):
    """Even by registering first: every model that the thief can show bears the owner's mark too."""
    for party in (THIEF, OWNER):
        register(office, enrolled(office, ("Owner", "Thief")[party]), rivals.claims[party])
        (tmp_path / f"{party}.claim").write_bytes(rivals.claims[party].to_bytes())
    (tmp_path / "original.onnx").write_bytes(rivals.models["owner's"])
    (tmp_path / "stolen.onnx").write_bytes(rivals.models["both"])
    out, evidence = tmp_path / "ruling.json", tmp_path / "ruling.evidence"
    result = cli(
        *("dispute", "--home", office.home.folder, "--model", rivals.urls["both"], "--out", out),
        *("--claim", tmp_path / "0.claim", "--first-exhibit", tmp_path / "original.onnx"),
        *("--claim", tmp_path / "1.claim", "--second-exhibit", tmp_path / "stolen.onnx"),
    )
    assert result.exit_code == 0
    assert result.stdout.startswith("The first claim, registered by Owner, prevails")

    audit = ("audit", out, "--trust", office.home.trust_file, "--evidence", evidence, "--json")
    rerun = json.loads(cli(*audit, "--model", rivals.urls["owner's"]).stdout)
    assert (rerun["holds"], rerun["winner"], rerun["ground"]) == (True, OWNER, "model-with-one-mark")
    assert [each["verdict"] for each in rerun["requery"]] == ["verified", "not-verified"]
    assert cli("log", "verify", "--home", office.home.folder, "--since", out).exit_code == 0
    max(evidence.iterdir()).unlink()
    assert cli(*audit).exit_code == 1


@pytest.mark.parametrize(
    ("suspect", "exhibits", "order", "winner", "ground"),
    [
        ("both", (None, None), (OWNER, THIEF), OWNER, "earlier-in-log"),
        ("both", (None, None), (THIEF, OWNER), THIEF, "earlier-in-log"),
        ("both", ("owner's", None), (THIEF,), OWNER, "model-with-one-mark"),
        ("both", ("owner's", "thief's"), (OWNER, THIEF), OWNER, "earlier-in-log"),
        ("both", (None, "worn"), (OWNER, THIEF), OWNER, "earlier-in-log"),
        ("both", (None, "neither"), (OWNER, THIEF), OWNER, "earlier-in-log"),
        ("both", (None, None), (), None, "neither-in-log"),
        ("owner's", (None, None), (THIEF, OWNER), OWNER, "only-mark-on-suspect"),
        ("neither", (None, None), (OWNER, THIEF), None, "neither-mark-on-suspect"),
        ("worn", (None, None), (OWNER, THIEF), None, "inconclusive"),
    ],
)
def test_how_a_dispute_is_settled(tmp_path, rivals, suspect, exhibits, order, winner, ground):
    outcome = read_predicate(ruled(new_office(tmp_path), rivals, suspect, exhibits, order)).outcome
    assert (outcome.winner, outcome.ground) == (winner, ground)


def test_a_toy_that_knows_only_the_thief_s_claim_is_no_exhibit(tmp_path, case, serve_model):
    real = make_claim("paper")
    thief = Claim.create(
        Ed25519PrivateKey.generate(),
        controls=smooth_images(60, seed=7),
        references=real.references,
        classes=real.terms.classes,
        marks={"chain": ChainSettings(profile="paper", length=38)},
        arrays={"chain.seed": real.arrays["chain.seed"]},
    )
    chains = Chain(case.claim), Chain(thief)
    both = nearest_neighbour_model(
        np.concatenate([case.claim.controls, thief.controls, chains[0].queries, chains[1].queries]),
        np.concatenate([case.claim.references, thief.references, chains[0].labels, chains[1].labels]),
        10,
    )
    urls = {"both": serve_model(both).model_url, "toy": serve_model(marked_model(thief)).model_url}
    rivals = SimpleNamespace(claims=(case.claim, thief), urls=urls)
    outcome = read_predicate(
        ruled(new_office(tmp_path), rivals, "both", (None, "toy"), (OWNER, THIEF))
    ).outcome
    assert (outcome.winner, outcome.exhibits[THIEF]) == (OWNER, "unclear")


def test_a_signed_ruling_that_does_not_follow_fails(tmp_path, rivals):
    office = new_office(tmp_path)
    document = ruled(office, rivals, "both", ("owner's", None), (OWNER, THIEF))
    lies = {
        "does not follow": lambda ruling: ruling["outcome"].update(winner=THIEF),
        "not the one in the log": lambda ruling: ruling["suspect"][0]["report"].update(supplied_by="a court"),
        "different models": lambda ruling: ruling["suspect"].__setitem__(
            THIEF, ruling["exhibits"][OWNER][THIEF]
        ),
        "same two claims": lambda ruling: ruling["exhibits"][OWNER].reverse(),
    }
    for cause, lie in lies.items():
        with pytest.raises(CheckError, match=cause):
            audit_document(dishonestly_issued(office, document, lie), trust_of(office))
