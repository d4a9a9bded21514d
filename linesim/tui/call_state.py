"""The state of one call, built up from its events."""

from array import array
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from linesim.record import events
from linesim.record.call import Verdict
from linesim.tui.sanitiser import sanitise

MAX_TURNS = 200
MAX_POINTS = 2048
UNKNOWN_LEVEL = -128
_MAX_WARNINGS = 20
_ACTIONS_THAT_ASK = ("say", "play", "interrupt", "repeat", "answer", "dtmf")


@dataclass(frozen=True)
class TurnEntry:
    """One turn of the transcript on the screen."""

    speaker: str
    text: str | None = None
    action: str | None = None
    start_ms: int | None = None
    end_ms: int | None = None
    heard: str | None = None
    reference: str | None = None
    latency_ms: int | None = None


@dataclass(frozen=True)
class CheckEntry:
    """One check in the list of verdicts on the screen."""

    judge: str = ""
    step: int | None = None
    verdict: Verdict = "not_judged"
    reason: str = ""
    decides: bool = True
    written_as: str | None = None


class CallState:
    """Everything that is shown of one call. Its size is bounded, however long the call is."""

    def __init__(self, past_events: Iterable[events.Event] = ()) -> None:
        self.levels = LevelHistory()
        self.turns: deque[TurnEntry] = deque(maxlen=MAX_TURNS)
        self.checks: list[CheckEntry] = []
        self.warnings: deque[str] = deque(maxlen=_MAX_WARNINGS)
        self.slowest_reply_ms: int | None = None
        self.transcribed = False
        self._persona_turns: deque[TurnEntry] = deque(maxlen=MAX_TURNS)
        self._asked_ms: int | None = None
        for event in past_events:
            self.add(event)

    @property
    def transcript(self) -> list[TurnEntry]:
        """A persona reports both sides' words as it goes. A script knows only its own until the call is over."""
        return list(self._persona_turns if self._persona_turns and not self.transcribed else self.turns)

    def add(self, event: events.Event) -> None:
        match event.type:
            case "levels":
                self.levels.add(sanitise(event.facts, events.LevelsFacts))
            case "caller_speaks":
                self._add_caller_turn(sanitise(event.facts, events.CallerSpeaksFacts))
            case "agent_spoke":
                self._add_agent_speech(sanitise(event.facts, events.AgentSpokeFacts))
            case "line":
                self._add_persona_line(sanitise(event.facts, events.LineFacts))
            case "warning":
                self.warnings.append(sanitise(event.facts, events.WarningFacts).get("text", ""))
            case "overloaded":
                late_ms = sanitise(event.facts, events.OverloadedFacts).get("late_ms")
                self.warnings.append(f"linesim was overloaded: its own clock ran {late_ms} ms late")
            case "transcribed":
                turns = sanitise(event.facts, events.TranscribedFacts).get("turns", [])
                self.transcribed, self.turns = True, deque(map(_turn_entry, turns), MAX_TURNS)
            case "judged":
                checks = sanitise(event.facts, events.JudgedFacts).get("checks", [])
                self.checks = [CheckEntry(**check) for check in checks] or self.checks

    def _add_caller_turn(self, facts: events.CallerSpeaksFacts) -> None:
        action, end_ms = facts.get("action"), facts.get("end_ms")
        self.turns.append(TurnEntry("caller", facts.get("text"), action, facts.get("start_ms"), end_ms))
        self._asked_ms = end_ms if action in _ACTIONS_THAT_ASK else None

    def _add_agent_speech(self, facts: events.AgentSpokeFacts) -> None:
        turn = TurnEntry("agent", start_ms=facts.get("start_ms"), end_ms=facts.get("end_ms"))
        if self._asked_ms is not None and turn.start_ms is not None and turn.start_ms >= self._asked_ms:
            latency_ms, self._asked_ms = turn.start_ms - self._asked_ms, None
            self.slowest_reply_ms = max(self.slowest_reply_ms or 0, latency_ms)
            self.turns.append(replace(turn, latency_ms=latency_ms))
        elif self.turns and self.turns[-1].speaker == "agent":
            self.turns[-1] = replace(self.turns[-1], end_ms=turn.end_ms)
        else:
            self.turns.append(turn)

    def _add_persona_line(self, facts: events.LineFacts) -> None:
        if facts.get("who") == "heard as" and self._persona_turns:
            self._persona_turns[-1] = replace(self._persona_turns[-1], heard=facts.get("text"))
        else:
            self._persona_turns.append(TurnEntry(facts.get("who", ""), facts.get("text")))


class LevelHistory:
    """Both sides' levels and the lost packets over one call. Its steps grow as the call grows longer."""

    def __init__(self) -> None:
        self.step_ms, self.end_ms = 100, 0
        self.caller, self.agent, self.lost = array("b"), array("b"), array("L")
        self.packets: int | None = None
        self.packets_lost: int | None = None

    def add(self, facts: events.LevelsFacts) -> None:
        self.packets, self.packets_lost = facts.get("packets"), facts.get("packets_lost")
        start_ms, step_ms = facts.get("start_ms", -1), facts.get("step_ms", 0)
        if start_ms < 0 or step_ms <= 0:
            return
        for side, levels in (("caller", facts.get("caller", [])), ("agent", facts.get("agent", []))):
            for number, dbov in enumerate(levels):
                self._set_peak(
                    side, start_ms + number * step_ms, step_ms, min(max(dbov, UNKNOWN_LEVEL + 1), 0)
                )
        for at_ms in facts.get("lost_ms", []):
            if at_ms >= 0:
                point = self._point(at_ms)  # This may replace the arrays.
                self.lost[point] += 1

    def between(self, start_ms: float, end_ms: float) -> tuple[int, int, int]:
        """Return the caller's and the agent's peak levels, and the lost packets. A loss counts in one span only."""
        first, stop = int(start_ms // self.step_ms), int(end_ms // self.step_ms)
        wide = slice(first, max(stop, first + 1))
        return (
            max(self.caller[wide], default=UNKNOWN_LEVEL),
            max(self.agent[wide], default=UNKNOWN_LEVEL),
            sum(self.lost[first:stop]),
        )

    def _set_peak(self, side: str, at_ms: int, step_ms: int, dbov: int) -> None:
        self.end_ms = max(self.end_ms, at_ms + step_ms)
        last = self._point(at_ms + step_ms - 1)
        levels = self.caller if side == "caller" else self.agent
        for point in range(at_ms // self.step_ms, last + 1):
            levels[point] = max(levels[point], dbov)

    def _point(self, at_ms: int) -> int:
        while at_ms // self.step_ms >= MAX_POINTS:
            self._halve()
        if (missing := at_ms // self.step_ms + 1 - len(self.lost)) > 0:
            self.caller.extend([UNKNOWN_LEVEL] * missing)
            self.agent.extend([UNKNOWN_LEVEL] * missing)
            self.lost.extend([0] * missing)
        return at_ms // self.step_ms

    def _halve(self) -> None:
        pairs = [slice(point, point + 2) for point in range(0, len(self.lost), 2)]
        self.caller = array("b", (max(self.caller[pair]) for pair in pairs))
        self.agent = array("b", (max(self.agent[pair]) for pair in pairs))
        self.lost = array("L", (sum(self.lost[pair]) for pair in pairs))
        self.step_ms *= 2


def _turn_entry(facts: events.TurnFacts) -> TurnEntry:
    fields: dict[str, Any] = {key: value for key, value in facts.items() if key not in ("step", "kind")}
    return TurnEntry(fields.pop("speaker", ""), action=facts.get("kind"), **fields)
