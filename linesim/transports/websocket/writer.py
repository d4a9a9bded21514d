"""Writes one stream's messages. A block of audio is encoded ahead, so that the tick only sends it."""

import asyncio
import json
import math
from typing import cast

from pydantic_core import to_json

from linesim.clock import TICK_S
from linesim.line.network import PacketBlock
from linesim.transports.websocket.link import Link
from linesim.transports.websocket.signals import (
    AudioChunk,
    NumberingSerializer,
    Reply,
    Serializer,
    Signal,
    StreamMessage,
)

_MAX_AHEAD = 64
_STALL_S, _AFTER_STALL_S = 2 * TICK_S, 0.1


class MessageWriter:
    """A `PacketQueue` that also sends the stream's other messages, and notices when a tick is late."""

    def __init__(self, link: Link, serializer: Serializer) -> None:
        self.unsent = 0
        self._link, self._serializer, self._write = link, serializer, link.write
        self._numbering = cast(NumberingSerializer, serializer) if hasattr(serializer, "rewind") else None
        self._payloads: list[bytes] = []
        self._encoded: list[bytes] = []  # The next to be sent is the last.
        self._ahead = _MAX_AHEAD
        self._has_stopped = False
        self._now = asyncio.get_running_loop().time
        self._last_tick = math.inf
        self._stall_end = self._stall_s = 0.0

    def put(self, block: PacketBlock) -> None:
        self._payloads, self.unsent = block.payloads, len(block)
        self._encode_ahead()

    def send_next(self, due: float, /) -> None:
        if not self._encoded:
            if self._has_stopped:
                return
            self._encode_ahead()
        self.unsent -= 1
        self._write(self._encoded.pop())
        moment = self._now()
        if moment - self._last_tick > _STALL_S:
            self._stall_end, self._stall_s = moment, moment - self._last_tick
        self._last_tick = moment

    def send_audio(self, payload: bytes) -> None:
        """Send one packet, while no block is queued."""
        self._payloads, self.unsent = [payload], 1
        self.send_next(0.0)

    def send(self, signal: Signal) -> list[StreamMessage]:
        """Send a signal other than audio, and return its messages."""
        if self._has_stopped:
            return []
        if self._numbering is not None and self._encoded:  # The signal takes the next audio message's number.
            self._numbering.rewind(len(self._encoded))
            self._encoded, self._ahead = [], 1
        messages = [signal.message] if isinstance(signal, Reply) else self._serializer.write(signal)
        for message in messages:
            data = message if isinstance(message, bytes) else json.dumps(message, separators=(",", ":"))
            self._write(self._link.encode(data))
        return messages

    def stop(self) -> None:
        self._has_stopped, self._encoded = True, []

    def held_up_s(self, moment: float) -> float:
        """Return the length of our stall, if there was one, during which audio from about this moment waited."""
        if moment - self._last_tick > _STALL_S:  # After a stall, the loop reads before it runs the tick.
            return moment - self._last_tick
        return self._stall_s if -self._stall_s < moment - self._stall_end < _AFTER_STALL_S else 0.0

    def _encode_ahead(self) -> None:
        """Encode the next packets. That is few after a rewind, since some agents ask for a mark after each chunk."""
        if self._has_stopped:
            return
        first, encode = len(self._payloads) - self.unsent, self._link.encode
        for payload in self._payloads[first : first + self._ahead]:
            (message,) = self._serializer.write(AudioChunk(payload))
            self._encoded.append(encode(message if isinstance(message, bytes) else to_json(message).decode()))
        self._encoded.reverse()
        self._ahead = min(2 * self._ahead, _MAX_AHEAD)
