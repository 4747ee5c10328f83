import hashlib

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from protocol.errors import CheckError
from protocol.log import merkle
from protocol.log.checkpoint import Checkpoint, InclusionProof, note_signed_by, sign_note
from protocol.reports import dsse

LEAVES = [str(number).encode() for number in range(70)]
POSITIONS = st.integers(1, len(LEAVES)).flatmap(
    lambda size: st.tuples(st.integers(0, size - 1), st.just(size))
)


def naive_root(leaves):
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    half = max(2**power for power in range(10) if 2**power < len(leaves))
    return hashlib.sha256(b"\1" + naive_root(leaves[:half]) + naive_root(leaves[half:])).digest()


def test_the_frontier_gives_every_root_and_subtree_of_the_definition():
    tree = merkle.Frontier()
    for leaf in LEAVES:
        for (start, end), digest in tree.append(leaf).items():
            assert digest == naive_root(LEAVES[start:end])
        assert tree.root == naive_root(LEAVES[: tree.size])


@given(POSITIONS)
def test_an_inclusion_proof_holds_for_its_own_leaf_only(position):
    index, size = position
    proof = [naive_root(LEAVES[start:end]) for start, end in merkle.inclusion_spans(index, size)]
    merkle.verify_inclusion(merkle.leaf_hash(LEAVES[index]), index, size, proof, naive_root(LEAVES[:size]))
    with pytest.raises(CheckError):
        merkle.verify_inclusion(merkle.leaf_hash(b"other"), index, size, proof, naive_root(LEAVES[:size]))


@given(POSITIONS)
def test_a_rewritten_prefix_has_no_consistency_proof(position):
    old, size = position[0] + 1, position[1]

    def check(leaves):
        proof = [naive_root(leaves[start:end]) for start, end in merkle.consistency_spans(old, size)]
        merkle.verify_consistency(old, naive_root(LEAVES[:old]), size, naive_root(leaves[:size]), proof)

    check(LEAVES)
    with pytest.raises(CheckError):
        check([b"other", *LEAVES[1:]])


def test_a_proof_survives_its_text_form_and_a_witness():
    log, witness = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
    checkpoint = Checkpoint("log.example", 3, naive_root(LEAVES[:3]))
    note = checkpoint.sign(log)
    note += sign_note(note.split("\n\n")[0] + "\n", "witness.example", witness).split("\n\n")[1]
    proof = InclusionProof(2, [naive_root(LEAVES[:2])], note)
    assert InclusionProof.parse(str(proof)) == proof
    assert Checkpoint.parse(note) == checkpoint
    assert note_signed_by(note, "log.example", log.public_key().public_bytes_raw())
    assert not note_signed_by(note, "log.example", witness.public_key().public_bytes_raw())


def test_base64_takes_either_alphabet_and_nothing_spare():
    assert dsse.from_base64("+/8=") == dsse.from_base64("-_8=") == b"\xfb\xff"
    for text in ("+/9=", "+/8", "+/8=\n", "+_8=", "é"):
        with pytest.raises(CheckError):
            dsse.from_base64(text)
