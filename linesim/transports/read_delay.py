"""Tells audio that arrived late from audio that we read late because we were busy with other calls."""

import asyncio

_POLL_S, _GIVE_UP_S = 0.01, 1.0
_LOOP_TURNS = 4  # Data in a socket needs this many turns of the event loop to pass the layers above it.
_MAX_DELAY_S = 0.06  # Audio that is placed further back may already have been recorded.


class ReadDelayTracker:
    """Sets a timer for when audio is due. Until the loop runs that timer, audio may be waiting in its socket."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._handle: asyncio.Handle | None = None
        self._due = self._poll_at = 0.0

    def expect(self, due: float) -> None:
        if self._handle is not None:
            self._handle.cancel()
        self._due = due
        self._schedule(due)

    def waited_s(self) -> float:
        """Return how long the audio that is read now may have waited for us."""
        waited_s = self._loop.time() - self._poll_at
        return waited_s if self._handle is not None and 0 < waited_s <= _MAX_DELAY_S else 0.0

    def _schedule(self, moment: float) -> None:
        self._poll_at = moment
        self._handle = (
            self._loop.call_at(moment, self._poll, _LOOP_TURNS) if moment < self._due + _GIVE_UP_S else None
        )

    def _poll(self, turns: int) -> None:
        if turns:
            self._handle = self._loop.call_soon(self._poll, turns - 1)
        else:
            self._schedule(self._loop.time() + _POLL_S)
