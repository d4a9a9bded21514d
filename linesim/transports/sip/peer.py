"""Where messages come from and go to."""

from dataclasses import replace
from typing import NamedTuple

from linesim.transports.sip.grammar import format_host_port, ip_address
from linesim.transports.sip.headers import Headers, Via
from linesim.transports.sip.uri import SipUri


class Peer(NamedTuple):
    host: str
    """An IP address."""
    port: int
    transport: str = "udp"

    def __str__(self) -> str:
        return f"{format_host_port(self.host, self.port)} ({self.transport.upper()})"

    @property
    def reliable(self) -> bool:
        return self.transport != "udp"

    def uri(self, user: str) -> SipUri:
        parameters = (("transport", self.transport),) if self.reliable else ()
        return SipUri(self.host, self.port, user, parameters=parameters)


def return_path(request: Headers, source: Peer) -> tuple[Headers, Peer]:
    """The request with its true source in the top Via, and where its responses go.

    RFC 3261, section 18.2, and RFC 3581. They never go to another host than the one that sent it.
    """
    top, *others = request.items("Via") or [""]
    via = Via.parse(top)
    parameters = dict(via.parameters)
    symmetric = "rport" in parameters
    if symmetric:
        parameters["rport"] = str(source.port)
    if symmetric or via.host != source.host:
        parameters["received"] = source.host
    vias = [str(replace(via, parameters=tuple(parameters.items()))), *others]
    stamped = Headers((("Via", ", ".join(vias)), *request.without("Via")))
    return stamped, source if symmetric or source.reliable else source._replace(port=via.port or 5060)


def next_hop(named: SipUri, source: Peer) -> Peer:
    """Where to reach a far end that calls itself `named`, and whose message came from `source`.

    Behind NAT or in a container it names an address that only works on its own side. That address, like a
    host name or another transport, gives way to the path that is known to work.
    """
    address, seen = ip_address(named.host), ip_address(source.host)
    if address is None or seen is None or address.is_unspecified or address.is_multicast:
        return source
    hidden = address.is_loopback != seen.is_loopback or (seen.is_global and not address.is_global)
    if hidden or address.version != seen.version or named.transport != source.transport:
        return source
    return Peer(str(address), named.port_or_default, source.transport)
