"""Credentials and pixels reach the suspect's own origin and nowhere else."""

import base64
import datetime
import hashlib
import ipaddress
import logging
import ssl

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from authority.endpoints.discretion import Discretion
from authority.examination import Target, examine
from protocol.errors import ChainmarkError
from protocol.pixels import encode
from tests.support.endpoints import Response, image_claim, oip, serving, verdict_on

TOKEN = "correct-horse-battery"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def written_down(result):
    answers = [*result.transcript.controls, *result.transcript.marks["chain"]]
    return f"{result.suspect.model_dump_json()} {result.cause} {answers}"


@pytest.mark.parametrize("place", ["header", "query", "userinfo"])
def test_a_credential_is_sent_and_never_written_down(claim, marked, place, caplog, tmp_path):
    caplog.set_level(logging.INFO)
    names = np.array([f"{letter} for {TOKEN[3:]}" for letter in "abcdefghij"])
    app = oip(lambda x: names[marked(x).argmax(1)], model_version=f"1-{TOKEN}")
    accepted = (
        f"Bearer {TOKEN}",
        f"key={TOKEN}",
        "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode(),
    )
    with serving(lambda r: app(r) if (r.query or r.headers["Authorization"]) in accepted else None) as server:
        url = {"query": f"{server.url}?key={TOKEN}", "userinfo": server.url.replace("//", f"//me:{TOKEN}@")}
        settings = {"headers": BEARER} if place == "header" else {}
        result = verdict_on(claim, url.get(place, server.url), tmp_path / "journal", **settings)
    assert (result.verdict, result.suspect.location.rstrip("/")) == ("verified", server.url)
    everything = written_down(result) + caplog.text + (tmp_path / "journal").read_text()
    assert "horse-bat" not in everything + repr(Target(url.get(place, ""), **settings))


def test_metadata_that_echoes_the_credential_is_not_used(claim, marked):
    with serving(oip(marked, name=TOKEN)) as server:
        assert TOKEN not in written_down(verdict_on(claim, server.url, headers=BEARER))


def test_error_text_is_not_written_down(claim):
    with serving(lambda request: Response({"error": "Traceback in secret_module"}, 400)) as server:
        assert "secret_module" not in written_down(verdict_on(claim, server.url))


@pytest.mark.parametrize(
    "echo",
    [
        "200,10,30,199,11,31,198,12,32",
        base64.b64encode(bytes(range(100, 160))).decode(),
        base64.b64encode(TOKEN.encode()).decode(),
        TOKEN.upper(),
        "cat\x1b[2J",
        "a " * 100,
    ],
)
def test_a_label_that_could_hold_pixels_or_a_credential_is_withheld(echo):
    assert Discretion([TOKEN]).label(echo).startswith("withheld-")


@pytest.mark.parametrize(
    "label", ["7", "LABEL_999", "n02123045 tabby, tabby cat", "Straßenbahn", "猫", "horse"]
)
def test_an_ordinary_label_is_kept(label):
    assert Discretion([TOKEN]).label(label) == label


@pytest.mark.parametrize(
    "target",
    [
        Target(f"http://me:{TOKEN}@:80/"),
        Target(f"ftp://127.0.0.1/?key={TOKEN}"),
        Target(f"http://127.0.0.1:99999/?key={TOKEN}"),
        Target(f"localhost:8000/?key={TOKEN}"),
        Target("http://127.0.0.1:0", headers={"Authorization": f"{TOKEN}\r\nHost: x"}),
    ],
)
def test_bad_input_is_refused_without_being_quoted(claim, target):
    with pytest.raises(ChainmarkError) as refusal:
        examine(claim, {}, target)
    assert TOKEN not in str(refusal.value)


def test_a_redirect_is_followed_on_the_same_origin_only(claim, marked):
    def to(prefix):
        def app(request):
            if request.path.startswith("/old"):
                return Response(status=307, headers={"Location": prefix + request.path.removeprefix("/old")})
            return oip(marked)(request)

        return app

    with serving(to("")) as server:
        assert verdict_on(claim, server.url + "/old/v2/models/m").verdict == "verified"
    with serving(oip(marked)) as elsewhere, serving(to(elsewhere.url)) as server:
        assert verdict_on(claim, server.url + "/old/v2/models/m", headers=BEARER).verdict == "inconclusive"
    assert elsewhere.requests == []


def test_a_result_url_on_another_origin_is_not_fetched():
    claim, marks = image_claim(lambda images: images)
    with serving(lambda request: encode(claim.controls[0])) as elsewhere:
        result = f'event: complete\ndata: [{{"path": "{elsewhere.url}/a", "url": "{elsewhere.url}/a"}}]\n\n'
        replies = {
            "/gradio_api/info": {"named_endpoints": {"/f": {"parameters": [{"component": "Image"}]}}},
            "/gradio_api/call/f": {"event_id": "e"},
            "/gradio_api/call/f/e": result.encode(),
        }
        with serving(lambda request: replies.get(request.path)) as server:
            examine(claim, marks, Target(server.url))
    assert "/gradio_api/call/f/e" in {request.path for request in server.requests}
    assert elsewhere.requests == []


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=suspect"), datetime.timedelta(days=1)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    pem, path = serialization.Encoding.PEM, tmp_path / "suspect.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context, path, hashlib.sha256(signed.public_bytes(serialization.Encoding.DER)).hexdigest()


def test_tls_needs_a_trusted_certificate_and_records_it(claim, marked, certificate):
    context, path, fingerprint = certificate
    with serving(oip(marked), context) as server:
        untrusted = verdict_on(claim, server.url, headers=BEARER)
        misnamed = verdict_on(claim, server.url.replace("127.0.0.1", "localhost"), ca_file=path)
        assert all("untrusted-certificate" in result.cause for result in (untrusted, misnamed))
        assert server.requests == []
        trusted = verdict_on(claim, server.url, ca_file=path)
    assert (trusted.verdict, trusted.suspect.certificate_sha256) == ("verified", fingerprint)
