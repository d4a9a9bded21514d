"""Hangs up a SIP call whose media process has died, from a copy of its dialog and a new socket."""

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
from linesim.transports.sip.server_location import ServerUnavailable, open_transport
from linesim.transports.sip.transactions import Outcome

_BYE_WAIT_S = 4.0  # This allows four tries over UDP.
_SEQUENCE_GAP = 10_000
"""The dead process may have sent requests since the copy was made. RFC 3261, section 12.2.2, allows a gap."""
_NO_SUCH_CALL = 481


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
        dialog, peer = self.dialog, self.dialog.peer
        # Over TLS the certificate must match the name that was dialled, and not the address that it had.
        uri = (
            call_destination(target).first_hop if dialog.is_uac and peer.transport == "tls" else peer.uri("")
        )
        peer = await open_transport(endpoint, target, uri, (peer.host, peer.port), now() + _BYE_WAIT_S)
        sequence = dialog.local_sequence + _SEQUENCE_GAP
        dialog = replace(dialog, sent_by=endpoint.address_for(peer), local_sequence=sequence)
        outcomes = asyncio.Queue[Outcome]()
        with endpoint.core() as core:
            core.send_bye(dialog, outcomes.put_nowait)
        while isinstance(outcome := await outcomes.get(), SipResponse) and outcome.status < 200:
            pass
        return outcome
