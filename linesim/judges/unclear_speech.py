"""Decides whether linesim's own recogniser understood the caller on a clean line.

If it did not, in a voice or at a pace that was asked for, the speech is at fault and the agent is not.
"""

import re
from collections.abc import Collection, Iterator

from linesim.judges.checks import quoted
from linesim.judges.hearing import clean_transcripts, losses_in
from linesim.judges.losses import Loss
from linesim.language.likeness import counterpart, likeness
from linesim.language.matching import find
from linesim.language.tables import MONTHS
from linesim.language.values import Value, values
from linesim.record.call import CallRecord
from linesim.record.turn import Turn
from linesim.scenarios.golden import Golden

_NAME_LIKENESS, _WORD_LIKENESS = 55, 85
_CALENDAR_WORDS = {
    *map(str.lower, MONTHS),
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
}


def withhold_for_unclear_speech(record: CallRecord, independent: Collection[str]) -> None:
    """Withdraw each failure that may follow from a step which our own recogniser did not understand.

    The failures of earlier steps stand, and so do those of the `independent` judges, of sound and timing. So does
    every failure if the agent's log shows that the agent understood the step all the same.
    """
    misheard = (
        (turn, transcript)
        for turn, transcript in unclear_turns(record)
        if not (turn.heard and _is_understood(record, turn, turn.heard))
    )
    if (unclear := next(misheard, None)) is None:
        return
    turn, transcript = unclear
    heard = quoted(transcript) if transcript.strip() else "nothing"
    for check in record.checks:
        may_follow = check.judge not in independent or (check.judge, check.step) == ("heard", turn.step)
        if check.verdict == "broken" and may_follow and (check.step is None or check.step >= turn.step):
            check.verdict, check.cause = "not_judged", "voice"
            check.reason = (
                f"linesim did not say step {turn.step} clearly in this voice at this pace: on a clean line its own "
                f"recogniser heard {heard}; {check.reason}"
            )


def unclear_turns(record: CallRecord) -> Iterator[tuple[Turn, str]]:
    """Yield each turn that was not understood on a clean line, with what was heard of it."""
    for turn in record.turns_of("caller") if record.pace is not None else ():
        for transcript in clean_transcripts(record, turn) if turn.is_speech and turn.text else ():
            if not _is_understood(record, turn, transcript):
                yield turn, transcript
                break


def _is_understood(record: CallRecord, turn: Turn, heard: str) -> bool:
    said, language = turn.text or "", record.golden.main_language
    absent = losses_in(record, turn, said)  # No voice could mend a key term that the text does not have.
    losses = [loss for loss in losses_in(record, turn, heard) if loss not in absent]
    losses += [
        Loss("key", text, frozenset())
        for text in expected_texts(record.golden)
        if find(said, text, language) and not find(heard, text, language)
    ]
    return all(is_spelled_otherwise(loss, said, heard, language) for loss in losses)


def expected_texts(golden: Golden) -> list[str]:
    """Return each text that the golden expects in a tool's arguments or in the outcome."""
    expects = [golden.expect, *(step.expect for step in golden.all_steps)]
    arguments = [tool.args for expect in expects for tool in (*expect.tools, *expect.tools_in_order)]
    return list(dict.fromkeys(_texts_in([golden.expect.outcome, arguments])))


def _texts_in(structure: object) -> Iterator[str]:
    if isinstance(structure, str):
        yield structure
    elif isinstance(structure, dict | list):
        for each in structure.values() if isinstance(structure, dict) else structure:
            yield from _texts_in(each)


def is_spelled_otherwise(loss: Loss, said: str, heard: str, language: str) -> bool:
    """Return whether a key term or an email address was heard as words of the same sound."""
    if loss.kind != "key" and not (loss.kind == "value" and "@" in loss.text):
        return False
    if (span := find(said, loss.text, language)) is None:
        return False
    other = counterpart(said, span, heard, language)
    written, instead = said[span.start : span.end], heard[other.start : other.end]
    if found := values(written, language):
        pairs = [(one, other) for one in found for other in values(instead, language)]
        return len(pairs) == 1 and _is_same_address(*pairs[0], language)
    is_name = loss.text[0].isupper() or (span.start > 0 and written[0].isupper())
    is_name = is_name and written.lower() not in _CALENDAR_WORDS
    return likeness(written, instead, language) >= (_NAME_LIKENESS if is_name else _WORD_LIKENESS)


def _is_same_address(said: Value, heard: Value, language: str) -> bool:
    """Return whether two email addresses differ only in the spelling of their names."""
    if said.kind != "email" or heard.kind != "email":
        return False
    ours, theirs = (re.split(r"([^a-z]+)", each.text) for each in (said, heard))
    if ours[1::2] != theirs[1::2]:
        return False
    names = zip(ours[::2], theirs[::2], strict=True)
    return all(one == other or likeness(one, other, language) >= _NAME_LIKENESS for one, other in names)
