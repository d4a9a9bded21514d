"""Decides whether a record has the agent's whole opening, on which a rule about what is said first depends."""

import re

from linesim.judges.checks import Judgement, not_judged, screener_answer, skipped
from linesim.language.sentences import plain_words
from linesim.language.tables import in_any_language
from linesim.record.call import CallRecord
from linesim.record.turn import Turn

_SALUTATION = re.compile(in_any_language(lambda wording: wording.salutation) + r"\b")
_SALUTATION_CHARACTERS = 200


def why_opening_is_absent(record: CallRecord) -> Judgement | None:
    """Return the judgement of a rule about the opening, if the record may begin after it."""
    golden = record.golden
    if golden.history:
        return skipped("the golden's `history` begins the conversation, so it has no greeting")
    if record.mode == "written" and golden.greeting:
        return skipped("a text run has no greeting, which may have settled this (see --voice)")
    is_file = record.imported is not None and record.imported.platform is None
    if is_file and not any(map(_greets, record.turns[:2])):
        return not_judged("nobody greets at the start, so the recording may begin in the middle of the call")
    return None


def why_opening_was_cut(record: CallRecord) -> Judgement | None:
    """Return the judgement of a rule about the opening, if the caller kept the agent from finishing it.

    A test's own step takes the occasion away. What a real caller missed is left for a person to decide.
    """
    screened = screener_answer(record)
    first = next((turn for turn in record.turns_of("agent") if turn not in screened), None)
    if first is None or record.mode == "written":
        return None
    said = [turn for turn in record.turns_of("caller") if turn.kind not in ("pickup", "silence")]
    if record.imported is not None:
        is_cut = first.cut_short or any(turn.takes_floor and _overlap(turn, first) for turn in said)
        return not_judged("the caller spoke over the agent's opening") if is_cut else None
    is_early = bool(said) and record.golden.greeting and (said[0].over_agent or first.step > 0)
    if is_early or any(turn.over_agent and _overlap(turn, first) for turn in said):
        return skipped("linesim's caller did not let the agent finish its opening")
    return None


def _greets(turn: Turn) -> bool:
    clauses = plain_words((turn.text or "")[:_SALUTATION_CHARACTERS].replace(".", ",")).split(", ")
    return any(_SALUTATION.match(clause) and not clause.startswith("this is") for clause in clauses)


def _overlap(said: Turn, reply: Turn) -> bool:
    return reply.start_ms < said.start_ms < reply.end_ms
