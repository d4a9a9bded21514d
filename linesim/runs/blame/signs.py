"""What the records of calls show of a cause."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from linesim.judges import hearing
from linesim.judges.budgets import OWN_CLOCK
from linesim.judges.checks import quoted, scopes
from linesim.record.blame import Culprit
from linesim.record.call import CallRecord, Check
from linesim.speech.words import contains

Finding = tuple[Culprit, str]

_OWN_RECOGNISER = ("our recogniser", "our two transcripts", "our mishearing", "but the agent logged")


def on_any_line(clean: CallRecord, written: CallRecord | None) -> Finding:
    """For a call that breaks on a clean line too."""
    misheard, unclear, is_blind = misheard_steps(clean), unclear_steps(clean), not shows_hearing(clean)
    if step := min(misheard - unclear, default=None):
        return "ears", f"it mishears step {step} even on a clean line, where our reference listener does not"
    if step := min(unclear if is_blind and is_of_content(clean) else misheard, default=None):
        return "voice", f"even on a clean line, we hear step {step} as {_reference(clean, step)}. Reword it"
    if is_blind and is_of_content(clean) and written is not None and written.verdict == "held":
        return "ears", "it holds in writing, and breaks on clear speech. Its log would show what it heard"
    return (
        "logic",
        f"it breaks on a clean line too{', having heard every step' * (not is_blind)}: {first_reason(clean)}",
    )


def on_this_line(failure: CallRecord, clean: CallRecord) -> Finding:
    """The first step that was lost decides, since the rest may follow from it.

    The reference listener is a witness only for the steps that it understands on a clean line.
    """
    unclear, no_witness = unclear_steps(failure), unclear_steps(clean)
    step = min(misheard_steps(failure) if shows_hearing(failure) else unclear - no_witness, default=None)
    if step is None:
        return (
            "ears",
            "the steps got through, and it holds on a clean line: this one throws its listening off",
        )
    if step not in unclear:
        return (
            "ears",
            f"our reference listener understood step {step} from the same audio, and the agent did not",
        )
    if step in no_witness:
        return "unknown", f"it is its ears or the line: our listener misses step {step} even on a clean line"
    return (
        "line",
        f"our reference listener could not make out step {step} either: {_reference(failure, step)}",
    )


def unheard_terms(call: CallRecord, written: CallRecord | None) -> Iterator[tuple[list[str], str]]:
    """Words that the agent may well have said though we did not hear them, each with a sentence that has it."""
    if not broken_judges(call) <= {"says", "says_any"}:
        return
    logged = [event.text or "" for event in call.log.of("said")] if call.log else []
    meant = logged or [turn.text or "" for turn in (written.turns_of("agent") if written else ())]
    for scope in scopes(call):
        heard = " ".join(turn.text or "" for turn in scope.replies())
        for term in (*scope.expect.says, list(chain(*scope.expect.says_any))):
            sentences = [
                each for each in meant or [f"I said {word}." for word in term] if has_term(call, each, term)
            ]
            if heard and sentences and not has_term(call, heard, term):
                yield term, sentences[0]


def has_term(call: CallRecord, text: str, term: list[str]) -> bool:
    return any(contains(text, spelling, call.golden.main_language) for spelling in term)


def _reference(record: CallRecord, step: int) -> str:
    turn = record.turn("caller", step)
    return quoted(turn.reference) if turn and turn.reference else "nothing"


def own_doubt(checks: Iterable[Check]) -> Finding | None:
    for check in (check for check in checks if check.verdict == "not_judged" and check.decides):
        if OWN_CLOCK in check.reason:
            return "clock", check.reason
        if any(words in check.reason for words in _OWN_RECOGNISER):
            return "recogniser", check.reason
    return None


def _steps_broken(judge: Callable[[CallRecord], Iterable[Check]], record: CallRecord) -> set[int]:
    """Asked of the judge itself, since the panel withholds what held in a call that did not finish."""
    checks = judge(record) if record.mode == "spoken" else ()
    return {check.step for check in checks if check.verdict == "broken" and check.step is not None}


def misheard_steps(record: CallRecord) -> set[int]:
    return _steps_broken(hearing.heard, record)


def unclear_steps(record: CallRecord) -> set[int]:
    return _steps_broken(hearing.intelligible, record)


def broken_judges(record: CallRecord) -> set[str]:
    return {check.judge for check in record.checks if check.decides and check.verdict == "broken"}


def is_of_content(record: CallRecord) -> bool:
    """Whether what broke could follow from a mishearing, as a slow reply or a dropped call does not."""
    return any(not judge.endswith("_ms") and judge != "completed" for judge in broken_judges(record))


def first_reason(record: CallRecord) -> str:
    return next(
        (each.reason for each in record.checks if each.decides and each.verdict == record.verdict), ""
    )


def shows_hearing(record: CallRecord) -> bool:
    """Whether the agent's log tells what it heard."""
    return any(check.verdict in ("held", "broken") for check in hearing.heard(record))
