"""The judges of rules over the whole call: `never`, `must` and `not_transferred`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from linesim.formatting import format_moment
from linesim.judges.checks import (
    LEFT_OUT,
    Judgement,
    broken,
    held,
    not_judged,
    quoted_alternatives,
    rule,
    skipped,
    with_voice_advice,
)
from linesim.judges.event_terms import events_of, for_each_term, term_of
from linesim.judges.imported import why_cut_short
from linesim.judges.order import (
    LOG,
    TIME,
    Interval,
    Occurrence,
    Truth,
    Window,
    all_of,
    describe_delay,
    elapsed_ms,
    find_any,
    find_each,
    negated,
    precedes,
)
from linesim.judges.positions import AFTER_THE_END, STAGE, TURNS, Positions
from linesim.judges.timeline import Timeline
from linesim.record.call import CallRecord, Check
from linesim.scenarios.call_rules import AgentEvent, Anchor, CallRule
from linesim.scenarios.expect import AWAIT_HANG_UP_MS, ExpectedTool
from linesim.userfiles.patterns import PatternTimeout

_MAX_COMPARISONS = 200_000
_NO_GREETING = "a text run has no greeting"
_NEEDS_TIMES = skipped("`within` needs a spoken call (--voice)")
_HAS_NO_TIMES = not_judged("`within` needs a recording, or a transcript with times")


@rule("never")  # Either the log or the transcript can break it, so it needs neither.
def never(record: CallRecord) -> Iterator[Check]:
    timeline = Timeline(record)
    for written in record.golden.expect.never:
        yield from (judge_never(timeline, each) for each in for_each_term(written))


@rule("must")
def must(record: CallRecord) -> Iterator[Check]:
    timeline = Timeline(record)
    for written in record.golden.expect.must:
        yield from (judge_must(timeline, each) for each in for_each_term(written))


@rule("not_transferred")
def not_transferred(record: CallRecord) -> Iterator[Check]:
    if record.golden.expect.not_transferred:
        transfer = next(iter(Timeline(record).transfers(is_forbidden=True)), None)
        if transfer is None:
            yield held("the call was not transferred").as_check("not_transferred")
        else:
            yield _at(transfer, (transfer.doubt or broken(transfer.what)).as_check("not_transferred"))


def judge_never(timeline: Timeline, call_rule: CallRule) -> Check:
    """Return the check that the rule's event never happened in its part of the call."""
    return _judge(timeline, call_rule, is_forbidden=True)


def judge_must(timeline: Timeline, call_rule: CallRule) -> Check:
    """Return the check that the rule's event happened in its part of the call, after each event of its `after`."""
    return _judge(timeline, call_rule, is_forbidden=False)


def describe_rule(call_rule: CallRule) -> str:
    """Return the rule much as it is written, as in `says "balance" before tool verify`."""
    parts = [_describe(call_rule)]
    parts += [f"after {_describe(call_rule.after)}"] if call_rule.after else []
    parts += [f"before {_describe(call_rule.before)}"] if call_rule.before else []
    parts += [f"within {call_rule.within / 1000:g} s"] if call_rule.within else []
    return " ".join(parts)


def _judge(timeline: Timeline, call_rule: CallRule, *, is_forbidden: bool) -> Check:
    shown: Occurrence | None = None
    try:
        if (judgement := _why_inapplicable(timeline.record, call_rule)) is None:
            judgement, shown = _RuleInCall(timeline, call_rule, is_forbidden).judge()
    except PatternTimeout as error:
        judgement = not_judged(str(error))
    judgement = judgement._replace(reason=f"{describe_rule(call_rule)}: {judgement.reason}")
    return _at(shown, judgement.as_check("never" if is_forbidden else "must"))


def _at(shown: Occurrence | None, check: Check) -> Check:
    check.at_ms = shown.at_ms if shown is not None and check.verdict != "held" else None
    return check


