"""An agent that answers and stops after set delays, and keeps its own account of when audio came and left.

A packet's first sample stands at the moment when the packet is sent or arrives. The account uses linesim's
transports and codecs, and nothing of its timeline, playout queue or speech finder.
"""

import asyncio
import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.signal import correlate

from benchmarks.timing_clips import RATE, Clip
from linesim.audio.samples import Samples
from linesim.audio.track import Track
from linesim.clock import TICK_S, now, ticker
from linesim.line.network import Packet
from linesim.transports.connection import Inbound, IncomingCall

_SEARCH_S = 0.6
_LOUD = 0.02
_SILENT_PEAK = 10 ** (-66 / 20)
_CHUNK_S, _CHUNK_INTERVAL_S = 0.2, 0.05


@dataclass(frozen=True)
class Round:
    """The caller asks, interrupts the long reply, and gets a short one."""

    question: Clip
    reply_after_s: float
    reply: Clip
    interrupt_after_s: float
    interruption: Clip
    stop_after_s: float
    answer_after_s: float
    answer: Clip


@dataclass(repr=False)
class Tape:
    """Decoded packets by their number, each with its moment."""

    rate: int
    packets: dict[int, tuple[float, Samples]] = field(default_factory=dict)

    def find(self, clip: Clip, near: float, played_s: float | None = None) -> float:
        """The moment of the clip's first sample, by correlation."""
        wanted, size = (
            clip.at(self.rate)[: played_s and round(played_s * self.rate)],
            round(self.rate * TICK_S),
        )
        first, last = near - _SEARCH_S, near + len(wanted) / self.rate + _SEARCH_S
        numbers = [number for number, (moment, _) in self.packets.items() if first <= moment <= last]
        sound = np.zeros((numbers[-1] - numbers[0] + 1, size))
        sound[np.subtract(numbers, numbers[0])] = [self.packets[number][1] for number in numbers]
        origin = np.median([self.packets[number][0] - (number - numbers[0]) * TICK_S for number in numbers])
        lag = np.argmax(correlate(sound.ravel(), wanted, method="fft")) - (len(wanted) - 1)
        return float(origin + lag / self.rate)

    def speech_end(self, clip: Clip, begin: float) -> float:
        """When the speech ended of a clip that began at that moment.

        linesim sends only 20 ms past the end that it found in a clip, and what is never sent is no speech.
        """
        arrivals, payloads = zip(*self.packets.values(), strict=True)
        for moment in begin + clip.speech[::-1] / RATE:
            index = bisect_right(arrivals, moment) - 1
            was_lost = moment - arrivals[index] > 1.5 * TICK_S
            # A packet on either side is looked at too, since arrivals are not exact.
            if was_lost or np.abs(np.concatenate(payloads[index - 1 : index + 2])).max() > _SILENT_PEAK:
                return float(moment + clip.end_s - clip.speech[-1] / RATE)
        return math.inf


@dataclass(repr=False)
class Account:
    heard: Tape
    sent: Tape | None = None
    """It is None if replies were sent ahead of real time. The moments at which they begin are then exact."""
    moments: list[tuple[float, float, float, float, float]] = field(default_factory=list)
    """For each round, roughly: where its four clips begin, and exactly: how much of the reply was played."""

    @property
    def stalls(self) -> int:
        """How often a packet was sent 40 ms late. The true times do not allow for that, though a listener hears it."""
        moments = [moment for moment, _ in self.sent.packets.values()] if self.sent else []
        return int((np.diff(moments) >= 3 * TICK_S).sum())

    def truth_ms(self, number: int, each: Round) -> tuple[float, float, float]:
        """The latency of the reply, the time to yield, and the latency of the answer."""
        question, reply, interruption, answer, played_s = self.moments[number]
        question, interruption = (
            self.heard.find(each.question, question),
            self.heard.find(each.interruption, interruption),
        )
        if self.sent is not None:
            reply, answer = self.sent.find(each.reply, reply, played_s), self.sent.find(each.answer, answer)
        return (
            1000 * (reply + each.reply.start_s - self.heard.speech_end(each.question, question)),
            1000 * (reply + each.reply.end_if_cut_s(played_s) - interruption - each.interruption.start_s),
            1000 * (answer + each.answer.start_s - self.heard.speech_end(each.interruption, interruption)),
        )


class _Tap(Track):
    """Takes each packet as it is decoded, and ignores where linesim would have played it."""

    def __init__(self, inbound: Inbound, tape: Tape) -> None:
        super().__init__(tape.rate, now())
        self._inbound, self._tape = inbound, tape
        self.loud = asyncio.Event()

    def write(self, position: int, samples: Samples) -> None:
        self._tape.packets[self._inbound.packets + self._inbound.packets_lost] = now(), samples
        if np.abs(samples).max() > _LOUD:
            self.loud.set()


