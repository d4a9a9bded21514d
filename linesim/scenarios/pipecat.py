"""Converts the scenarios of Pipecat's evals: a script to a golden, and a simulation to a persona.

An expectation about Pipecat's inner events, which no caller can observe, becomes an unsupported check.
"""

import re
from collections.abc import Iterator
from typing import Any

from linesim.language.markup import escape_marks
from linesim.scenarios.entry import Entry
from linesim.scenarios.pipecat_format import (
    Expectation,
    FunctionCall,
    Pause,
    PipecatScenario,
    ScriptedTurn,
    scenarios_of,
)
from linesim.userfiles.validation import Document

_REPLY_EVENTS = ("response", "llm_response", "tts_response")
_REPLY_START_EVENTS = (*_REPLY_EVENTS, "llm_started", "bot_started_speaking")
_SPEECH_EVENTS = (*_REPLY_START_EVENTS, "bot_stopped_speaking")
_DEFAULT_WITHIN_MS = 60_000  # Pipecat waits this long for an event.
_MIN_SILENCE_MS, _MAX_WAIT_MS = 100, 120_000
_USUAL_REPLY_TIMEOUT_MS = 10_000
_UNSPOKEN_EVENT_MS = 5000
"""An agent that need not reply gets this long to call its tools, or to log what it heard."""
_ANY_WORD = r"\w"


def entries_of(document: Document) -> Iterator[Entry]:
    for place, scenario in scenarios_of(document):
        golden = _ScriptConverter().convert(scenario) if scenario.turns else _unplayed(scenario, document)
        named = {"name": scenario.name, "language": scenario.language, **golden}
        yield Entry(place, named, tuple(scenario.harness))


def as_persona(scenario: PipecatScenario) -> dict[str, Any]:
    """Convert a simulation. A criterion with no `min_score` never fails in Pipecat, and so is left out."""
    expect: dict[str, Any] = {"rubric": [scenario.success]}
    unsupported = []
    for metric in scenario.metrics:
        name = metric.name or metric.measure or "metric"
        if metric.criterion and metric.min_score == 1:
            expect["rubric"].append(f"Of every reply of the agent: {metric.criterion}")
        elif metric.criterion and metric.min_score:
            unsupported.append({"name": name, "reason": "linesim does not score a share of the replies"})
        elif metric.measure == "latency" and metric.max_value and not metric.min_value:
            expect["latency_ms"] = metric.max_value * 1000
        elif metric.measure == "function_calls":
            if tools := [_tool(call) for call in metric.calls or []]:
                expect["tools"] = expect.get("tools", []) + tools
            unsupported.append(
                {"name": name, "reason": "linesim does not check that no other tool is called"}
            )
        elif not metric.criterion:
            unsupported.append(
                {"name": name, "reason": f'linesim has no judge for the measure "{metric.measure}"'}
            )
    return {
        "name": scenario.name,
        "about": scenario.persona,
        "goal": escape_marks(scenario.goal or ""),
        "language": scenario.language,
        "expect": expect,
        "unsupported_checks": unsupported,
    }


def _unplayed(scenario: PipecatScenario, document: Document) -> dict[str, Any]:
    """Return the golden that stands for a simulation among scripts, so that it is never taken to have passed."""
    reason = f'this is a simulation. Play it with `linesim simulate --persona "{document.path.name}#{scenario.name}"`'
    return {
        "greeting": False,
        "input": [{"say": "Hello.", "reply": False}],
        "unsupported_checks": [{"name": "persona", "reason": reason}],
    }


