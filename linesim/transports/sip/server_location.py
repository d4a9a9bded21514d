"""Locates the SIP servers of a URI (RFC 3263), and opens a transport to one of them."""

import asyncio
import contextlib
import errno
from collections.abc import Awaitable, Callable
from typing import TypeVar

import dns.exception
import dns.resolver
from dns.rdtypes.IN.SRV import SRV

from linesim.clock import now
from linesim.transports import web
from linesim.transports.connection import CallFailed, Target
from linesim.transports.sip import failures
from linesim.transports.sip.endpoint import SipEndpoint
from linesim.transports.sip.syntax import SipUri, parse_ip
from linesim.transports.sip.transport import SipPeer, probe_route, resolve_host

_MAX_SERVERS = 6
_FAIL_OVER_S = 4.0
"""A server gets this long to respond while there is another to try. That allows four tries over UDP."""

_SRV_TIMEOUT_S = 3.0
_SERVICES = {"udp": "_sip._udp", "tcp": "_sip._tcp", "tls": "_sips._tcp"}
_NEVER_IN_DNS = (".localhost", ".local", ".invalid")
_EXHAUSTED_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRINUSE)

T = TypeVar("T")
HostPort = tuple[str, int]


class ServerUnavailable(Exception):
    """A server failed before it accepted the request, so the next one may be tried (section 4.3)."""

    def __init__(self, failure: CallFailed) -> None:
        self.failure = failure


async def try_servers(uri: SipUri, deadline: float, attempt: Callable[[HostPort, float], Awaitable[T]]) -> T:
    """Call `attempt` with each server and the time by which it must respond. Raise the last one's failure."""
    *others, last = await _locate_servers(uri, deadline)
    for tried, server in enumerate(others):
        share_s = (deadline - now()) / (len(others) + 1 - tried)
        with contextlib.suppress(ServerUnavailable):
            return await attempt(server, now() + min(_FAIL_OVER_S, share_s))
    try:
        return await attempt(last, deadline)
    except ServerUnavailable as unavailable:
        raise unavailable.failure from None


async def find_route(transport: str, server: HostPort, deadline: float) -> tuple[str, SipPeer]:
    """Resolve the server, and return the local address that reaches it and the server's own."""
    try:
        async with asyncio.timeout_at(deadline):
            peer = SipPeer(await resolve_host(server[0]), server[1], transport)
    except OSError as error:
        raise _classify(error, failures.unknown_host(server[0], error)) from None
    try:
        local_host, remote_host = probe_route(peer.host, peer.port)
    except OSError as error:
        raise _classify(error, failures.unreachable(peer, error)) from None
    return local_host, peer._replace(host=remote_host)


async def open_transport(
    endpoint: SipEndpoint, target: Target, uri: SipUri, server: HostPort, deadline: float
) -> SipPeer:
    """Open the endpoint's socket. It binds one address, so a call to loopback is exposed to no network."""
    tls = await web.ssl_context(target) if uri.transport == "tls" else None
    local_host, peer = await find_route(uri.transport, server, deadline)
    waited_s = round(deadline - now(), 1)
    try:
        if peer.reliable:
            # The certificate must match the URI's host, and not the SRV target (RFC 5922).
            async with asyncio.timeout_at(deadline):
                await endpoint.sockets.connect(peer, tls, uri.host.rstrip("."))
        else:
            endpoint.sockets.bind(local_host, 0)
        endpoint.address_for(peer)  # This raises if the connection was closed as soon as it opened.
    except TimeoutError:
        raise ServerUnavailable(failures.no_response(peer, waited_s)) from None
    except OSError as error:
        raise _classify(error, failures.unreachable(peer, error)) from None
    return peer


def _classify(error: OSError, failure: CallFailed) -> Exception:
    """Blame the server, unless the error means that this machine has run out of sockets or ports."""
    return failures.no_socket(error) if error.errno in _EXHAUSTED_ERRNOS else ServerUnavailable(failure)


async def _locate_servers(uri: SipUri, deadline: float) -> list[HostPort]:
    """Return the targets of the SRV records, or else the host itself (section 4.2)."""
    name = uri.host.lower().rstrip(".")
    found: list[HostPort] = []
    if uri.port is None and not parse_ip(name) and "." in name and not name.endswith(_NEVER_IN_DNS):
        service = f"{_SERVICES[uri.transport]}.{name}."
        timeout_s = min(_SRV_TIMEOUT_S, (deadline - now()) / 2)
        found = await asyncio.get_running_loop().run_in_executor(None, _query_srv, service, timeout_s)
    return found[:_MAX_SERVERS] or [(uri.host, uri.port_or_default)]


def _query_srv(service: str, timeout_s: float) -> list[HostPort]:
    """Return the targets by priority, and then in weighted random order (RFC 2782)."""
    try:
        records = dns.resolver.resolve(service, "SRV", lifetime=timeout_s).rrset
    except (dns.exception.DNSException, OSError):
        return []
    ordered = records.processing_order() if records else []
    found = [(str(each.target).rstrip("."), each.port) for each in ordered if isinstance(each, SRV)]
    return [(host, port) for host, port in found if host and port]
