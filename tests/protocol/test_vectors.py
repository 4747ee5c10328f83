"""The public conformance vectors for the formats that reports and the log are made of."""

import base64
import json

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

from protocol.errors import CheckError
from protocol.log import merkle
from protocol.log.checkpoint import note_signed_by
from protocol.records import canonical, parse_json
from protocol.reports import dsse
from tests.support.shared import shared


def vectors(name):
    return json.loads(shared(f"vectors/{name}.json").read_bytes())


def wrongly_judged(cases, check):
    def refused(case):
        raw = {
            key: base64.b64decode(v or "") for key, v in case.items() if key.startswith(("root", "leafHash"))
        }
        try:
            check(case | raw | {"proof": [base64.b64decode(each or "") for each in case["proof"] or []]})
        except CheckError:
            return True
        return False

    assert len(cases) == 98
    return [case["file"] for case in cases if refused(case) != case["wantErr"]]


def test_merkle_roots():
    known, tree = vectors("merkle/roots"), merkle.Frontier()
    roots = [tree.root.hex()]
    for leaf in known["leaves_hex"]:
        tree.append(bytes.fromhex(leaf))
        roots.append(tree.root.hex())
    assert roots == known["root_hex_by_size"]


def test_inclusion_proofs():
    def check(case):
        merkle.verify_inclusion(
            case["leafHash"], case["leafIdx"], case["treeSize"], case["proof"], case["root"]
        )

    assert wrongly_judged(vectors("merkle/inclusion"), check) == []


def test_consistency_proofs():
    def check(case):
        merkle.verify_consistency(case["size1"], case["root1"], case["size2"], case["root2"], case["proof"])

    assert wrongly_judged(vectors("merkle/consistency"), check) == []


def test_signed_note():
    known = vectors("note/example")
    name, _, key = known["vkey"].split("+", 2)
    public_key = base64.b64decode(key)[1:]
    assert note_signed_by(known["note"], name, public_key)
    assert not note_signed_by(known["note"].replace("message", "massage"), name, public_key)


def test_dsse_encoding_is_what_the_specification_signed():
    known = vectors("dsse/hello_world")
    envelope = known["envelope"]
    message = dsse.pae(envelope["payloadType"], dsse.from_base64(envelope["payload"]))
    assert message == known["pae"].encode()
    raw = dsse.from_base64(envelope["signatures"][0]["sig"])
    key = ec.EllipticCurvePublicNumbers(int(known["public_x"]), int(known["public_y"]), ec.SECP256R1())
    signature = utils.encode_dss_signature(int.from_bytes(raw[:32]), int.from_bytes(raw[32:]))
    key.public_key().verify(signature, message, ec.ECDSA(hashes.SHA256()))


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_canonical_json(name):
    given, expected = (shared(f"vectors/jcs/{side}/{name}.json").read_bytes() for side in ("input", "output"))
    assert canonical(parse_json(given, name)) == expected
