"""The rules that keep a lying claimant from choosing, searching or borrowing expected answers."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.maths import hash_chain
from protocol.schemes import chain as chain_scheme
from protocol.schemes import open_marks
from protocol.schemes.chain import Chain
from tests.support.classifiers import make_claim

OWNER = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
CLAIMS = {
    profile: make_claim(profile, (6, 7, 3), owner=OWNER, secret=bytes(32), controls=20)
    for profile in ("paper", "veiled")
}
profiles = st.sampled_from(list(CLAIMS))


def with_terms(claim, **changes):
    return replace(claim, terms=claim.terms.model_copy(update=changes))


def with_settings(claim, **changes):
    return with_terms(claim, marks={"chain": claim.terms.marks["chain"] | changes})


def assert_redrawn(claim, changed):
    before, after = Chain(claim), Chain(changed)
    shared = min(len(before.labels), len(after.labels))
    assert (before.labels[:shared] == after.labels[:shared]).mean() < 0.45
    assert not {trigger.tobytes() for trigger in before.queries} & {
        trigger.tobytes() for trigger in after.queries
    }


@given(profiles, st.data())
def test_one_changed_bit_of_any_array_redraws_everything(profile, data):
    claim = CLAIMS[profile]
    name = data.draw(st.sampled_from(sorted(claim.arrays)))
    array = claim.arrays[name].copy()
    octets = array.reshape(-1).view(np.uint8)
    octets[data.draw(st.integers(0, len(octets) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    assert_redrawn(claim, replace(claim, arrays={**claim.arrays, name: array}))


@given(profiles, st.sampled_from(["owner_key", "secret"]), st.integers(0, 255))
def test_one_changed_bit_of_the_owner_or_secret_redraws_everything(profile, field, bit):
    claim = CLAIMS[profile]
    assert_redrawn(
        claim, with_terms(claim, **{field: f"{int(getattr(claim.terms, field), 16) ^ 1 << bit:064x}"})
    )


@pytest.mark.parametrize("profile", CLAIMS)
@pytest.mark.parametrize(
    "change",
    [
        lambda claim: with_terms(claim, classes=("Airplane", *claim.terms.classes[1:])),
        lambda claim: with_terms(claim, classes=claim.terms.classes[::-1]),
        lambda claim: with_settings(claim, length=claim.terms.marks["chain"]["length"] + 1),
        lambda claim: with_settings(claim, tint=claim.terms.marks["chain"]["tint"] ^ 1),
        lambda claim: replace(claim, arrays={**claim.arrays, "unused": np.zeros(1, np.uint8)}),
        lambda claim: replace(
            claim, arrays={**claim.arrays, "controls": claim.controls.reshape(-1, 7, 6, 3)}
        ),
        lambda claim: claim.challenged(bytes(32)),
    ],
    ids=["class name", "class order", "length", "tint", "another array", "shape", "nonce"],
)
def test_every_other_choice_redraws_everything(profile, change):
    assert_redrawn(CLAIMS[profile], change(CLAIMS[profile]))


def test_the_seed_image_is_not_a_trigger():
    claim = CLAIMS["paper"]
    assert np.array_equal(
        Chain(claim).queries[0], hash_chain.hx(claim.arrays["chain.seed"], claim.key("chain"))
    )


@pytest.mark.parametrize("field", ["threshold", "key", "labels"])
def test_a_claim_cannot_state_what_the_authority_derives(field):
    with pytest.raises(ChainmarkError, match=field):
        Chain(with_settings(CLAIMS["paper"], **{field: 1}))


def test_a_disclosed_claim_cannot_be_presented_under_another_name():
    thief = Ed25519PrivateKey.generate().public_key().public_bytes_raw().hex()
    with pytest.raises(ChainmarkError, match="changed after its owner signed"):
        Claim.from_bytes(with_terms(CLAIMS["paper"], owner_key=thief).to_bytes())


def test_inputs_under_32_bytes_are_refused():
    with pytest.raises(ChainmarkError, match="under 32 bytes"):
        make_claim("paper", (1, 31, 1))
    assert len(Chain(make_claim("paper", (1, 32, 1))).queries) == 38


def test_a_signed_file_with_tiny_inputs_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("protocol.claim.MIN_INPUT_BYTES", 1)
        forged = make_claim("paper", (1, 1, 1)).to_bytes()
    with pytest.raises(ChainmarkError, match="under 32 bytes"):
        Claim.from_bytes(forged)


def test_repeated_triggers_are_refused():
    flat = replace(
        CLAIMS["veiled"], arrays={**CLAIMS["veiled"].arrays, "chain.covers": np.zeros((2, 6, 7, 3), np.uint8)}
    )
    with pytest.raises(ChainmarkError, match="repeats a trigger"):
        Chain(with_settings(flat, tint=0))


@pytest.mark.parametrize(("profile", "length"), [("paper", 31), ("veiled", 38)])
def test_a_chain_within_reach_of_a_search_is_refused(profile, length):
    with pytest.raises(ChainmarkError, match="too short"):
        Chain(with_settings(CLAIMS[profile], length=length))


def test_a_claim_that_would_expand_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(chain_scheme, "MAX_CLAIM_BYTES", 10_000)
    with pytest.raises(ChainmarkError, match="exceed the limit"):
        Chain(CLAIMS["veiled"])


def test_a_claim_round_trips_and_prints_no_secret():
    claim = make_claim().challenged(b"n" * 32)
    opened = Claim.from_bytes(claim.to_bytes())
    assert (opened.commitment, opened.key("chain")) == (claim.commitment, claim.key("chain"))
    assert claim.terms.secret not in repr(claim) + repr(claim.terms)


@given(st.data())
def test_a_damaged_file_is_refused_or_means_the_same(data):
    whole = CLAIMS["paper"].to_bytes()
    with pytest.raises(ChainmarkError):
        Claim.from_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    damaged = bytearray(whole)
    damaged[data.draw(st.integers(0, len(whole) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        opened = Claim.from_bytes(bytes(damaged))
    except ChainmarkError as error:
        message = str(error)
    else:
        message = ""
        assert opened.commitment == CLAIMS["paper"].commitment
    assert "\n" not in message
    assert CLAIMS["paper"].terms.secret[:32] not in message


@pytest.mark.parametrize(
    "manifest", [b"[" * 100_000, b'{"nonce":null,"nonce":null}', json.dumps({"terms": 1}).encode(), b"\xff"]
)
def test_a_hostile_manifest_is_refused(manifest):
    with pytest.raises(ChainmarkError, match="not valid"):
        Claim.from_bytes(safetensors.numpy.save({"manifest": np.frombuffer(manifest, np.uint8)}))


def test_an_unknown_scheme_is_refused():
    with pytest.raises(ChainmarkError, match="unknown scheme"):
        open_marks(with_terms(CLAIMS["paper"], marks={"future": {}}))
