"""How long the caller left the agent waiting, while it transcribed, thought or synthesised between two actions."""

import contextlib
from collections.abc import Iterator

from linesim.clock import now


class Promptness:
    def __init__(self) -> None:
        self.longest_pause_ms = 0
        self._idle_since: float | None = None

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        if self._idle_since is not None:
            self.longest_pause_ms = max(self.longest_pause_ms, round((now() - self._idle_since) * 1000))
        self._idle_since = None
        try:
            yield
        finally:
            self._idle_since = now()
