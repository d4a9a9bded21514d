"""An agent that answers and stops after set delays, and keeps its own account of when audio came and left.

A packet's first sample stands at the moment when the packet is sent or arrives. The account uses linesim's
transports and codecs, and nothing of its timeline, playout queue or speech finder.
"""

import asyncio
from dataclasses import dataclass, field

import numpy as np
from scipy.signal import correlate

from benchmarks.timing_clips import Clip
from linesim.audio.samples import Samples
from linesim.audio.track import Track
from linesim.clock import TICK_S, now, ticker
from linesim.line.network import Packet
from linesim.transports.connection import Inbound, IncomingCall

_SEARCH_S = 0.6
_LOUD = 0.02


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


@dataclass(repr=False)
class Account:
    heard: Tape
    sent: Tape
    moments: list[tuple[float, float, float, float, float]] = field(default_factory=list)
    """For each round, roughly: where its four clips begin, and exactly: how much of the reply was played."""

    def truth_ms(self, number: int, each: Round) -> tuple[float, float, float]:
        """The latency of the reply, the time to yield, and the latency of the answer."""
        question, reply, interruption, answer, played_s = self.moments[number]
        question, interruption = (
            self.heard.find(each.question, question),
            self.heard.find(each.interruption, interruption),
        )
        reply, answer = self.sent.find(each.reply, reply, played_s), self.sent.find(each.answer, answer)
        return (
            1000 * (reply + each.reply.start_s - question - each.question.end_s),
            1000 * (reply + each.reply.end_if_cut_s(played_s) - interruption - each.interruption.start_s),
            1000 * (answer + each.answer.start_s - interruption - each.interruption.end_s),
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


class FarEnd:
    def __init__(self, call: IncomingCall, rate: int, loss: float, seed: int) -> None:
        self.account = Account(Tape(rate), Tape(rate))
        self._call, self._rate, self._loss, self._chance = call, rate, loss, np.random.default_rng(seed)
        self._inbound = Inbound(rate)
        self._inbound.track = self._tap = _Tap(self._inbound, self.account.heard)
        self._playing, self._from = np.zeros(0, np.float32), 0
        self._number = 0

    async def converse(self, rounds: list[Round]) -> Account:
        await self._call.open(self._inbound)
        self._codec = self._call.wire.codec
        self._encoder, self._decoder = self._codec.encoder(), self._codec.decoder()
        self._origin = ticker().add(self)
        self.prepare()
        talking = asyncio.create_task(self._talk(rounds))
        await self._inbound.ended.wait()
        talking.cancel()
        ticker().remove(self)
        await self._call.close()
        return self.account

    async def _talk(self, rounds: list[Round]) -> None:
        for each in rounds:
            question = await self._hear(each.question)
            reply = await self._play(each.reply, question + each.question.end_s + each.reply_after_s)
            interruption = await self._hear(each.interruption)
            stop = max(interruption + each.interruption.start_s + each.stop_after_s, now() + 3 * TICK_S)
            self._playing = self._playing[: round((stop - reply) * self._rate)]
            played_s = len(self._playing) / self._rate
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
        return now() - np.argmax(np.abs(clip.at(self._rate)) > _LOUD) / self._rate

    async def _play(self, clip: Clip, speak_at: float) -> float:
        begin = speak_at - clip.start_s
        await asyncio.sleep(begin - 3 * TICK_S - now())
        self._playing, self._from = clip.at(self._rate), round((begin - self._origin) * self._rate)
        await asyncio.sleep(speak_at - now())
        return begin

    def tick(self, due: float) -> None:
        lost = not self._call.wire.reliable and self._chance.random() < self._loss
        self.account.sent.packets[self._number] = now(), self._decoded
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
