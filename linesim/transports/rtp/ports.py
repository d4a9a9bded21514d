"""The two sockets of a stream. RFC 3550, section 11: RTP takes an even port, and RTCP the next."""

import contextlib
import errno
import secrets
import socket
from itertools import chain


def bind_pair(host: str, even_ports: range) -> tuple[socket.socket, socket.socket]:
    """Starts anywhere in the range, so that a call seldom inherits the last one's stray packets."""
    start = secrets.randbelow(len(even_ports))
    for port in chain(even_ports[start:], even_ports[:start]):
        try:
            return _bind(host, port)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    span = f"{even_ports[0]}-{even_ports[-1] + 1}"
    raise OSError(errno.EADDRINUSE, f"the ports {span} are used up, two for each call: widen rtp_ports")


def _bind(host: str, port: int) -> tuple[socket.socket, socket.socket]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with contextlib.ExitStack() as cleanup:
        rtp, rtcp = (cleanup.enter_context(socket.socket(family, socket.SOCK_DGRAM)) for _ in range(2))
        for each, number in ((rtp, port), (rtcp, port + 1)):
            each.bind((host, number))
            each.setblocking(False)
        cleanup.pop_all()
    return rtp, rtcp