class _ScriptConverter:
    def __init__(self) -> None:
        self._steps: list[dict[str, Any]] = []
        self._unsupported: list[dict[str, Any]] = []

    def convert(self, scenario: PipecatScenario) -> dict[str, Any]:
        """Pipecat waits for a greeting only in a first turn that sends nothing."""
        first, *others = scenario.turns
        greeting = {"greeting": False} if first.sends else self._greeting(first)
        for turn in scenario.turns if first.sends else others:
            self._add_turn(turn)
        setup = ["context"] if scenario.context else []
        if any(turn.image for turn in scenario.turns):
            setup.append("image")
        return {
            **greeting,
            "input": self._steps or [{"silence": _MIN_SILENCE_MS}],
            "unsupported_checks": self._unsupported,
            "unsupported_setup": setup,
        }

    def _greeting(self, turn: ScriptedTurn) -> dict[str, Any]:
        """Return the golden's keys for what is expected before the user speaks. A text run has no greeting."""
        golden: dict[str, Any] = {"greeting": False}
        expect: dict[str, Any] = {}
        for each in turn.expect:
            is_speech = each.event in _REPLY_START_EVENTS and not each.absent
            if not is_speech or each.text_contains or each.text_excludes or each.text_matches:
                reason = 'before the caller speaks, linesim judges only a greeting, by "eval" and "within_ms"'
                self._unsupported.append({"name": each.event, "reason": reason})
            if not is_speech:
                continue
            golden["greeting"] = True
            if each.criterion:
                expect.setdefault("rubric", []).append(
                    f"Of what the agent said before the caller spoke: {each.criterion}"
                )
                golden["spoken_only"] = True
            if each.within_ms is not None:
                expect.setdefault("greeting_ms", each.within_ms)
                golden["reply_timeout_ms"] = max(each.within_ms, _USUAL_REPLY_TIMEOUT_MS)
        return golden | {"expect": expect}

    def _add_turn(self, turn: ScriptedTurn) -> None:
        step = self._action(turn)
        self._steps.append(step)
        expect: dict[str, Any] = {}
        for expectation in turn.expect:
            if reason := self._add_expectation(expectation, turn, step, expect):
                self._unsupported.append(
                    {"name": expectation.event, "reason": reason, "step": len(self._steps)}
                )
        _add_tool_order(turn, expect)
        awaits_speech = any(each.event in _SPEECH_EVENTS and not each.absent for each in turn.expect)
        if "silence" in step or "interrupt" in step:  # Neither is owed a reply unless words are expected.
            if awaits_speech and not {"regex", "rubric"} & set(expect):
                expect["regex"] = [_ANY_WORD]
        elif not (awaits_speech or expect.get("silent")):
            step["reply"] = False
            if expect or "key" in step:
                step["wait_for"] = _UNSPOKEN_EVENT_MS
        if expect:
            step["expect"] = expect

    def _action(self, turn: ScriptedTurn) -> dict[str, Any]:
        if not turn.sends:
            waits_ms = [
                _DEFAULT_WITHIN_MS if each.within_ms is None else each.within_ms for each in turn.expect
            ]
            delay_ms = turn.send_after.delay_ms if turn.send_after else 0
            return {"silence": max(*waits_ms, delay_ms, _MIN_SILENCE_MS)}
        after = turn.send_after
        if after and after.event in _REPLY_START_EVENTS:
            if turn.user and not turn.audio:
                if self._steps:
                    self._steps[-1].pop("reply", None)
                return {"interrupt": _words(turn, pauses=True), "after": after.delay_ms}
            reason = "linesim interrupts only with words that it speaks itself"
            self._unsupported.append({"name": "send_after", "reason": reason, "step": len(self._steps) + 1})
        elif after and after.delay_ms >= _MIN_SILENCE_MS:
            self._steps.append({"silence": after.delay_ms})
        if turn.audio:
            return {"play": turn.audio, **({"transcript": _words(turn, pauses=False)} if turn.user else {})}
        return {"dtmf": turn.dtmf} if turn.dtmf else {"say": _words(turn, pauses=True)}

    def _add_expectation(
        self, expectation: Expectation, turn: ScriptedTurn, step: dict[str, Any], expect: dict[str, Any]
    ) -> str | None:
        """Add what linesim can check of the expectation, and return why any of the rest cannot be."""
        event = expectation.event
        if expectation.absent:
            others = [each for each in turn.expect if each.event in _SPEECH_EVENTS and not each.absent]
            if event not in _REPLY_EVENTS or others or "interrupt" in step:
                return f'linesim cannot check that no further "{event}" comes'
            expect["silent"] = True
            if "silence" not in step:
                within_ms = _DEFAULT_WITHIN_MS if expectation.within_ms is None else expectation.within_ms
                step["wait_for"] = min(within_ms, _MAX_WAIT_MS)
            return None
        if event in _SPEECH_EVENTS:
            return _add_reply(expectation, step, expect)
        if event == "function_call":
            return _add_calls(expectation, expect)
        if event == "bot_interrupted" and "interrupt" in step:
            if expectation.within_ms is not None:
                expect["yield_ms"] = expectation.within_ms
            return None
        term = expectation.text_contains
        is_plain = expectation.model_fields_set == {"event", "text_contains"}
        if event == "user_transcription" and term and is_plain and _has_words(turn, term):
            step["key"] = [*step.get("key", []), term]
            return None
        return f'linesim cannot observe Pipecat\'s "{event}" event'


