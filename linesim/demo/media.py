"""The demo agent's audio on one call: playback, listening, key presses, and the reactions that need no words."""

import asyncio
from collections import deque
from typing import Protocol, runtime_checkable

import numpy as np

from linesim.audio.samples import Audio, Samples, silence
from linesim.clock import TICK_S, now
from linesim.demo.turns import CallerTurn, OpenTurn, TurnDetector
from linesim.line.network import Packet
from linesim.transports.connection import Connection, Inbound

_LISTEN_EVERY_TICKS = 3
_JITTER_BUFFER_S = 0.08  # This suits any line, because the transport moves audio that arrives later.
_BLOCK_PACKETS = 5
_TONE_FADES_S = 0.5
_TALK_OVER_PAUSE_MS = 200
_ECHO_DBOV, _ECHO_FOR_S = -52.0, 0.6

_KEYS = ("123A", "456B", "789C", "*0#D")
_DTMF_HZ = (697, 770, 852, 941, 1209, 1336, 1477, 1633)  # ITU-T Q.23 has four rows, then four columns.
_WINDOW_S, _HOP_S = 0.02, 0.01
_HOPS_TO_PRESS, _HOPS_TO_RELEASE = 3, 5  # A lost packet inside a tone must not split it into two keys.
_MIN_SHARE, _MIN_SHARE_EACH = 0.75, 0.2  # No vowel has this share of its power at just two frequencies.
_MIN_POWER = 10 ** (-45 / 10)
_KEY_TIMEOUT_S = 2.5
_MAX_KEYS = 32


@runtime_checkable
class _QueueingConnection(Connection, Protocol):
    def clear(self) -> None: ...


