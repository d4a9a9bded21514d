"""The candidates that a caller offers. No server is asked unless the settings name it."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable
from urllib.parse import urlsplit

from aioice import stun

from linesim.errors import LinesimError
from linesim.transports import web
from linesim.transports.connection import Inbound, Target
from linesim.transports.sip.grammar import ip_address, printable
from linesim.transports.webrtc import hooks
from linesim.transports.webrtc.peer import Peer

_SERVER_S = 5.0
_SPOKEN = {"stun": {("stun", "udp")}, "turn": {("turn", "udp"), ("turn", "tcp"), ("turns", "tcp")}}
_EXAMPLES = {
    "stun": "stun:host:3478",
    "turn": "turn:host:3478, turn:host:3478?transport=tcp or turns:host:5349",
}


class Gathering:
    def __init__(self, target: Target, url: str) -> None:
        """Raises `LinesimError` for settings that make no sense."""
        self._target, self._host = target, urlsplit(url).hostname or ""
        settings = target.settings
        self._stun, self._turn = _server("stun", settings.stun), _server("turn", settings.turn)
        if self._turn and not (settings.turn_username and settings.turn_password):
            raise LinesimError("A TURN server needs credentials. Set turn_username and turn_password.")
        for text in settings.ice_addresses:
            if (address := ip_address(text)) is None or address.is_unspecified or address.is_multicast:
                raise LinesimError(
                    f'ice_addresses holds "{printable(text)}". List IP addresses of this machine.'
                )

    async def run(self, peer: Peer, inbound: Inbound) -> None:
        """A server that fails is only warned of, since the call may not need it."""
        await peer.gather(await self._addresses())
        settings = self._target.settings
        if self._stun:
            await _ask(self._stun, peer.ice.gather_reflexive(self._stun), inbound)
        if self._turn:
            tls = await web.ssl_context(self._target) if self._turn.scheme == "turns" else None
            relaying = peer.ice.gather_relayed(
                self._turn, settings.turn_username, settings.turn_password, tls
            )
            await _ask(self._turn, relaying, inbound)

    async def _addresses(self) -> list[str]:
        if self._target.settings.ice_addresses:
            return self._target.settings.ice_addresses
        if web.is_loopback(self._host):
            return ["::1", "127.0.0.1"] if ":" in self._host else ["127.0.0.1"]
        return await asyncio.get_running_loop().run_in_executor(None, hooks.machine_addresses)


def _server(setting: str, uri: str | None) -> hooks.IceServer | None:
    if uri is None:
        return None
    try:
        server = hooks.IceServer.parse(uri)
    except ValueError:
        server = None
    if server is None or (server.scheme, server.transport) not in _SPOKEN[setting] or not _is_place(server):
        raise LinesimError(f"The {setting} setting is not understood. Write it like {_EXAMPLES[setting]}.")
    return server


def _is_place(server: hooks.IceServer) -> bool:
    return 0 < server.port < 65536 and not set(server.host) & set("/@ ")


async def _ask(server: hooks.IceServer, asking: Awaitable[None], inbound: Inbound) -> None:
    try:
        async with asyncio.timeout(_SERVER_S):
            await asking
    except (OSError, ValueError, KeyError, stun.TransactionError) as error:
        name = f"the {server.scheme[:4].upper()} server {server.host}:{server.port}"
        inbound.warn(f"{name} {_trouble(error)} The call goes on without it.")


def _trouble(error: Exception) -> str:
    if isinstance(error, stun.TransactionFailed):
        return "refused the request. Check turn_username and turn_password."
    if isinstance(error, socket.gaierror):
        return "is not known. Check its spelling, and DNS."
    if isinstance(error, ssl.SSLCertVerificationError):
        return "has a certificate that is not trusted. Name its authority in ca_file."
    return "did not answer. Check its address, and the firewall."
