"""Which addresses the service may send queries to, when a stranger chooses the URL."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self
from urllib.parse import urlsplit

from protocol.errors import ChainmarkError

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Special ranges that some Python versions call global, tunnels, and Azure's host service.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16"))
)


@dataclass(frozen=True)
class AddressPolicy:
    """Public addresses only, and whatever else the operator names."""

    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    hosts: frozenset[str] = frozenset()

    @classmethod
    def allowing(cls, entries: Iterable[str]) -> Self:
        """Each entry is an address, a network in CIDR form or a host name."""
        networks, hosts = [], set()
        for entry in map(str.strip, entries):
            try:
                networks.append(ip_network(entry, strict=False))
            except ValueError:
                if not re.fullmatch(r"[\w.-]*[A-Za-z][\w.-]*", entry):
                    raise ChainmarkError(
                        f"Cannot allow {entry!r}. Give a host name, an address or a network such as "
                        "10.0.0.0/8, with no port."
                    ) from None
                hosts.add(_fold(entry))
        return cls(tuple(networks), frozenset(hosts))

    def permits(self, address: str, host: str = "") -> bool:
        """`address` is the numeric address about to be dialled, and `host` the name that led to it."""
        dialled = _unwrap(ip_address(address))
        named = _fold(host) in self.hosts or any(dialled in network for network in self.networks)
        return named or _is_public(dialled)

    def check_url(self, url: str) -> None:
        """Refuse early what needs no look-up. Every connection is checked again as it is made."""
        with suppress(ValueError):
            host = _fold(urlsplit(url).hostname or "")
            local = host.rpartition(".")[2] == "localhost"
            if not any(
                self.permits(address, host) for address in (("127.0.0.1", "::1") if local else (host,))
            ):
                raise ChainmarkError(
                    f"{host} is not a public address. Give a public URL, or ask the operator to allow it."
                )


def _fold(host: str) -> str:
    return host.lower().removesuffix(".")


def _unwrap(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """An IPv6 address that only carries an IPv4 one is judged as that one."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    return (
        address.is_global
        and not address.is_multicast
        and (address.version == 4 or address in _GLOBAL_UNICAST)
        and not any(address in network for network in _SPECIAL)
    )
