"""The agent of `benchmarks.suite`, which plays recorded replies over SIP.

It recognises nothing, so that it leaves the CPU to linesim. The run's events tell it when each line of the caller ends.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.suite_goldens import PlannedCall
from linesim.audio.levels import at_speech_level
from linesim.audio.samples import silence
from linesim.clock import now, ticker
from linesim.line.codecs import PCMU
from linesim.line.network import Packet
from linesim.record.reader import EventFollower
from linesim.speech.engines import Voice
from linesim.transports.connection import Inbound, IncomingCall
from linesim.transports.servers import serve_transports

_LATENCY_S, _AFTER_FILLER_S, _POLL_S = 0.8, 3.5, 0.25
_SILENT = Packet(PCMU.encoder().encode(silence(PCMU.packet_samples))[0], PCMU)

Replies = list[list[Packet]]


def record_replies(call: PlannedCall, voice: Voice) -> Replies:
    return [_packets(phrases, voice) for phrases in call.replies]


def _packets(phrases: Sequence[str], voice: Voice) -> list[Packet]:
    pause = silence(round(_AFTER_FILLER_S * PCMU.rate))
    spoken = (at_speech_level(voice.say(phrase)).at(PCMU.rate).samples for phrase in phrases)
    samples = np.concatenate([part for each in spoken for part in (pause, each)][1:])
    payloads = PCMU.encoder().encode(np.pad(samples, (0, -len(samples) % PCMU.packet_samples)))
    return [Packet(payload, PCMU) for payload in payloads]


class _AnsweredCall:
    def __init__(self, call: IncomingCall, replies: Replies) -> None:
        self._call, self._replies, self._playing = call, replies, deque[Packet]()
        self.answered_at = 0.0
        self.answered_ms = 0

    async def hold(self) -> None:
        inbound = Inbound(PCMU.rate)
        inbound.reads_in_blocks = True  # It never collects them, so the caller's packets cost nothing.
        await self._call.open(inbound)
        self.answered_at = now()
        ticker().add(self)
        self.reply(0, self.answered_at)
        try:
            await inbound.ended.wait()
        finally:
            ticker().remove(self)
            await self._call.close()

    def reply(self, step: int, after: float) -> None:
        asyncio.get_running_loop().call_at(after + _LATENCY_S, self._playing.extend, self._replies[step])

    def tick(self, due: float) -> None:
        self._call.send(self._playing.popleft() if self._playing else _SILENT)

    def prepare(self) -> None:
        """The packets were encoded before the call."""

    def failed(self, error: Exception) -> None:
        raise error


@contextlib.asynccontextmanager
async def suite_agent(replies: dict[str, Replies], run_folder: Path) -> AsyncIterator[str]:
    """Yield the address of an agent that has these replies for each golden, by its name."""
    calls: dict[str, _AnsweredCall] = {}

    def on_call(call: IncomingCall) -> None:
        call_id = str(call.call_id)
        calls[call_id] = _AnsweredCall(call, replies[call_id.rsplit("-", 2)[0]])
        tasks.append(asyncio.create_task(calls[call_id].hold()))

    tasks = [asyncio.create_task(_follow(run_folder, calls))]
    async with serve_transports("127.0.0.1", {"sip": 0}, on_call) as addresses:
        try:
            yield addresses["sip"]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


async def _follow(run_folder: Path, calls: dict[str, _AnsweredCall]) -> None:
    follower = EventFollower(run_folder, past_calls=True)
    while True:
        await asyncio.sleep(_POLL_S)
        for event in follower.poll():
            if event.type == "answered":
                calls[event.call_id].answered_ms = event.at_ms or 0
            elif event.type == "caller_speaks":
                call = calls[event.call_id]
                ends_s = (event.facts["end_ms"] - call.answered_ms) / 1000
                call.reply(event.facts["step"], call.answered_at + ends_s)
