"""Finding the servers behind an address (RFC 3263), and opening a path to one."""

import asyncio
import errno
from collections.abc import Awaitable, Callable
from typing import TypeVar

import dns.exception
import dns.resolver
from dns.rdtypes.IN.SRV import SRV

from linesim.clock import now
from linesim.transports import web
from linesim.transports.connection import CallFailed, Target
from linesim.transports.sip import failures, transport
from linesim.transports.sip.endpoint import SipEndpoint
from linesim.transports.sip.syntax import SipUri, parse_ip
from linesim.transports.sip.transport import SipPeer

MAX_SERVERS = 6
FAIL_OVER_S = 4.0
"""How long a server may stay silent while there is another to try: time for four tries over UDP."""

_SRV_LIMIT_S = 3.0
_SERVICES = {"udp": "_sip._udp", "tcp": "_sip._tcp", "tls": "_sips._tcp"}
_NEVER_IN_DNS = (".localhost", ".local", ".invalid")

T = TypeVar("T")
HostPort = tuple[str, int]


class ServerUnavailable(CallFailed):
    """This server failed before it took the request, so another may be tried (section 4.3)."""


async def try_servers(uri: SipUri, deadline: float, attempt: Callable[[HostPort, float], Awaitable[T]]) -> T:
    """`attempt` gets each server in turn, and the moment by which that must have shown a sign of life."""
    *others, last = await _locate_servers(uri, deadline)
    for tried, server in enumerate(others):
        share_s = (deadline - now()) / (len(others) + 1 - tried)
        try:
            return await attempt(server, now() + min(FAIL_OVER_S, share_s))
        except ServerUnavailable:
            continue
    return await attempt(last, deadline)


async def open_transport(
    endpoint: SipEndpoint, target: Target, uri: SipUri, server: HostPort, deadline: float
) -> SipPeer:
    """Gives the endpoint its socket. One address is bound, so a call to loopback is open to no network."""
    tls = await web.ssl_context(target) if uri.transport == "tls" else None
    peer = SipPeer(await _resolve(server[0], deadline), server[1], uri.transport)
    waited_s = round(deadline - now(), 1)
    try:
        local_host, remote_host = transport.probe_route(peer.host, peer.port)
        peer = peer._replace(host=remote_host)
        if peer.reliable:
            async with asyncio.timeout_at(deadline):  # RFC 5922: the name is the address's, and not SRV's
                await endpoint.sockets.connect(peer, tls, uri.host.rstrip("."))
        else:
            endpoint.sockets.bind(local_host, 0)
        endpoint.address_for(peer)  # raises if the stream was closed as soon as it was open
    except TimeoutError:
        raise down(failures.no_response(peer, waited_s)) from None
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE):
            raise failures.no_socket(error) from None
        raise down(failures.unreachable(peer, error)) from None
    return peer


def down(failure: CallFailed) -> ServerUnavailable:
    return ServerUnavailable(failure.reason, failure.stage)


async def _resolve(host: str, deadline: float) -> str:
    try:
        async with asyncio.timeout_at(deadline):
            return await transport.resolve_host(host)
    except OSError as error:
        raise down(failures.unknown_host(host, error)) from None


async def _locate_servers(uri: SipUri, deadline: float) -> list[HostPort]:
    """Section 4.2. Without SRV records, the host itself is the server."""
    name = uri.host.lower().rstrip(".")
    found: list[HostPort] = []
    if uri.port is None and not parse_ip(name) and "." in name and not name.endswith(_NEVER_IN_DNS):
        service, limit_s = f"{_SERVICES[uri.transport]}.{name}.", min(_SRV_LIMIT_S, (deadline - now()) / 2)
        found = await asyncio.get_running_loop().run_in_executor(None, _query_srv, service, limit_s)
    return found[:MAX_SERVERS] or [(uri.host, uri.port_or_default)]


def _query_srv(service: str, limit_s: float) -> list[HostPort]:
    """By priority, and then by a weighted draw (RFC 2782)."""
    try:
        records = dns.resolver.resolve(service, "SRV", lifetime=limit_s).rrset
    except (dns.exception.DNSException, OSError):
        return []
    ordered = records.processing_order() if records else []
    found = [(str(each.target).rstrip("."), each.port) for each in ordered if isinstance(each, SRV)]
    return [(host, port) for host, port in found if host and port]