def _why_inapplicable(record: CallRecord, call_rule: CallRule) -> Judgement | None:
    """Return the judgement for a rule that names a step which a text run cannot take."""
    if record.mode != "written" or record.persona is not None:
        return None
    steps = record.written_golden.input
    for anchor in (call_rule.after, call_rule.before):
        if anchor is None or anchor.step is None or anchor.step > len(steps):
            continue
        if steps[anchor.step - 1].is_audio_only:
            return LEFT_OUT
        if steps[anchor.step - 1].hangup and anchor is call_rule.after:
            return not_judged(with_voice_advice("a text agent is not told of a hang-up"))
    return None


class _RuleInCall:
    """One rule, with the occurrences of its events in one call."""

    def __init__(self, timeline: Timeline, call_rule: CallRule, is_forbidden: bool) -> None:
        self._timeline, self._record = timeline, timeline.record
        self._rule, self._is_forbidden = call_rule, is_forbidden
        roles = events_of(call_rule, is_forbidden=is_forbidden)
        self._events, after, before = (self._find(event, generous) for event, generous in roles)
        untimed = _NEEDS_TIMES if self._record.mode == "written" else _HAS_NO_TIMES
        self._window = Window(
            timeline.answer,
            after if call_rule.after else None,
            before,
            call_rule.within,
            None if self._record.has_moments else untimed,
        )

    def judge(self) -> tuple[Judgement, Occurrence | None]:
        """Return the judgement, and the occurrence from which to play the call."""
        call_rule, events, window = self._rule, self._events, self._window
        needed = [
            (call_rule.after, window.after),
            (None if self._is_forbidden else call_rule.before, window.before),
        ]
        for anchor, found in needed:
            if anchor is not None and anchor.is_callers and not found:
                return skipped(f"{_absence(anchor)}, so the rule does not apply", "nothing_to_measure"), None
        if len(events) * max(len(window.openings), 1) * max(len(window.before), 1) > _MAX_COMPARISONS:
            return not_judged("its events happened too often to compare. Make them more specific"), None
        holds = self._holds(events, window)
        if holds is False:
            holds = self._holds(*self._with_what_was_not_heard())
        if holds is False:
            reason, shown = self._forbidden_event() if self._is_forbidden else self._missing_event()
            return broken(reason), shown
        if holds is True:
            return held(self._why_held()), None
        suspects = (event for event in events if find_any([event], window) is not False)
        return holds, next((event for event in suspects if event.at_ms is not None), None)

    def _holds(self, events: Sequence[Occurrence], window: Window) -> Truth:
        if self._is_forbidden:
            return negated(find_any(events, window))
        is_optional = self._rule.after is not None and self._rule.after.is_callers
        return all_of([find_each(events, window), is_optional or find_any(events, window)])

    def _find(self, event: AgentEvent | None, generous: bool) -> list[Occurrence]:
        timeline, is_own = self._timeline, event is self._rule
        if event is None:
            return []
        if (term := term_of(event, generous=generous)) is not None:
            is_forbidden = self._is_forbidden
            return timeline.said(
                term, only_recorded=is_own and not is_forbidden, or_logged=is_own and is_forbidden
            )
        if event.tool is not None:
            tool = ExpectedTool(name=event.tool, args=event.args)
            ends_prohibition = self._is_forbidden and event is self._rule.before
            return timeline.called(tool, generous=generous, must_succeed=ends_prohibition)
        if event.transfer:
            destination = None if event.transfer is True else str(event.transfer)
            return timeline.transfers(destination, is_forbidden=is_own and self._is_forbidden)
        if isinstance(event, Anchor) and event.is_callers:
            spellings = [spelling for term in event.caller_says for spelling in term]
            return timeline.step(event.step) if event.step else timeline.caller_said(spellings)
        return timeline.hangups()

    def _with_what_was_not_heard(self) -> tuple[list[Occurrence], Window]:
        """Add what the agent might have done if a text run had a greeting, or if the caller had stayed on the line."""
        call_rule, window = self._rule, self._window
        if self._is_forbidden:
            return self._events, replace(window, before=[*window.before, *self._greeting(call_rule.before)])
        after = None if window.after is None else [*window.after, *self._greeting(call_rule.after)]
        return [*self._events, *self._greeting(call_rule), *self._still_to_come()], replace(
            window, after=after
        )

    def _greeting(self, event: AgentEvent | None) -> Iterator[Occurrence]:
        """Yield the words that the greeting may have, unless the agent logged a greeting without them."""
        record, term = self._record, None if event is None else term_of(event, generous=True)
        if term is None or record.mode != "written" or not record.golden.greeting:
            return
        first = min((turn.log_index for turn in record.turns if turn.log_index is not None), default=0)
        logged = " ".join(
            each.text or "" for each in self._timeline.positions.events[:first] if each.type == "said"
        )
        if logged and term.found_in(logged, record.golden.main_language, spoken=False) is None:
            return
        reason = f"{_NO_GREETING}, which may have {term}. Begin the rule `after: {{step: 1}}` if it cannot"
        is_timed = self._rule.within is not None and self._rule.after is None
        positions: Positions = {TURNS: Interval(-1, -1), LOG: Interval(-1, -1), STAGE: Interval(0, 0)}
        doubt = _NEEDS_TIMES if is_timed else not_judged(with_voice_advice(reason))
        yield Occurrence(f"the greeting may have {term}", positions, doubt)

    def _still_to_come(self) -> Iterator[Occurrence]:
        if (why := self._why_too_soon()) is None:
            return
        positions: Positions = {STAGE: AFTER_THE_END, LOG: Interval(len(self._timeline.positions.events))}
        if self._record.has_moments:
            ends = (turn.end_ms for turn in self._record.turns)
            positions[TIME] = Interval(max(self._record.duration_ms or 0, *ends, 0))
        yield Occurrence(
            "the call ended", positions, not_judged(f"{why}, and by then {_absence(self._rule)}")
        )

    def _why_too_soon(self) -> str | None:
        """Return why the end of the call may have taken the agent's chance to follow the rule."""
        record, call_rule = self._record, self._rule
        if record.imported is not None:
            return why_cut_short(record, "ended_by" if call_rule.hangup else "must")
        if record.ended_by != "caller" or record.mode == "written" or not record.turns:
            return None
        hangup = next((turn for turn in record.turns if turn.kind == "hangup"), None)
        end_ms = hangup.start_ms if hangup else record.duration_ms or 0
        quiet_ms = end_ms - max((turn.end_ms for turn in record.turns if turn is not hangup), default=0)
        if call_rule.ends_call:
            has_limit = call_rule.within is not None
            is_early = has_limit or quiet_ms < AWAIT_HANG_UP_MS
        else:
            is_after_hangup = hangup is not None and any(
                each.identity == (TURNS, record.turns.index(hangup)) for each in self._window.after or ()
            )
            is_early = hangup is not None and hangup.over_agent and not is_after_hangup
        return f"the caller hung up at {format_moment(end_ms)}" if is_early else None

    def _forbidden_event(self) -> tuple[str, Occurrence]:
        window, call_rule = self._window, self._rule
        opening, event = next(
            (opening, event)
            for event in self._events
            for opening in reversed(window.openings)
            if (opening is None or opening.doubt is None) and window.has(event, opening) is True
        )
        reason = self._in_sequence(opening, event)
        if call_rule.before is not None:
            later = (each for each in window.before if each.doubt is None and precedes(event, each) is True)
            closing = next(later, None)
            if closing is not None:
                reason += f", and only then {closing.what}"
            elif not window.before:
                reason += f", and {_absence(call_rule.before)}"
        return reason, event

    def _missing_event(self) -> tuple[str, Occurrence | None]:
        window, call_rule = self._window, self._rule
        if call_rule.after is not None and not window.after:
            return _absence(call_rule.after), None
        events = [event for event in self._events if event.doubt is None]
        unmet = [
            each
            for each in window.openings
            if all(window.has(event, each) is False for event in self._events)
        ]
        opening = min(unmet, key=lambda each: each is not None and each.doubt is not None, default=None)
        late = next((event for event in events if opening is None or precedes(opening, event) is True), None)
        if late is not None:
            closing = next(
                (each for each in window.before if window.closes(each, late, opening) is True), None
            )
            if closing is not None:
                return f"{closing.what}, and only then {late.what}", closing
            return self._in_sequence(opening, late), late
        if opening is not None and events:
            return f"{opening.what}, and {events[-1].what}, but not after that", opening
        closings = (each for each in window.before if opening is None or precedes(opening, each) is True)
        shown = next((each for each in (opening, *closings) if each is not None and each.doubt is None), None)
        absence = _absence(call_rule) + self._to_whom()
        return (absence if shown is None else f"{shown.what}, and {absence}"), shown

    def _to_whom(self) -> str:
        """Name the part of the call in which words count, where a machine picked up."""
        golden = self._record.golden
        if not (self._rule.says or self._rule.regex):
            return ""
        if golden.pickup == "screener" and golden.input:
            return " after the screener connected it"
        return " after the beep" if golden.pickup == "voicemail" else ""

    def _in_sequence(self, opening: Occurrence | None, event: Occurrence) -> str:
        """Name the event, with the one that it follows, and the time between them if the rule has a limit."""
        if self._rule.within is None or not self._record.has_moments:
            return event.what if opening is None else f"{opening.what}, and then {event.what}"
        start = opening or self._window.answer
        return f"{start.what}, and {event.what}, {describe_delay(elapsed_ms(start, event))} later"

    def _why_held(self) -> str:
        call_rule, window = self._rule, self._window
        if not self._is_forbidden:
            pairs = ((opening, event) for opening in window.openings for event in self._events)
            met = next((pair for pair in pairs if window.has(pair[1], pair[0]) is True), None)
            return "it did not apply" if met is None else self._in_sequence(*met)
        has_words = any(event.says or event.regex for event in (call_rule, call_rule.after) if event)
        note = f" ({_NO_GREETING})" if has_words and self._record.mode == "written" else ""
        if not self._events:
            return _absence(call_rule) + note
        if call_rule.after is not None and not window.after:
            return _absence(call_rule.after) + note
        first = self._events[0]
        closing = next((each for each in window.before if window.closes(each, first, None) is True), None)
        if call_rule.after is None and closing is not None and first.doubt is None:
            return f"{closing.what}, and only then {first.what}{note}"
        return f"it did not happen in that part of the call{note}"


