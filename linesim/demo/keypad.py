"""The keys that the caller presses: from the wire, or from their tones where it carries none."""

import numpy as np

from linesim.audio.samples import Samples, silence
from linesim.clock import now

_KEYS = ("123A", "456B", "789C", "*0#D")
_HERTZ = (697, 770, 852, 941, 1209, 1336, 1477, 1633)  # ITU-T Q.23: four rows, then four columns
_WINDOW_S, _HOP_S = 0.02, 0.01
_HOPS_TO_PRESS, _HOPS_TO_RELEASE = 3, 5  # a lost packet inside a tone must not make two keys of it
_LEAST_SHARE, _LEAST_SHARE_EACH = 0.75, 0.2  # of the window's power, which no vowel puts in just these two
_LEAST_POWER = 10 ** (-45 / 10)
_PATIENCE_S = 2.5
_MOST_KEYS = 32


class ToneReader:
    def __init__(self, rate: int) -> None:
        self._size, self._hop = round(_WINDOW_S * rate), round(_HOP_S * rate)
        self._probes = np.exp(-2j * np.pi * np.outer(_HERTZ, np.arange(self._size)) / rate) / self._size
        self._pending = silence(0)
        self._seen = self._held = ""
        self._run = 0

    def feed(self, samples: Samples) -> str:
        """The keys that went down."""
        self._pending, pressed = np.concatenate([self._pending, samples]), ""
        while len(self._pending) >= self._size:
            key, self._pending = self._key_in(self._pending[: self._size]), self._pending[self._hop :]
            self._seen, self._run = key, self._run + 1 if key == self._seen else 1
            if key != self._held and self._run >= (_HOPS_TO_PRESS if key else _HOPS_TO_RELEASE):
                self._held, pressed = key, pressed + key
        return pressed

    def _key_in(self, window: Samples) -> str:
        if (power := float(window @ window) / len(window)) < _LEAST_POWER:
            return ""
        rows, columns = (2 * np.abs(self._probes @ window) ** 2 / power).reshape(2, 4)
        pure = (
            rows.max() + columns.max() > _LEAST_SHARE and min(rows.max(), columns.max()) > _LEAST_SHARE_EACH
        )
        return _KEYS[int(rows.argmax())][int(columns.argmax())] if pure else ""


class Keypad:
    """Gathers keys into entries. One ends with #, or when the caller stops pressing."""

    def __init__(self) -> None:
        self.pending = ""
        self._last_press = 0.0

    def feed(self, keys: str) -> list[str]:
        entries = []
        for key in keys:
            self.pending, self._last_press = self.pending + key, now()
            if key == "#" or len(self.pending) >= _MOST_KEYS:
                entries.append(self._take())
        if self.pending and now() - self._last_press > _PATIENCE_S:
            entries.append(self._take())
        return entries

    def _take(self) -> str:
        entry, self.pending = self.pending, ""
        return entry
