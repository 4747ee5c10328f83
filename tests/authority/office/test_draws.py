"""Commit, then challenge: who gets a nonce, and how a claimant's chances are counted."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from authority import registry
from authority.errors import OperatorError, TakenError
from authority.store import vault
from authority.store.tables import Sealed
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from tests.support.authority import challenged, cli, enrolled, register, verified
from tests.support.classifiers import independent_model, make_claim, marked_model
from tests.support.endpoints import oip, scorer, serving


def draws(done):
    counted = done.report.challenged.draws
    return counted.challenges, counted.suspects


def log_holds(office):
    return cli("log", "verify", "--home", office.home.folder).exit_code == 0


def test_a_claim_gets_one_nonce_however_often_it_asks(office, case):
    owner = enrolled(office, "Owner")
    with ThreadPoolExecutor(4) as pool:
        nonces = set(pool.map(lambda _: challenged(office, owner, case.claim).nonce, range(8)))
    assert len(nonces) == 1
    assert challenged(office, owner, make_claim("paper")).nonce not in nonces
    assert log_holds(office)


def test_a_registration_needs_the_owner_s_signature_and_belongs_to_one_account(office, case):
    owner, other = enrolled(office, "Owner"), enrolled(office, "Other")
    with pytest.raises(ChainmarkError, match="signature"):
        register(office, other, Claim(case.claim.terms, case.claim.arrays, bytes(64)))
    register(office, owner, case.claim)
    with pytest.raises(TakenError):
        register(office, other, case.claim)


def test_only_this_log_s_nonce_gives_standing(office, case):
    assert verified(office, case.claim.challenged(bytes(32)), case.independent).report.registered is None
    real = challenged(office, enrolled(office, "Owner"), case.claim)
    for claim in (case.claim, case.claim.challenged(bytes(32))):
        report = verified(office, claim, case.independent).report
        assert (report.registered.owner_name, report.challenged) == ("Owner", None)
    assert draws(verified(office, real, case.independent)) == (1, 1)


def test_draws_are_an_owner_s_challenges_times_the_distinct_suspects(office, case):
    owner = enrolled(office, "Owner")
    claim = challenged(office, owner, case.claim)
    challenged(office, enrolled(office, "Other"), make_claim("paper"))
    assert draws(verified(office, claim, case.independent)) == (1, 1)
    assert draws(verified(office, claim, case.independent)) == (1, 1)
    assert draws(verified(office, claim, case.marked)) == (1, 2)
    challenged(office, owner, make_claim("paper"))  # Under a new key, since keys are free.
    done = verified(office, claim, case.independent)
    assert (draws(done), done.report.standing(1).draws) == ((2, 2), 4)
    assert log_holds(office)


def test_another_model_behind_the_same_url_is_another_suspect(office, case):
    claim = challenged(office, enrolled(office, "Owner"), case.claim)
    with serving(oip(scorer(independent_model(claim)))) as server:
        verified(office, claim, server.url)
        server.app = oip(scorer(marked_model(claim)))
        assert draws(verified(office, claim, server.url)) == (1, 2)


def test_a_run_is_counted_before_its_first_query(office, case, monkeypatch):
    owner = enrolled(office, "Owner")
    claim = challenged(office, owner, case.claim)

    def abandon(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("authority.verification.examine", abandon)
        with pytest.raises(KeyboardInterrupt):
            verified(office, claim, case.independent)
    assert draws(verified(office, claim, case.independent)) == (1, 2)
    with office.reading() as session:
        assert registry.chances(session, register(office, owner, claim)) == (1, 2)
    assert log_holds(office)


def test_runs_that_overlap_are_counted_as_the_log_shows_them(office, case):
    claim = challenged(office, enrolled(office, "Owner"), case.claim)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda url: verified(office, claim, url), [case.marked, case.independent] * 4))
    assert draws(verified(office, claim, case.marked)) == (1, 2)
    assert log_holds(office)


@pytest.mark.parametrize(
    "damage",
    [
        lambda session, parts: session.delete(parts[-1]),
        lambda session, parts: setattr(parts[0], "ciphertext", parts[1].ciphertext),
        lambda session, parts: setattr(parts[0], "ciphertext", session.get(Sealed, ("other", 0)).ciphertext),
    ],
    ids=["cut short", "reordered", "another's"],
)
def test_the_vault_gives_back_what_was_put_or_nothing(office, monkeypatch, damage):
    monkeypatch.setattr(vault, "PART_BYTES", 10)
    with office.writing() as ledger:
        for name in ("one", "other"):
            office.vault.put(ledger.session, name, b"twenty-five bytes of text")
        assert office.vault.get(ledger.session, "one") == b"twenty-five bytes of text"
        damage(ledger.session, [ledger.session.get(Sealed, ("one", part)) for part in range(3)])
    with office.reading() as session, pytest.raises(OperatorError):
        office.vault.get(session, "one")
