"""Checks a far end's RTP clock against the audio that it sends, and against our own clock."""

from collections import deque
from collections.abc import Callable
from itertools import pairwise

_MAX_RATIO = 12  # A longer step is a pause. No sender confuses rates that are further apart than this.
_WRONG_FROM, _MAX_SCORE, _WARN_AT = 3, 10, 25
_PACE_WINDOW_S, _PACE_WINDOWS = 1.0, 5
_MIN_DRIFT, _MAX_DRIFT = 0.003, 0.1  # A sender that is further ahead than this sends in bursts.


class SenderClock:
    """Corrects timestamps that do not count the audio's samples, as when G.722 is stamped at 16 kHz.

    Taken as they are, such timestamps put a gap after every packet. The sequence numbers are used in their place.
    """

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.is_slow = False
        """Whether the audio comes more slowly than it plays."""
        self._warn = warn
        self._score = self._wrong_steps = self._stamped = self._sent = 0
        self._least_delays: deque[tuple[float, float]] = deque(maxlen=_PACE_WINDOWS)
        self._window: tuple[float, float] | None = None
        self._has_drifted = False

    @property
    def is_regular(self) -> bool:
        """Whether the recent timestamps were right, and the audio comes as fast as it plays."""
        return not self._score and not self.is_slow

    def corrected_step(self, step: int, packets: int, duration: int, elapsed: float, *, marker: bool) -> int:
        """Return by how much the timestamp should have changed over that many packets of one duration.

        `elapsed` is the time between the two arrivals. It is in the clock's units, as the others are.
        """
        is_wrong = False
        if packets == 1 and 0 <= step <= _MAX_RATIO * duration:
            is_pause = step >= 1.5 * duration and elapsed >= (step + duration) / 2
            is_wrong = step != duration and not is_pause
            if not is_pause:
                self._count(step, duration, is_wrong)
        return packets * duration if self._score >= _WRONG_FROM or (is_wrong and not marker) else step

    def follow_pace(self, media_s: float, arrived: float) -> None:
        """Note a packet's arrival. A steady change in the least delay of each second is a drift, and not jitter."""
        began_s, least_s = self._window or (media_s, arrived - media_s)
        if 0 <= media_s - began_s < _PACE_WINDOW_S:
            self._window = began_s, min(least_s, arrived - media_s)
            return
        self._least_delays.append((began_s, least_s))
        self._window = media_s, arrived - media_s
        drifts = sorted((b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(self._least_delays) if b[0] > a[0])
        if self._has_drifted or len(drifts) < _PACE_WINDOWS - 1 or drifts[0] * drifts[-1] <= 0:
            return
        least, most = sorted((abs(drifts[0]), abs(drifts[-1])))
        if least >= _MIN_DRIFT and most <= min(2 * least, _MAX_DRIFT):
            self._has_drifted, self.is_slow = True, drifts[0] > 0
            self._warn(
                f"the agent's audio comes {(least + most) / 2:.1%} {'slower' if self.is_slow else 'faster'} than it "
                "plays. Have the agent pace its packets by a clock, and not by a sleep between them."
            )

    def _count(self, step: int, duration: int, is_wrong: bool) -> None:
        self._score = min(self._score + 1, _MAX_SCORE) if is_wrong else max(self._score - 1, 0)
        if is_wrong:
            self._wrong_steps += 1
            self._stamped, self._sent = self._stamped + step, self._sent + duration
            if self._wrong_steps == _WARN_AT:
                self._warn(
                    f"the agent's RTP timestamps step by {self._stamped / _WARN_AT:.4g} where its codec's clock "
                    f"steps by {self._sent / _WARN_AT:.4g}, so its audio was placed by its sequence numbers. "
                    "A phone may play it with gaps. Stamp it at the clock rate in the SDP."
                )
