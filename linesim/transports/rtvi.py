"""The client's side of RTVI, which a Pipecat bot speaks over a data channel or a WebSocket."""

import asyncio
import contextlib
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any

from linesim.transports.agent_log.in_call import InCallLog
from linesim.transports.agent_log.rtvi import Json, RtviLog
from linesim.transports.connection import Inbound

RTVI_LABEL = "rtvi-ai"

_VERSION = "2.0.0"
_FLUSH_S = 2.0
_MAX_PRESSES = 100


def rtvi_message(kind: str, **data: Any) -> Json:
    return {"label": RTVI_LABEL, "type": kind, "id": uuid.uuid4().hex[:8], "data": data}


class RtviClient:
    """Greets the bot, presses keys, and collects the log. `send` must deliver messages reliably and in order."""

    def __init__(self, inbound: Inbound, log: InCallLog, send: Callable[[Json], None]) -> None:
        self.log = RtviLog(log)
        self._inbound, self._send = inbound, send
        self._flush = rtvi_message("linesim-flush")
        self._is_complete = False
        self._settled = asyncio.Event()
        self._presses = deque[str](maxlen=_MAX_PRESSES)

    def start(self) -> None:
        self._send(rtvi_message("client-ready", version=_VERSION, about={"library": "linesim"}))

    def press(self, digit: str) -> None:
        message = rtvi_message("dtmf", buttons=[digit])
        self._presses.append(message["id"])
        self._send(message)

    def handle(self, message: Json) -> None:
        if message.get("id") == self._flush["id"]:
            self.settle(is_complete=True)
        elif message.get("type") == "error-response" and message.get("id") in self._presses:
            self._inbound.warn(
                "The bot refused a key press. Pipecat takes 0-9, * and # only, and an old one none."
            )
        else:
            self.log.handle(message)

    def settle(self, *, is_complete: bool) -> None:
        """Note that no more messages will come, and whether all that the bot sent are known to have arrived."""
        self._is_complete |= is_complete
        self._settled.set()

    async def finish(self) -> None:
        """End the log. If the call is still up, wait briefly for the messages that are on their way."""
        if self.log.uses_rtvi and not self._inbound.ended.is_set():
            self._send(
                self._flush
            )  # The bot refuses this unknown type, and its refusal follows all before it.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FLUSH_S):
                    await self._settled.wait()
        if not self._is_complete:
            self.log.mark_incomplete(
                "the call ended with no sign that all of the bot's messages had arrived."
            )
        if self._presses and not self.log.uses_rtvi:
            self._inbound.warn(
                "Keys were pressed as RTVI messages, but the bot speaks no RTVI and missed them."
            )
        self.log.finish()