def _add_reply(expectation: Expectation, step: dict[str, Any], expect: dict[str, Any]) -> str | None:
    """Pipecat looks for text inside words too, so it is matched as a pattern."""
    contains, excludes, criterion = (
        expectation.text_contains,
        expectation.text_excludes,
        expectation.criterion,
    )
    for key, values in (
        ("regex", [*([_pattern(contains)] if contains else []), *expectation.text_matches]),
        ("not_regex", [_pattern(excludes)] if excludes else []),
        ("rubric", [criterion] if criterion else []),
    ):
        if values:
            expect[key] = expect.get(key, []) + values
    if expectation.within_ms is None or "silence" in step:
        return None
    if expectation.event == "bot_stopped_speaking" or "interrupt" in step or "latency_ms" in expect:
        return '"within_ms" is judged only for the start of a reply that was waited for'
    expect["latency_ms"] = expectation.within_ms
    if expectation.within_ms > _USUAL_REPLY_TIMEOUT_MS:
        step["wait_for"] = min(expectation.within_ms, _MAX_WAIT_MS)
    return None


def _add_calls(expectation: Expectation, expect: dict[str, Any]) -> str | None:
    calls = _calls_of(expectation)
    if named := [_tool(call) for call in calls if call.name]:
        expect["tools"] = expect.get("tools", []) + named
    if len(named) < len(calls):
        return "linesim checks the call of a tool only by its name"
    if any(named.count(tool) > 1 for tool in named):
        return "linesim does not check that the same call is made twice"
    if expectation.criterion:
        return 'linesim does not put a call of a tool to the model, as "eval" asks'
    return None if expectation.within_ms is None else "linesim does not time the call of a tool"


def _add_tool_order(turn: ScriptedTurn, expect: dict[str, Any]) -> None:
    """Calls within one expectation may come in any order, so only those that stand alone are put in order."""
    ordered = [
        _tool(calls[0])
        for each in turn.expect
        if each.event == "function_call" and not each.absent and each.check_from == "previous"
        if len(calls := _calls_of(each)) == 1 and calls[0].name
    ]
    if len(ordered) > 1:
        expect["tools_in_order"] = ordered


def _calls_of(expectation: Expectation) -> list[FunctionCall]:
    return expectation.calls or [expectation]


def _tool(call: FunctionCall) -> dict[str, Any]:
    return {"name": call.name, "args": call.args} if call.args else {"name": call.name}


def _words(turn: ScriptedTurn, *, pauses: bool) -> str:
    if not pauses:
        return " ".join(part for part in turn.user if isinstance(part, str))
    return " ".join(
        f"[pause {part.pause_ms}ms]" if isinstance(part, Pause) else escape_marks(part) for part in turn.user
    )


def _has_words(turn: ScriptedTurn, term: str) -> bool:
    return re.search(rf"(?i)(?<!\w){re.escape(term)}(?!\w)", _words(turn, pauses=False)) is not None


def _pattern(text: str) -> str:
    return r"\s+".join(map(re.escape, text.split()))
