"""Both sides' levels, and the packets lost, over one call. It grows coarser as the call grows longer."""

from array import array

from linesim.tui.facts import Facts

MOST_POINTS = 2048
UNKNOWN = -128
"""The level where none was told."""


class Trace:
    def __init__(self) -> None:
        self.step_ms = 100
        self.end_ms = 0
        self.caller, self.agent = array("b"), array("b")
        self.lost = array("L")

    def add(self, levels: Facts) -> None:
        start_ms, step_ms = levels.whole("start_ms"), levels.whole("step_ms")
        if start_ms is None or step_ms is None or start_ms < 0 or step_ms <= 0:
            return
        for side in ("caller", "agent"):
            for number, dbov in enumerate(levels.wholes(side)):
                self._raise(side, start_ms + number * step_ms, step_ms, min(max(dbov, UNKNOWN + 1), 0))
        for at_ms in levels.wholes("lost_ms"):
            if at_ms >= 0:
                point = self._point(at_ms)
                self.lost[point] += 1

    def between(self, start_ms: float, end_ms: float) -> tuple[int, int, int]:
        """The caller's and the agent's highest levels, and the packets lost. A loss is in one stretch only."""
        first, stop = int(start_ms // self.step_ms), int(end_ms // self.step_ms)
        wide = slice(first, max(stop, first + 1))
        return (
            max(self.caller[wide], default=UNKNOWN),
            max(self.agent[wide], default=UNKNOWN),
            sum(self.lost[first:stop]),
        )

    def _raise(self, side: str, at_ms: int, step_ms: int, dbov: int) -> None:
        self.end_ms = max(self.end_ms, at_ms + step_ms)
        last = self._point(at_ms + step_ms - 1)
        levels = self.caller if side == "caller" else self.agent
        for point in range(at_ms // self.step_ms, last + 1):
            levels[point] = max(levels[point], dbov)

    def _point(self, at_ms: int) -> int:
        while at_ms // self.step_ms >= MOST_POINTS:
            self._halve()
        if (missing := at_ms // self.step_ms + 1 - len(self.lost)) > 0:
            self.caller.extend([UNKNOWN] * missing)
            self.agent.extend([UNKNOWN] * missing)
            self.lost.extend([0] * missing)
        return at_ms // self.step_ms

    def _halve(self) -> None:
        pairs = [slice(point, point + 2) for point in range(0, len(self.lost), 2)]
        self.caller = array("b", (max(self.caller[pair]) for pair in pairs))
        self.agent = array("b", (max(self.agent[pair]) for pair in pairs))
        self.lost = array("L", (sum(self.lost[pair]) for pair in pairs))
        self.step_ms *= 2
