"""All that is shown of one call, built up from its events.

Both sides' levels, and the packets lost, over one call. It grows coarser as the call grows longer.

An event's facts, read with care: they come from a file or a daemon, perhaps damaged or of another release.
"""

from array import array
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from linesim.record.call import Verdict
from linesim.record.events import Event
from linesim.reports.text import VERDICT_STYLES, one_line

MOST_CHARACTERS = 2000
_LARGEST = 1e12

MOST_POINTS = 2048
UNKNOWN = -128
"""The level where none was told."""

MOST_TURNS = 200
_MOST_WARNINGS = 20
_ASKING = ("say", "play", "interrupt", "repeat", "answer", "dtmf")


class FactReader:
    """What is missing, or of the wrong type, reads as None or as empty. Text is made safe for a terminal."""

    def __init__(self, facts: object) -> None:
        self._facts: dict[str, Any] = facts if isinstance(facts, dict) else {}

    def text(self, name: str) -> str | None:
        value = self._facts.get(name)
        if not isinstance(value, str):
            return None
        return one_line(value[:MOST_CHARACTERS]) + "…" * (len(value) > MOST_CHARACTERS)

    def number(self, name: str) -> float | None:
        value = self._facts.get(name)
        return value if _is_number(value) else None

    def whole(self, name: str) -> int | None:
        return None if (value := self.number(name)) is None else round(value)

    def wholes(self, name: str) -> list[int]:
        return [round(value) for value in self._list(name) if _is_number(value)]

    def each(self, name: str) -> list["FactReader"]:
        return [FactReader(value) for value in self._list(name)]

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._facts.get(name, default))

    def verdict(self) -> Verdict:
        """One that is not known is never taken for held."""
        return found if (found := self.text("verdict")) in VERDICT_STYLES else "not_judged"

    def _list(self, name: str) -> list[Any]:
        value = self._facts.get(name)
        return value if isinstance(value, list) else []


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < _LARGEST


class LevelHistory:
    def __init__(self) -> None:
        self.step_ms = 100
        self.end_ms = 0
        self.caller, self.agent = array("b"), array("b")
        self.lost = array("L")

    def add(self, levels: FactReader) -> None:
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


@dataclass(frozen=True)
class TurnEntry:
    speaker: str
    text: str | None = None
    action: str | None = None
    start_ms: int | None = None
    end_ms: int | None = None
    heard: str | None = None
    reference: str | None = None
    latency_ms: int | None = None

    @classmethod
    def of(cls, speaker: str, facts: FactReader) -> "TurnEntry":
        return cls(
            speaker,
            facts.text("text"),
            facts.text("action") or facts.text("kind"),
            facts.whole("start_ms"),
            facts.whole("end_ms"),
            facts.text("heard"),
            facts.text("reference"),
            facts.whole("latency_ms"),
        )


@dataclass(frozen=True)
class CheckEntry:
    judge: str
    step: int | None
    verdict: Verdict
    reason: str
    decides: bool = True


class CallState:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.trace = LevelHistory()
        self.turns: deque[TurnEntry] = deque(maxlen=MOST_TURNS)
        self.findings: list[CheckEntry] = []
        self.warnings: deque[str] = deque(maxlen=_MOST_WARNINGS)
        self.latency_ms: int | None = None
        """The slowest reply so far."""
        self.transcribed = False
        self._lines: deque[TurnEntry] = deque(maxlen=MOST_TURNS)
        self._asked_ms: int | None = None
        for event in events:
            self.add(event)

    @property
    def transcript(self) -> list[TurnEntry]:
        """A persona tells both sides' words as it goes. A script knows only its own until the call is over."""
        return list(self._lines if self._lines and not self.transcribed else self.turns)

    def add(self, event: Event) -> None:
        facts = FactReader(event.facts)
        match event.type:
            case "levels":
                self.trace.add(facts)
            case "caller_speaks":
                self._caller_speaks(TurnEntry.of("caller", facts))
            case "agent_spoke":
                self._agent_spoke(TurnEntry.of("agent", facts))
            case "line":
                self._line(facts.text("who") or "", facts.text("text"))
            case "warning":
                self.warnings.append(facts.text("text") or "")
            case "overloaded":
                late = f"linesim was overloaded: its own clock ran {facts.whole('late_ms')} ms late"
                self.warnings.append(late)
            case "transcribed":
                self.transcribed = True
                self.turns.clear()
                self.turns.extend(
                    TurnEntry.of(turn.text("speaker") or "", turn) for turn in facts.each("turns")
                )
            case "judged":
                self.findings = [_check_entry(check) for check in facts.each("checks")] or self.findings

    def _caller_speaks(self, said: TurnEntry) -> None:
        self.turns.append(said)
        self._asked_ms = said.end_ms if said.action in _ASKING else None

    def _agent_spoke(self, said: TurnEntry) -> None:
        if self._asked_ms is not None and said.start_ms is not None and said.start_ms >= self._asked_ms:
            latency_ms, self._asked_ms = said.start_ms - self._asked_ms, None
            self.latency_ms = max(self.latency_ms or 0, latency_ms)
            self.turns.append(replace(said, latency_ms=latency_ms))
        elif self.turns and self.turns[-1].speaker == "agent":
            self.turns[-1] = replace(self.turns[-1], end_ms=said.end_ms)
        else:
            self.turns.append(said)

    def _line(self, who: str, text: str | None) -> None:
        if who == "heard as" and self._lines:
            self._lines[-1] = replace(self._lines[-1], heard=text)
        else:
            self._lines.append(TurnEntry(who, text))


def _check_entry(check: FactReader) -> CheckEntry:
    judge, reason = check.text("judge") or "", check.text("reason") or ""
    return CheckEntry(judge, check.whole("step"), check.verdict(), reason, check.flag("decides", True))