class FarEnd(ABC):
    """Holds the conversation. A subclass decides how its audio is sent."""

    def __init__(self, call: IncomingCall, heard_rate: int) -> None:
        self.account, self._call = Account(Tape(heard_rate)), call
        self._inbound = Inbound(heard_rate)
        self._inbound.track = self._tap = _Tap(self._inbound, self.account.heard)

    async def converse(self, rounds: list[Round]) -> Account:
        await self._call.open(self._inbound)
        self._codec = self._call.wire.codec
        self._encoder = self._codec.encoder()
        with self._sending():
            talking = asyncio.create_task(self._talk(rounds))
            await self._inbound.ended.wait()
            talking.cancel()
        await self._call.close()
        return self.account

    async def _talk(self, rounds: list[Round]) -> None:
        for each in rounds:
            question = await self._hear(each.question)
            reply = await self._play(each.reply, question + each.question.end_s + each.reply_after_s)
            interruption = await self._hear(each.interruption)
            stop = max(interruption + each.interruption.start_s + each.stop_after_s, now() + 3 * TICK_S)
            played_s = min(await self._stop(stop) - reply, len(each.reply.samples) / RATE)
            # Sooner than 0.7 s after the stop, the answer would be the reply going on after a breath.
            ready = max(
                interruption + each.interruption.end_s + each.answer_after_s, stop + 0.5 + each.answer_after_s
            )
            answer = await self._play(each.answer, ready)
            self.account.moments.append((question, reply, interruption, answer, played_s))

    async def _hear(self, clip: Clip) -> float:
        """Roughly when the clip began. That only sets the pace: the truth is found afterwards."""
        self._tap.loud.clear()
        await self._tap.loud.wait()
        return now() - np.argmax(np.abs(clip.at(self._tap.rate)) > _LOUD) / self._tap.rate

    @abstractmethod
    def _sending(self) -> AbstractContextManager[None]:
        """Audio can be sent inside this context."""

    @abstractmethod
    async def _play(self, clip: Clip, speak_at: float) -> float:
        """Returns the moment of the clip's first sample, once its speech has begun."""

    @abstractmethod
    async def _stop(self, moment: float) -> float:
        """Cuts the clip off at about that moment, and returns the exact one."""


class PacedFarEnd(FarEnd):
    """Sends a packet every 20 ms, speech or silence, as a telephone does."""

    def __init__(self, call: IncomingCall, heard_rate: int, loss: float, seed: int) -> None:
        super().__init__(call, heard_rate)
        self._loss, self._chance = loss, np.random.default_rng(seed)
        self._playing, self._from, self._begin = np.zeros(0, np.float32), 0, 0.0
        self._number = 0

    @contextmanager
    def _sending(self) -> Iterator[None]:
        self._decoder = self._codec.decoder()
        self.account.sent = self._sent = Tape(self._codec.rate)
        self._origin = ticker().add(self)
        self.prepare()
        yield
        ticker().remove(self)

    async def _play(self, clip: Clip, speak_at: float) -> float:
        self._begin, rate = speak_at - clip.start_s, self._codec.rate
        await asyncio.sleep(self._begin - 3 * TICK_S - now())
        self._playing, self._from = clip.at(rate), round((self._begin - self._origin) * rate)
        await asyncio.sleep(speak_at - now())
        return self._begin

    async def _stop(self, moment: float) -> float:
        self._playing = self._playing[: round((moment - self._begin) * self._codec.rate)]
        return moment

    def tick(self, due: float) -> None:
        lost = not self._call.wire.reliable and self._chance.random() < self._loss
        self._sent.packets[self._number] = now(), self._decoded
        self._call.send(Packet(self._payload, self._codec, lost))
        self._number += 1

    def prepare(self) -> None:
        size = self._codec.packet_samples
        places = self._number * size - self._from + np.arange(size)
        inside = (places >= 0) & (places < len(self._playing))
        samples = np.zeros(size, np.float32)
        samples[inside] = self._playing[places[inside]]
        (self._payload,) = self._encoder.encode(samples)
        self._decoded = self._decoder.decode(self._payload)

    def failed(self, error: Exception) -> None:
        raise error


class BufferedFarEnd(FarEnd):
    """Behaves as a speech-to-speech model does, through the call of a stand-in that has `clear`.

    It sends each reply four times as fast as it plays, sends nothing between replies, and stops by having the
    caller clear its queue.
    """

    _call: Any
    _writing: asyncio.Task[None] | None = None
    _quiet_from = 0.0
    """A clip that was sent before the last one had played out would wait behind it."""

    @contextmanager
    def _sending(self) -> Iterator[None]:
        yield
        self._stop_writing()

    async def _play(self, clip: Clip, speak_at: float) -> float:
        samples = clip.at(self._codec.rate)
        payloads = self._encoder.encode(np.pad(samples, (0, -len(samples) % self._codec.packet_samples)))
        count = round(_CHUNK_S / TICK_S)
        chunks = [b"".join(payloads[start : start + count]) for start in range(0, len(payloads), count)]
        await asyncio.sleep(max(speak_at - clip.start_s, self._quiet_from) - now())
        begin = now()
        self._quiet_from = begin + len(payloads) * TICK_S
        self._writing = asyncio.create_task(self._write(chunks))
        await asyncio.sleep(clip.start_s)
        return begin

    async def _stop(self, moment: float) -> float:
        await asyncio.sleep(moment - now())
        self._stop_writing()
        self._call.clear()
        self._quiet_from = now()
        return self._quiet_from

    async def _write(self, chunks: list[bytes]) -> None:
        for chunk in chunks:
            self._call.send(Packet(chunk, self._codec))
            await asyncio.sleep(_CHUNK_INTERVAL_S)

    def _stop_writing(self) -> None:
        if self._writing is not None:
            self._writing.cancel()