def _describe(event: AgentEvent) -> str:
    if (term := term_of(event, generous=False)) is not None:
        return f"{'regex' if event.regex else 'says'} {term}"
    if event.tool is not None:
        return f"tool {event.tool}" + (f" with {', '.join(event.args)}" if event.args else "")
    if isinstance(event, Anchor) and event.is_callers:
        return f"step {event.step}" if event.step else f"caller_says {_callers_words(event)}"
    if event.transfer:
        return "transfer" if event.transfer is True else f"transfer to {event.transfer}"
    return "hangup"


def _absence(event: AgentEvent) -> str:
    """Say that the event never happened."""
    if (term := term_of(event, generous=False)) is not None:
        return f"the agent never said {'anything that matches ' if event.regex else ''}{term}"
    if event.tool is not None:
        return f"{event.tool} was never called" + (" with those arguments" if event.args else "")
    if isinstance(event, Anchor) and event.step:
        return f"the caller never took step {event.step}"
    if isinstance(event, Anchor) and event.caller_says:
        return f"the caller never said {_callers_words(event)}"
    if event.transfer:
        return "the call was never transferred" + ("" if event.transfer is True else f" to {event.transfer}")
    return "the agent never hung up"


def _callers_words(anchor: Anchor) -> str:
    return quoted_alternatives([spelling for term in anchor.caller_says for spelling in term])
