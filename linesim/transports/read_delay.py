"""Tells audio that came late from audio that we read late, being busy with other calls."""

import asyncio

_LOOK_EVERY_S, _GIVE_UP_S = 0.01, 1.0
_TURNS = 4  # of the event loop, for what is in a socket to come through the layers above it
_LONGEST_S = 0.06  # audio placed further back may already have been recorded


class ReadDelayTracker:
    """Sets a timer for when audio is due. Until the loop gets round to that, the audio may be lying in its socket."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._handle: asyncio.Handle | None = None
        self._due = self._look_at = 0.0

    def expect(self, due: float) -> None:
        if self._handle is not None:
            self._handle.cancel()
        self._due = due
        self._plan(due)

    def waited_s(self) -> float:
        """How long what is read now may have waited for us."""
        waited_s = self._loop.time() - self._look_at
        return waited_s if self._handle is not None and 0 < waited_s <= _LONGEST_S else 0.0

    def _plan(self, moment: float) -> None:
        self._look_at = moment
        self._handle = (
            self._loop.call_at(moment, self._look, _TURNS) if moment < self._due + _GIVE_UP_S else None
        )

    def _look(self, turns: int) -> None:
        if turns:
            self._handle = self._loop.call_soon(self._look, turns - 1)
        else:
            self._plan(self._loop.time() + _LOOK_EVERY_S)
