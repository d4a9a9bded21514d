"""All that is shown of one call, built up from its events."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from linesim.record.call import Verdict
from linesim.record.events import Event
from linesim.tui.facts import Facts
from linesim.tui.trace import Trace

MOST_TURNS = 200
_MOST_WARNINGS = 20
_ASKING = ("say", "play", "interrupt", "repeat", "answer", "dtmf")


@dataclass(frozen=True)
class Said:
    speaker: str
    text: str | None = None
    action: str | None = None
    start_ms: int | None = None
    end_ms: int | None = None
    heard: str | None = None
    reference: str | None = None
    latency_ms: int | None = None

    @classmethod
    def of(cls, speaker: str, facts: Facts) -> "Said":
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
class Finding:
    judge: str
    step: int | None
    verdict: Verdict
    reason: str
    decides: bool = True


class Story:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.trace = Trace()
        self.turns: deque[Said] = deque(maxlen=MOST_TURNS)
        self.findings: list[Finding] = []
        self.warnings: deque[str] = deque(maxlen=_MOST_WARNINGS)
        self.latency_ms: int | None = None
        """The slowest reply so far."""
        self.transcribed = False
        self._lines: deque[Said] = deque(maxlen=MOST_TURNS)
        self._asked_ms: int | None = None
        for event in events:
            self.add(event)

    @property
    def transcript(self) -> list[Said]:
        """A persona tells both sides' words as it goes. A script knows only its own until the call is over."""
        return list(self._lines if self._lines and not self.transcribed else self.turns)

    def add(self, event: Event) -> None:
        facts = Facts(event.facts)
        match event.type:
            case "levels":
                self.trace.add(facts)
            case "caller_speaks":
                self._caller_speaks(Said.of("caller", facts))
            case "agent_spoke":
                self._agent_spoke(Said.of("agent", facts))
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
                self.turns.extend(Said.of(turn.text("speaker") or "", turn) for turn in facts.each("turns"))
            case "judged":
                self.findings = [_finding(check) for check in facts.each("checks")] or self.findings

    def _caller_speaks(self, said: Said) -> None:
        self.turns.append(said)
        self._asked_ms = said.end_ms if said.action in _ASKING else None

    def _agent_spoke(self, said: Said) -> None:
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
            self._lines.append(Said(who, text))


def _finding(check: Facts) -> Finding:
    judge, reason = check.text("judge") or "", check.text("reason") or ""
    return Finding(judge, check.whole("step"), check.verdict(), reason, check.flag("decides", True))
