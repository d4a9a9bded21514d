"""The `repeats` judge, which finds a question about a fact that the caller has already told."""

import re
from collections.abc import Iterator

from linesim.judges.checks import UNTRANSCRIBED, Judgement, broken, held, not_judged, quoted, rule, skipped
from linesim.judges.persona_evidence import wants_something_else
from linesim.language.dialogue_acts import is_correction
from linesim.language.markup import plain_text
from linesim.language.questions import asks_for, find_questions
from linesim.language.tables import base_language
from linesim.language.words import contains, words
from linesim.record.call import CallRecord, Check
from linesim.record.run import worst

_ENGLISH_ONLY = "linesim finds a repeated question only in English"


@rule("repeats", needs={"transcript"})
def repeats(record: CallRecord) -> Iterator[Check]:
    judgements = [_asked_again(record, label, value) for label, value in record.golden.facts.items()]
    if judgements:
        told = [judgement for judgement in judgements if judgement is not None]
        if record.persona is None:  # A persona has its facts to tell them, and may never be asked for one.
            told += _uncheckable(record)
        elif base_language(record.golden.main_language) != "en":
            told = [skipped(_ENGLISH_ONLY)]
        verdict = worst(judgement.verdict for judgement in told)
        untold = skipped("the caller told none of its facts")
        yield next((each for each in told if each.verdict == verdict), untold).as_check("repeats")


def _uncheckable(record: CallRecord) -> Iterator[Judgement]:
    """Yield a judgement for whatever keeps a golden's facts from ever being checked."""
    golden, language = record.golden, record.golden.main_language
    if base_language(language) != "en":
        yield not_judged(f"{_ENGLISH_ONLY}. Use a `rubric` in place of `facts`")
    lines = [
        *(plain_text(line or "") for step in golden.all_steps for line in (step.text, *step.variants)),
    ]
    for label, value in golden.facts.items():
        if record.variant is None and not any(contains(line, value, language) for line in lines):
            yield not_judged(f"no step says {quoted(value)}. Write the fact {label} as the caller says it")


def _asked_again(record: CallRecord, label: str, value: str) -> Judgement | None:
    """Return None if the agent never got the fact, since it may then rightly ask. A read-back is allowed too."""
    language, told = record.golden.main_language, None
    # A persona may say "two" or "no" about something else, so such a value counts only once it was asked for.
    can_be_told = record.persona is None or not _is_commonplace(value)
    for turn in record.turns:
        if turn.speaker == "agent" and not can_be_told:
            can_be_told = any(asks_for(question, label) for question in find_questions(turn.text or ""))
        if turn.speaker == "caller" and record.persona is not None and turn.text and is_correction(turn.text):
            told = None  # The agent may take its questions again.
        elif turn.speaker == "caller" and can_be_told:
            got = turn.heard if record.log is not None and record.log.of("heard") else turn.text
            told = told or (turn if turn.is_speech and contains(got or "", value, language) else None)
        elif told is not None and turn.text is None:
            return UNTRANSCRIBED
        elif told is not None and not contains(turn.text or "", value, language):
            for question in find_questions(turn.text or ""):
                if asks_for(question, label) and not wants_something_else(record, turn, question):
                    return broken(
                        f"the agent asked {quoted(question)} after step {told.step} had told it {quoted(value)}"
                    )
    return None if told is None else held("the agent asked for nothing that it had been told")


def _is_commonplace(value: str) -> bool:
    return re.fullmatch(r"\d\d?|yes|no", " ".join(word.text for word in words(value))) is not None