class DemoMedia:
    """Plays and listens on one call, driven by the ticker. The fault `talks-over` interrupts with `filler`."""

    def __init__(
        self, connection: Connection, inbound: Inbound, faults: frozenset[str], filler: Audio
    ) -> None:
        self.turns: asyncio.Queue[CallerTurn | str] = asyncio.Queue()  # A string is an entry of keys.
        self.turn_detector = TurnDetector(inbound.track.rate)
        self.interruptions = 0
        self.last_activity = now()
        self._connection, self._inbound, self._faults, self._filler = connection, inbound, faults, filler
        self._playback = _playback_for(connection)
        self._tones, self._keypad = DtmfDetector(inbound.track.rate), KeyCollector()
        self._ticks = self._digits_taken = 0
        self._tone_until = self._last_quiet = now()
        self._talked_over: OpenTurn | None = None

    @property
    def speaking(self) -> bool:
        return self._playback.remaining_s > 0

    @property
    def caller_has_more(self) -> bool:
        return self.turn_detector.open_turn is not None or not self.turns.empty()

    def say(self, audio: Audio) -> None:
        """Queue the audio after whatever has not played yet."""
        self._playback.say(audio)

    def stop_speaking(self) -> None:
        if "no-barge-in" not in self._faults:
            self._playback.stop_speaking()
            self.interruptions += 1

    async def wait_until_silent(self) -> None:
        while self.speaking:
            await asyncio.sleep(TICK_S)

    def tick(self, due: float) -> None:
        self._playback.tick()

    def prepare(self) -> None:
        self._ticks += 1
        if not self._ticks % _LISTEN_EVERY_TICKS:
            self._listen()
            self._react(self.turn_detector.open_turn)
        self._playback.prepare()

    def failed(self, error: Exception) -> None:
        self._inbound.end(f"the agent's audio failed: {error!r}", hung_up=False)

    def _listen(self) -> None:
        track, frame = self._inbound.track, self.turn_detector.frame
        samples, written = track.take(track.position(now() - _JITTER_BUFFER_S) // frame * frame)
        for turn in self.turn_detector.feed(samples, written, speaking=self.speaking):
            self.turns.put_nowait(turn)
        for entry in self._keypad.feed(self._keys(samples)):
            self.turns.put_nowait(entry)
        if self.speaking or self.caller_has_more or self._keypad.pending:
            self.last_activity = now()

    def _keys(self, samples: Samples) -> str:
        keys, self._digits_taken = self._inbound.digits[self._digits_taken :], len(self._inbound.digits)
        wire = self._connection.wire
        in_band = not wire.digits or wire.codec.name == "pcm"  # A PCM caller may have no message for keys.
        if in_band and (tones := self._tones.feed(samples)):
            keys, self._tone_until = keys + tones, now() + _TONE_FADES_S
        if now() < self._tone_until:
            self.turn_detector.discard()
        if keys:
            self.stop_speaking()
        return keys

    def _react(self, open_turn: OpenTurn | None) -> None:
        if not self.speaking or self.turn_detector.level_dbov < _ECHO_DBOV:
            self._last_quiet = now()
        if "self-interrupts" in self._faults and now() - self._last_quiet > _ECHO_FOR_S:
            self.stop_speaking()
        if open_turn is None or open_turn is self._talked_over:
            return
        has_paused = not open_turn.over_agent and open_turn.paused_ms >= _TALK_OVER_PAUSE_MS
        if "talks-over" in self._faults and has_paused:
            self._talked_over = open_turn
            self.say(self._filler)
        elif not open_turn.is_brief or "jumpy" in self._faults:
            self.stop_speaking()


class _PacedPlayback:
    """Sends one packet on each tick."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._codec = connection.wire.codec
        self._encoder = self._codec.encoder()
        self._unplayed = silence(0)
        self._ready: deque[Packet] = deque()

    @property
    def remaining_s(self) -> float:
        return len(self._unplayed) / self._codec.rate

    def say(self, audio: Audio) -> None:
        self._unplayed = np.concatenate([self._unplayed, audio.at(self._codec.rate).samples])

    def stop_speaking(self) -> None:
        self._unplayed = silence(0)

    def tick(self) -> None:
        if self._ready:
            self._connection.send(self._ready.popleft())

    def prepare(self) -> None:
        if self._ready:
            return
        if (codec := self._connection.wire.codec) != self._codec:
            self._unplayed = Audio(self._unplayed, self._codec.rate).at(codec.rate).samples
            self._codec, self._encoder = codec, codec.encoder()
        block = silence(_BLOCK_PACKETS * codec.packet_samples)
        spoken, self._unplayed = self._unplayed[: len(block)], self._unplayed[len(block) :]
        block[: len(spoken)] = spoken
        self._ready.extend(Packet(payload, codec) for payload in self._encoder.encode(block))


class _QueuedPlayback:
    """Sends each sentence as soon as it is made, and nothing between replies, as WebSocket agents do."""

    def __init__(self, connection: _QueueingConnection) -> None:
        self._connection = connection
        self._codec = connection.wire.codec
        self._encoder = self._codec.encoder()
        self._plays_until = now()

    @property
    def remaining_s(self) -> float:
        return max(self._plays_until - now(), 0)

    def say(self, audio: Audio) -> None:
        samples = audio.at(self._codec.rate).samples
        payloads = self._encoder.encode(np.pad(samples, (0, -len(samples) % self._codec.packet_samples)))
        self._plays_until = max(self._plays_until, now()) + len(payloads) * TICK_S
        for payload in payloads:
            self._connection.send(Packet(payload, self._codec))

    def stop_speaking(self) -> None:
        if self.remaining_s:
            self._connection.clear()
            self._plays_until = now()

    def tick(self) -> None:
        """Do nothing, because the far end paces the audio."""

    prepare = tick


def _playback_for(connection: Connection) -> _PacedPlayback | _QueuedPlayback:
    if isinstance(connection, _QueueingConnection):
        return _QueuedPlayback(connection)
    return _PacedPlayback(connection)


class DtmfDetector:
    """Detects key presses from their tones, for a connection that does not signal them."""

    def __init__(self, rate: int) -> None:
        self._size, self._hop = round(_WINDOW_S * rate), round(_HOP_S * rate)
        self._probes = np.exp(-2j * np.pi * np.outer(_DTMF_HZ, np.arange(self._size)) / rate) / self._size
        self._pending = silence(0)
        self._seen = self._held = ""
        self._run = 0

    def feed(self, samples: Samples) -> str:
        """Return the keys that were pressed in these samples."""
        self._pending, pressed = np.concatenate([self._pending, samples]), ""
        while len(self._pending) >= self._size:
            key, self._pending = self._key_in(self._pending[: self._size]), self._pending[self._hop :]
            self._seen, self._run = key, self._run + 1 if key == self._seen else 1
            if key != self._held and self._run >= (_HOPS_TO_PRESS if key else _HOPS_TO_RELEASE):
                self._held, pressed = key, pressed + key
        return pressed

    def _key_in(self, window: Samples) -> str:
        if (power := float(window @ window) / len(window)) < _MIN_POWER:
            return ""
        rows, columns = (2 * np.abs(self._probes @ window) ** 2 / power).reshape(2, 4)
        row, column = rows.max(), columns.max()
        pure = row + column > _MIN_SHARE and min(row, column) > _MIN_SHARE_EACH
        return _KEYS[int(rows.argmax())][int(columns.argmax())] if pure else ""


class KeyCollector:
    """Collects keys into entries. An entry ends with #, or when the caller stops pressing keys."""

    def __init__(self) -> None:
        self.pending = ""
        self._last_press = 0.0

    def feed(self, keys: str) -> list[str]:
        entries = []
        for key in keys:
            self.pending, self._last_press = self.pending + key, now()
            if key == "#" or len(self.pending) >= _MAX_KEYS:
                entries.append(self._take())
        if self.pending and now() - self._last_press > _KEY_TIMEOUT_S:
            entries.append(self._take())
        return entries

    def _take(self) -> str:
        entry, self.pending = self.pending, ""
        return entry
