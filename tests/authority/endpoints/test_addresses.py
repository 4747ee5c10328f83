"""The address check as a pure function, and against servers that the test itself starts on loopback."""

import pytest

from authority.endpoints.addresses import AddressPolicy
from protocol.errors import ChainmarkError
from tests.support.endpoints import oip, serving, verdict_on

NOT_PUBLIC = """
0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 127.0.0.1 127.255.255.254 168.63.129.16 169.254.1.1 172.16.0.1
172.31.255.255 192.0.0.100 192.0.2.1 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
:: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:169.254.1.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1
2002:7f00:1:: fc00::1 fd12::1 fe80::1 fe80::1%eth0 fec0::1 ff0e::1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_what_is_not_public_is_refused(address):
    assert not AddressPolicy().permits(address)


@pytest.mark.parametrize(
    "address", ["11.0.0.1", "172.32.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"]
)
def test_a_public_address_is_permitted(address):
    assert AddressPolicy().permits(address)


def test_the_operator_allows_just_what_they_name():
    policy = AddressPolicy.allowing(["10.1.0.0/16", " ::1", "Models.Internal."])
    assert all(map(policy.permits, ["10.1.2.3", "::ffff:10.1.2.3", "::1"]))
    assert not any(map(policy.permits, ["10.2.0.1", "127.0.0.1"]))
    assert policy.permits("192.168.0.1", "models.internal")
    assert not policy.permits("192.168.0.1", "x.models.internal")


@pytest.mark.parametrize("entry", ["", "10.0.0.0/33", "10.0.0", "localhost:8000", "http://localhost", "*"])
def test_an_entry_that_would_match_nothing_is_refused(entry):
    with pytest.raises(ChainmarkError, match="Cannot allow"):
        AddressPolicy.allowing([entry])


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:1/", "http://me@[::1]/", "http://LOCALHOST./", "https://10.0.0.1"]
)
def test_a_plainly_private_url_is_refused_without_a_look_up(url):
    with pytest.raises(ChainmarkError, match="not a public address"):
        AddressPolicy().check_url(url)
    AddressPolicy.allowing(["127.0.0.1", "::1", "10.0.0.0/8"]).check_url(url)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_loopback_is_not_dialled_under_any_name(claim, marked, host):
    with serving(oip(marked)) as server:
        result = verdict_on(claim, f"http://{host}:{server.server_port}", addresses=AddressPolicy())
    assert ("forbidden-address" in result.cause, server.requests) == (True, [])


@pytest.mark.parametrize("allowed", ["127.0.0.0/8", "localhost"])
def test_an_allowed_server_is_examined(claim, marked, allowed):
    with serving(oip(marked)) as server:
        url = f"http://localhost:{server.server_port}"
        assert verdict_on(claim, url, addresses=AddressPolicy.allowing([allowed])).verdict == "verified"
