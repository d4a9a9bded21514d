"""The agent's ears and mouth on one call, paced by the 20 ms clock, and the reflexes that need no words."""

import asyncio

from linesim.audio.samples import Audio, Samples
from linesim.clock import TICK_S, now
from linesim.demo.keypad import Keypad, ToneReader
from linesim.demo.playback import playback_on
from linesim.demo.turns import Talk, Turn, TurnFinder
from linesim.transports.connection import Connection, Inbound

_LISTEN_EVERY_TICKS = 3
_JITTER_BUFFER_S = 0.08  # enough on any line: the transport moves audio that came later than this
_TONE_FADES_S = 0.5

_HASTY_PAUSE_MS = 200
_ECHO_DBOV, _ECHO_FOR_S = -52.0, 0.6


class Media:
    def __init__(
        self, connection: Connection, inbound: Inbound, faults: frozenset[str], filler: Audio
    ) -> None:
        """`filler` is what `talks-over` jumps in with."""
        self.turns: asyncio.Queue[Turn | str] = asyncio.Queue()
        """Speech, or keys."""
        self.finder = TurnFinder(inbound.track.rate)
        self.interruptions = 0
        self.last_activity = now()
        self._connection, self._inbound, self._faults, self._filler = connection, inbound, faults, filler
        self._playback = playback_on(connection)
        self._tones, self._keypad = ToneReader(inbound.track.rate), Keypad()
        self._ticks = self._digits_taken = 0
        self._tone_until = self._last_quiet = now()
        self._jumped_into: Talk | None = None

    @property
    def speaking(self) -> bool:
        return self._playback.left_s > 0

    @property
    def caller_has_more(self) -> bool:
        return self.finder.talk is not None or not self.turns.empty()

    def say(self, audio: Audio) -> None:
        """Plays after whatever is still unsaid."""
        self._playback.say(audio)

    def hush(self) -> None:
        if "no-barge-in" not in self._faults:
            self._playback.hush()
            self.interruptions += 1

    async def said_all(self) -> None:
        while self.speaking:
            await asyncio.sleep(TICK_S)

    def tick(self, due: float) -> None:
        self._playback.tick()

    def prepare(self) -> None:
        self._ticks += 1
        if not self._ticks % _LISTEN_EVERY_TICKS:
            self._listen()
            self._react(self.finder.talk)
        self._playback.prepare()

    def failed(self, error: Exception) -> None:
        self._inbound.end(f"the agent's audio failed: {error!r}", hung_up=False)

    def _listen(self) -> None:
        track, frame = self._inbound.track, self.finder.frame
        samples, written = track.take(track.position(now() - _JITTER_BUFFER_S) // frame * frame)
        for turn in self.finder.feed(samples, written, speaking=self.speaking):
            self.turns.put_nowait(turn)
        for entry in self._keypad.feed(self._keys(samples)):
            self.turns.put_nowait(entry)
        if self.speaking or self.caller_has_more or self._keypad.pending:
            self.last_activity = now()

    def _keys(self, samples: Samples) -> str:
        keys, self._digits_taken = self._inbound.digits[self._digits_taken :], len(self._inbound.digits)
        wire = self._connection.wire
        in_band = not wire.digits or wire.codec.name == "pcm"  # whose caller may know of no message for keys
        if in_band and (tones := self._tones.feed(samples)):
            keys, self._tone_until = keys + tones, now() + _TONE_FADES_S
        if now() < self._tone_until:
            self.finder.discard()
        if keys:
            self.hush()
        return keys

    def _react(self, talk: Talk | None) -> None:
        if not self.speaking or self.finder.level_dbov < _ECHO_DBOV:
            self._last_quiet = now()
        if "self-interrupts" in self._faults and now() - self._last_quiet > _ECHO_FOR_S:
            self.hush()
        if talk is None or talk is self._jumped_into:
            return
        if "talks-over" in self._faults and not talk.over_agent and talk.paused_ms >= _HASTY_PAUSE_MS:
            self._jumped_into = talk
            self.say(self._filler)
        elif not talk.is_brief or "jumpy" in self._faults:
            self.hush()
