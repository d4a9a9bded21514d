"""Hangs up a SIP call whose media process has died, from a copy of its dialog and a socket of its own."""

import asyncio
import contextlib
from dataclasses import dataclass, replace

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.sip.destination import call_destination
from linesim.transports.sip.dialog import Dialog
from linesim.transports.sip.endpoint import SipEndpoint
from linesim.transports.sip.message import SipResponse
from linesim.transports.sip.server_location import ServerUnavailable, find_route, open_transport
from linesim.transports.sip.transactions import Outcome

_BYE_WAIT_S = 4.0  # This allows four tries over UDP.
_SEQUENCE_GAP = 10_000
"""The dead process may have sent requests since the copy was made. RFC 3261, section 12.2.2, allows a gap."""
_NO_SUCH_CALL = 481
_BIND_TRIES, _BIND_EVERY_S = 5, 0.05  # A process that is dying closes its sockets one by one.


@dataclass(frozen=True)
class OrphanedDialog:
    """The dialog of an answered call, which is all that another process needs to send its BYE."""

    dialog: Dialog

    async def hang_up(self, target: Target) -> bool:
        endpoint = SipEndpoint(public_host=target.settings.public_address)
        try:
            with contextlib.suppress(LinesimError, ServerUnavailable, OSError):
                async with asyncio.timeout(_BYE_WAIT_S):
                    outcome = await self._send_bye(endpoint, target)
                return isinstance(outcome, SipResponse) and (
                    outcome.status < 300 or outcome.status == _NO_SUCH_CALL
                )
            return False
        finally:
            endpoint.close()
            endpoint.release()

    async def _send_bye(self, endpoint: SipEndpoint, target: Target) -> Outcome:
        dialog = self.dialog
        await self._open_socket(endpoint, target)
        sequence = dialog.local_sequence + _SEQUENCE_GAP
        dialog = replace(dialog, sent_by=endpoint.address_for(dialog.peer), local_sequence=sequence)
        outcomes = asyncio.Queue[Outcome]()
        with endpoint.core() as core:
            core.send_bye(dialog, outcomes.put_nowait)
        while isinstance(outcome := await outcomes.get(), SipResponse) and outcome.status < 200:
            pass
        return outcome

    async def _open_socket(self, endpoint: SipEndpoint, target: Target) -> None:
        """Take over the port of a call that we placed over UDP, which a firewall expects and some peers respond to.

        The port of a call that we took is left for the next media process to listen on.
        """
        dialog, peer, deadline = self.dialog, self.dialog.peer, now() + _BYE_WAIT_S
        server = peer.host, peer.port
        if dialog.is_uac and not peer.reliable:
            local_host, _ = await find_route(peer.transport, server, deadline)
            for _ in range(_BIND_TRIES):
                with contextlib.suppress(OSError):
                    endpoint.sockets.bind(local_host, dialog.sent_by.port)
                    return
                await asyncio.sleep(_BIND_EVERY_S)
        # Over TLS the certificate must match the name that was dialled, and not the address that it had.
        is_dialled_tls = dialog.is_uac and peer.transport == "tls"
        uri = call_destination(target).first_hop if is_dialled_tls else peer.uri("")
        await open_transport(endpoint, target, uri, server, deadline)
