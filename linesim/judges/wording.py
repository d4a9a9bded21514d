"""The judges of the agent's words: `says`, `says_any`, `regex`, `silent`, `not`, `not_regex` and `greeting`."""

import math
from collections.abc import Iterator, Sequence

from linesim.formatting import format_moment
from linesim.judges.checks import (
    UNTRANSCRIBED,
    Judgement,
    Scope,
    broken,
    held,
    not_judged,
    quoted,
    rule,
    scopes,
    screener_answer,
    skipped,
)
from linesim.judges.compliance import ready_made_evidence
from linesim.judges.event_terms import terms_in_rules
from linesim.judges.evidence import Evidence, Term, logged_replies
from linesim.judges.spoken_events import hidden_words
from linesim.judges.terms import decide
from linesim.record.call import CallRecord, Check
from linesim.record.log import LogEvent
from linesim.record.turn import Phrase, Turn
from linesim.scenarios.expect import ReplyExpect
from linesim.userfiles.patterns import PatternTimeout


@rule("says", needs={"transcript"})
def says(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        for name, term in _expected(scope):
            yield scope.check(name, _says(scope, term))
        if scope.expect.silent:
            yield scope.check("silent", _silent(scope))


@rule("not")  # Either the log or the transcript can break it, so it needs neither.
def never_says(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        for name, term in _forbidden(scope):
            yield scope.check(name, _never_says(scope, term))


@rule("greeting", needs={"transcript"})
def greeting(record: CallRecord) -> Iterator[Check]:
    for scope in _greeting_scopes(record):
        for _, term in (*_expected(scope), *_forbidden(scope)):
            check = _in_greeting(scope, term).as_check("greeting", 0)
            if check.verdict != "held" and record.has_moments:
                check.at_ms = next((turn.start_ms for turn in scope.replies()), None)
            yield check


def evidence_needed(record: CallRecord) -> Iterator[list[Evidence]]:
    """Yield, for each check of a spoken call's words, its evidence in each transcribed turn that it covers."""

    def gather(turns: Sequence[Turn], term: Term, step: int | None) -> list[Evidence]:
        logged = logged_replies(record, step)
        return [Evidence(record, turn, term, logged) for turn in turns if turn.text is not None]

    for scope in (*scopes(record), *_greeting_scopes(record)):
        for _, term in _expected(scope):
            yield gather(_replies(scope), term, scope.step)
        for _, term in _forbidden(scope):
            yield gather(scope.replies(greeting=True), term, scope.step)
    for term in terms_in_rules(record.golden.expect):  # A rule depends on every place of its terms.
        yield from (gather([turn], term, turn.step) for turn in record.turns_of("agent"))
    yield from ready_made_evidence(record)
    said = [turn for turn in record.turns_of("caller") if turn.takes_floor]
    if said and (reply := record.reply_to(said[-1])):
        for assertion in record.golden.assertions:
            if assertion.kind == "regex":
                yield gather([reply], Term(pattern=assertion.texts[0]), None)
            elif "contains" in assertion.kind:
                for text in assertion.texts:
                    yield gather([reply], Term([text], forbidden=assertion.negated), None)


def recorded_turns(record: CallRecord, turns: Sequence[Turn]) -> list[Turn]:
    """Return the turns without the agent's speech before a voicemail's beep, which no machine recorded."""
    greeting = record.turn("caller", 0)
    if record.golden.pickup != "voicemail" or greeting is None:
        return list(turns)
    if record.golden.voicemail is not None and record.golden.voicemail.full:
        return [turn for turn in turns if turn.speaker == "caller"]
    return [part for turn in turns for part in _after_beep(turn, greeting)]


def _after_beep(turn: Turn, greeting: Turn) -> Iterator[Turn]:
    """Where one transcript covers both sides of the beep, the recorded words are not known."""
    if turn.speaker == "caller" or (turn.start_ms >= greeting.end_ms and not greeting.cut_short):
        yield turn
        return
    parts: Sequence[Phrase | Turn] = turn.phrases or [turn]
    for part in parts:
        if part.end_ms > greeting.end_ms and not greeting.cut_short:
            text = part.text if part.start_ms >= greeting.end_ms else None
            times = {"start_ms": part.start_ms, "end_ms": part.end_ms}
            phrases = [part] if isinstance(part, Phrase) else None
            yield turn.model_copy(update={**times, "text": text, "second_text": None, "phrases": phrases})


class _GreetingScope(Scope):
    """The agent's words before the first step, or its first words if the caller spoke first."""

    def replies(self, *, greeting: bool = False) -> list[Turn]:
        screened = screener_answer(self.record) if self.record.golden.input else []
        turns = [turn for turn in self.record.turns_of("agent") if turn not in screened]
        return [turn for turn in turns if (turn.step, turn.attempt) == (turns[0].step, turns[0].attempt)]

    def events(self, kind: str) -> list[LogEvent] | None:
        """Return None unless the log shows where the greeting ended."""
        first = next((turn for turn in self.record.turns_of("caller") if turn.takes_floor), None)
        if (
            self.record.log is None
            or first is None
            or first.log_index is None
            or self.record.golden.pickup == "screener"
        ):
            return None
        return [event for event in self.record.log.events[: first.log_index] if event.type == kind]


def _greeting_scopes(record: CallRecord) -> Iterator[Scope]:
    if (expected := record.golden.expect.greeting) is not None:
        expect = ReplyExpect.model_construct(**dict(expected))
        first = next(iter(record.turns_of("agent")), None)
        yield _GreetingScope(record, expect, first.step if first else 0)


def _in_greeting(scope: Scope, term: Term) -> Judgement:
    """The absence of a term proves nothing about a greeting that the caller did not wait for."""
    record, turns = scope.record, scope.replies()
    if record.mode == "written":
        return skipped("a text run has no greeting, so it needs a spoken call (--voice)")
    judgement = _never_says(scope, term) if term.forbidden else _says(scope, term)
    if judgement.verdict != ("held" if term.forbidden else "broken"):
        return judgement
    first = next(
        (turn for turn in record.turns_of("caller") if turn.takes_floor or turn.kind == "hangup"), None
    )
    is_overlapped = first is not None and any(turn.start_ms < first.start_ms < turn.end_ms for turn in turns)
    if (first is not None and first.over_agent) or is_overlapped or any(turn.cut_short for turn in turns):
        return not_judged(f"the caller did not wait for the end of the greeting; {judgement.reason}")
    until_ms = first.start_ms if first is not None and not scope.step else math.inf
    hidden = (each.doubt for each in hidden_words(record, term) if (each.at_ms or 0) < until_ms)
    return next(filter(None, hidden), judgement)


def _expected(scope: Scope) -> Iterator[tuple[str, Term]]:
    expect = scope.expect
    yield from (("says", Term(spellings)) for spellings in expect.says)
    if expect.says_any:
        yield "says_any", Term([spelling for spellings in expect.says_any for spelling in spellings])
    yield from (("regex", Term(pattern=pattern)) for pattern in expect.regex)


def _forbidden(scope: Scope) -> Iterator[tuple[str, Term]]:
    yield from (("not", Term(spellings, forbidden=True)) for spellings in scope.expect.not_)
    yield from (("not_regex", Term(pattern=pattern, forbidden=True)) for pattern in scope.expect.not_regex)


def _says(scope: Scope, term: Term) -> Judgement:
    judgement = decide(scope.record, _replies(scope), term, scope.step)
    if judgement == UNTRANSCRIBED and all(turn.text is not None for turn in scope.replies()):
        return not_judged(
            "the agent spoke across the beep, so it is not known which words a machine recorded"
        )
    return judgement


def _never_says(scope: Scope, term: Term) -> Judgement:
    record, turns = scope.record, scope.replies(greeting=True)
    spoken = record.mode == "spoken"
    try:
        # An imported transcript is the log's own words, and its turns say when each was said.
        is_the_log = record.imported is not None and not record.is_transcribed_by_linesim
        for event in [] if is_the_log else scope.events("said") or []:
            if term.found_in(event.text or "", record.golden.main_language, spoken=spoken) is not None:
                return broken(f"the agent logged {term}: {quoted(event.text or '')}")
    except PatternTimeout as error:
        return not_judged(str(error))
    judgement = decide(record, turns, term, scope.step)
    if judgement.verdict == "held":
        return broken(judgement.reason)
    if judgement.verdict != "broken":
        return judgement
    if not turns and spoken:
        return not_judged("the agent said nothing to judge")
    if record.log is not None and not record.log.ended:
        return not_judged(record.log.incomplete_reason)
    return held(f"the agent never said {term}")


def _silent(scope: Scope) -> Judgement:
    if turns := _replies(scope):
        when = f" (at {format_moment(turns[0].start_ms)})" if scope.record.has_moments else ""
        return broken(f"the agent said {quoted(' '.join(turn.text or '...' for turn in turns))}{when}")
    return held("the agent stayed silent")


def _replies(scope: Scope) -> list[Turn]:
    return recorded_turns(scope.record, scope.replies())
