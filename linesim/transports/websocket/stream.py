"""One call on an open socket, for either end and in any dialect."""

import asyncio
import json
from collections.abc import Callable

from linesim.errors import own_fault
from linesim.transports.connection import Inbound
from linesim.transports.websocket.dialect import (
    Clear,
    Digits,
    End,
    Mark,
    Mistake,
    Signal,
    Sound,
    Start,
    Stop,
    parse,
)
from linesim.transports.websocket.discretion import Discretion
from linesim.transports.websocket.link import Link
from linesim.transports.websocket.playout import Playout

_BYTES_AT_ONCE = 32_000
_MOST_DIGITS_AT_ONCE = 100


class Stream:
    def __init__(
        self,
        link: Link,
        end: End,
        inbound: Inbound,
        *,
        far_end: str,
        held_up_s: Callable[[], float],
        discretion: Discretion,
        trace: bool = False,
        on_start: Callable[[Start], None] = lambda start: None,
    ) -> None:
        self._link, self._end, self._inbound = link, end, inbound
        self._far_end, self._held_up_s, self._on_start = far_end, held_up_s, on_start
        self._discretion, self._trace = discretion, trace
        self._playout = Playout(inbound.track, end.hears, lambda name: self.tell(Mark(name)))
        self._warned: set[str] = set()
        self._over = False
        self.reading = asyncio.create_task(self._read())

    def tell(self, signal: Signal) -> None:
        if self._over:
            return
        for message in self._end.write(signal):
            if isinstance(message, bytes):
                self._link.write(message)
                continue
            self._link.write(json.dumps(message, separators=(",", ":")))
            if self._trace and not isinstance(signal, Sound):
                self._inbound.trace("sent", self._discretion.message(message))

    async def close(self) -> None:
        self.tell(Stop())
        self._stop()
        try:
            await self._link.close()
        finally:
            await asyncio.wait([self.reading])

    async def _read(self) -> None:
        async for data in self._link.messages():  # to the very end, since the close comes behind the rest
            try:
                if not self._over:
                    await self._take(data)
            except Mistake as mistake:
                self._warn(f"{mistake}. It was dropped, as a carrier would drop it")
            except Exception as error:  # or the call would go on deaf, and the agent be blamed
                self._finish(str(own_fault(error)), hung_up=False)
        reason, hung_up, warning = self._link.ending(self._far_end)
        if warning is not None and not self._over:
            self._inbound.warn(warning)
        self._finish(self._discretion.text(reason), hung_up=hung_up)

    async def _take(self, data: str | bytes) -> None:
        match self._understand(data):
            case Sound(payload):
                await self._play(payload)
            case Mark(name):
                self._playout.mark(name)
            case Clear(returns_marks):
                self._playout.clear(returns_marks=returns_marks)
                self.tell(Clear())
            case Digits() as digits:
                self._press(digits)
            case Start() as start:
                self._on_start(start)
            case Stop():
                self._finish(f"{self._far_end} hung up", hung_up=True)

    def _understand(self, data: str | bytes) -> Signal | None:
        message, signal = parse(data), None
        try:
            signal = self._end.read(message)
            return signal
        finally:
            if self._trace and isinstance(message, dict) and not isinstance(signal, Sound):
                self._inbound.trace("received", self._discretion.message(message))

    async def _play(self, payload: bytes) -> None:
        self._inbound.packets += 1
        if payload[:4] == b"RIFF" and payload[8:12] == b"WAVE":
            self._warn("a WAV header in its audio, which plays as a click. Send the samples alone")
        for start in range(0, len(payload), _BYTES_AT_ONCE):
            if start:
                await asyncio.sleep(0)
            if not self._over:
                self._playout.play(payload[start : start + _BYTES_AT_ONCE], self._held_up_s())

    def _press(self, digits: Digits) -> None:
        if digits.caveat is not None:
            self._warn(digits.caveat)
        for key in digits.keys[:_MOST_DIGITS_AT_ONCE]:
            self._inbound.pressed(key)

    def _warn(self, what: str) -> None:
        if what not in self._warned:
            self._warned.add(what)
            self._inbound.warn(f"{self._far_end} sent {what}.")

    def _finish(self, reason: str, *, hung_up: bool) -> None:
        if not self._over:
            self._stop()
            self._inbound.end(reason, hung_up=hung_up)

    def _stop(self) -> None:
        """What is still queued never plays."""
        if not self._over:
            self._over = True
            self._playout.clear()
