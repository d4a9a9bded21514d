"""Finds our address on the far side of a NAT from responses (RFC 3581), and keeps that mapping open."""

import ipaddress

from linesim.transports.sip.syntax import Via, parse_ip
from linesim.transports.sip.transport import SipPeer

KEEP_ALIVE = b"\r\n\r\n"  # RFC 5626, section 3.5.1
KEEP_ALIVE_S = 20
"""NATs forget an idle UDP path after as little as 30 s."""

_PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
]


def reported_address(via: Via, sent_by: SipPeer) -> SipPeer | None:
    """Return the address that our request came from according to its response, if that gives a usable one."""
    parameters = dict(via.parameters)
    received, rport = parameters.get("received"), parameters.get("rport")
    if not (received or rport):
        return None
    address, own = parse_ip((received or sent_by.host).strip("[]")), parse_ip(sent_by.host)
    address = getattr(address, "ipv4_mapped", None) or address
    port = rport or str(sent_by.port)
    if address is None or own is None or address.version != own.version or "%" in str(address):
        return None
    is_port = port.isascii() and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 65536
    if not is_port or address.is_unspecified or address.is_multicast:
        return None
    return sent_by._replace(host=str(address), port=int(port))


def is_unroutable(own_host: str, other_host: str) -> bool:
    """Return whether our address is a private one and the other is on the internet, which cannot reach it."""
    return _is_private(own_host) and not _is_private(other_host)


def is_loopback(host: str) -> bool:
    address = parse_ip(host)
    return address is not None and address.is_loopback


def _is_private(host: str) -> bool:
    address = parse_ip(host)
    address = getattr(address, "ipv4_mapped", None) or address
    if address is None:
        return False
    return address.is_loopback or address.is_link_local or any(address in each for each in _PRIVATE_NETWORKS)
