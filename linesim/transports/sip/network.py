"""What SIP needs to ask of the machine's network."""

import asyncio
import socket

from linesim.transports.sip.grammar import ip_address


def udp_socket(host: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)


async def resolve(host: str, *, prefer_ipv6: bool = False) -> str:
    """One IP address. IPv4 goes first, since `localhost` has both and most agents listen on that alone."""
    if address := ip_address(host):
        return str(address)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_DGRAM)
    except UnicodeError:
        raise OSError("it is not a host name") from None
    family = socket.AF_INET6 if prefer_ipv6 else socket.AF_INET
    return str(min(found, key=lambda entry: entry[0] != family)[4][0])


def route(host: str, port: int) -> tuple[str, str]:
    """Our address and the far one, as packets between them would bear them. Nothing is sent."""
    with udp_socket(host) as probe:
        probe.connect((host, port))
        return probe.getsockname()[0], probe.getpeername()[0]


def within_reach(local_host: str, remote_host: str) -> bool:
    """Whether a socket bound to the one can send to the other: from loopback, only within this machine."""
    local, remote = ip_address(local_host), ip_address(remote_host)
    if local is None or remote is None or local.version != remote.version:
        return False
    return not local.is_loopback or remote.is_loopback or _is_ours(remote_host)


def _is_ours(host: str) -> bool:
    try:
        with udp_socket(host) as probe:
            probe.bind((host, 0))
    except OSError:
        return False
    return True
