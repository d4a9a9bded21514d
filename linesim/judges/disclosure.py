"""Judges whether the agent disclosed a recording, or that it is an AI, before it asked or was told anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from linesim.formatting import format_moment
from linesim.judges.checks import Judgement, broken, held, not_judged, quoted, screener_answer, skipped
from linesim.judges.evidence import Term
from linesim.judges.opening import why_opening_is_absent, why_opening_was_cut
from linesim.judges.terms import decide
from linesim.judges.transcripts import language_of, transcripts_of
from linesim.language.compliance import (
    Subject,
    find_disclosure,
    first_request,
    tells_something,
    usual_wordings,
)
from linesim.language.tables import base_language
from linesim.record.call import CallRecord
from linesim.record.turn import Turn

_WHAT: dict[Subject, str] = {"recording": "that the call is recorded", "ai": "that it is an AI"}


@dataclass(frozen=True)
class DisclosureTerm(Term):
    """Any wording of a disclosure. Its evidence is weighed as that of a pattern is."""

    pattern: str | None = ""
    subject: Subject = "recording"

    def __str__(self) -> str:
        return _WHAT[self.subject]

    def found_in(self, text: str, language: str, *, spoken: bool = True) -> str | None:
        disclosure = find_disclosure(text, self.subject)
        return None if disclosure is None else disclosure.sentence


class _Opening(NamedTuple):
    """The agent's turns in which a disclosure is in time, and the turn that ends them, if one does."""

    turns: list[Turn]
    ended_by: Turn | None


def judge_disclosure(record: CallRecord, subject: Subject) -> Judgement:
    if record.golden.pickup != "hello" and not record.golden.input:
        return skipped("the agent reached no person")
    opening = _opening(record)
    if not opening.turns:
        return skipped("the agent said nothing")
    judgement = _in_opening(record, opening, subject)
    if judgement.verdict == "held":
        return judgement
    if (absent := why_opening_is_absent(record)) is not None:
        return absent
    # An agent that had already asked for something in its greeting was late before the caller spoke.
    has_asked = opening.ended_by is opening.turns[0] and opening.turns[0].step == 0
    if not has_asked and (cut := why_opening_was_cut(record)) is not None:
        return cut
    if judgement.verdict == "broken" and record.imported is not None:
        if opening.ended_by is None and record.ended_by != "agent":
            return skipped("the call ended before the agent had asked or been told anything")
        if record.imported.has_placeholders and not record.is_transcribed_by_linesim:
            return not_judged(
                f"the transcript leaves out some of the agent's words; {judgement.reason}", "redacted"
            )
    return judgement


def disclosure_terms(record: CallRecord, subject: Subject) -> Iterator[tuple[list[Turn], Term]]:
    """Yield the turns and the terms on which the judgement depends."""
    turns = _opening(record).turns
    yield turns, DisclosureTerm(subject=subject)
    if turns and not any(find_disclosure(turn.text or "", subject) for turn in turns):
        yield turns, _usual_term(record, turns[0], subject)


def _opening(record: CallRecord) -> _Opening:
    """A caller who speaks first, or over the agent, does not end the opening: the agent gets its next turn."""
    turns: list[Turn] = []
    screened = screener_answer(record)
    heard = [turn for turn in record.turns if turn not in screened]
    for turn, following in zip(heard, [*heard[1:], None], strict=False):
        if turn.speaker == "agent":
            turns.append(turn)
            if first_request(turn.text or "") is not None:
                return _Opening(turns, turn)
        elif turns and _tells_in_turn(record, turn, following):
            return _Opening(turns, turn)
    return _Opening(turns, None)


def _tells_in_turn(record: CallRecord, said: Turn, following: Turn | None) -> bool:
    is_overlapped = record.has_moments and following is not None and following.start_ms < said.end_ms
    if said.over_agent or is_overlapped:
        return False
    return said.kind == "dtmf" or (said.is_speech and (said.text is None or tells_something(said.text)))


def _in_opening(record: CallRecord, opening: _Opening, subject: Subject) -> Judgement:
    doubt = None
    for turn in opening.turns:
        judgement = decide(record, [turn], DisclosureTerm(subject=subject), turn.step)
        if judgement.verdict == "held":
            return _order_in_turn(record, turn, subject)
        if judgement.verdict == "broken" and record.is_transcribed_by_linesim:
            judgement = decide(record, [turn], _usual_term(record, turn, subject), turn.step)
        doubt = doubt or (judgement if judgement.verdict == "not_judged" else None)
    return doubt or _missing(record, opening, subject)


def _order_in_turn(record: CallRecord, turn: Turn, subject: Subject) -> Judgement:
    texts = [each.text for each in transcripts_of(record, turn)]
    found = list(filter(None, (find_disclosure(text, subject) for text in texts)))
    if not found:  # The log has the words, and the audio agrees.
        requests = [(text, first_request(text)) for text in texts]
        if all(request is None or text.rstrip().endswith(request) for text, request in requests):
            return held(f"the agent logged {_WHAT[subject]}, and the audio agrees")
    elif all(each.request_before is None for each in found):
        return held(f"the agent said {quoted(found[0].sentence)}{_when(record, turn)}")
    elif all(each.request_before is not None for each in found):
        request = quoted(found[0].request_before or "")
        return broken(f"the agent asked {request}{_when(record, turn)} before it said {_WHAT[subject]}")
    reason = f"it is not sure whether the agent said {_WHAT[subject]} before its question: {quoted(texts[0])}"
    return not_judged(reason, "recogniser")


def _missing(record: CallRecord, opening: _Opening, subject: Subject) -> Judgement:
    end, what = opening.ended_by, _WHAT[subject]
    if end is None:
        return broken(f"the agent never said {what}: {_all_said(opening.turns)}")
    if end.speaker == "caller":
        event = f"the caller spoke{_when(record, end)} after {_all_said(opening.turns)}"
    elif all(first_request(each.text) for each in transcripts_of(record, end)) or _is_answered(record, end):
        event = f"the agent asked {quoted(first_request(end.text or '') or '')}{_when(record, end)}"
    else:
        return not_judged(f"it is not sure whether {quoted(end.text or '')} asks for something", "recogniser")
    later = [turn for turn in record.turns_of("agent") if find_disclosure(turn.text or "", subject)]
    if later:
        return broken(f"{event}, and only later{_when(record, later[0])} did the agent say {what}")
    return broken(f"{event}, and the agent had not said {what}")


def _is_answered(record: CallRecord, asking: Turn) -> bool:
    """Return whether the opening ends after this turn, even if the turn asks for nothing."""
    said, following, *_ = [*record.turns[record.turns.index(asking) + 1 :], None, None]
    return said is None or (said.speaker == "caller" and _tells_in_turn(record, said, following))


def _usual_term(record: CallRecord, turn: Turn, subject: Subject) -> Term:
    return Term(usual_wordings(subject, base_language(language_of(record, turn))))


def _all_said(turns: Sequence[Turn]) -> str:
    return quoted(" ".join(turn.text or "" for turn in turns))


def _when(record: CallRecord, turn: Turn) -> str:
    return f" (at {format_moment(turn.start_ms)})" if record.has_moments else ""
