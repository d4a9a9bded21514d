"""The judge of `required` rules, and what follows when the caller may have missed a question that a rule answers."""

from collections.abc import Iterator, Set

from linesim.formatting import format_moment
from linesim.judges.checks import (
    UNTRANSCRIBED,
    Judgement,
    broken,
    held,
    not_judged,
    quoted,
    quoted_alternatives,
    rule,
)
from linesim.judges.evidence import Evidence, Term, logged_replies
from linesim.judges.transcripts import transcripts_of
from linesim.language.likeness import closest_stretch
from linesim.record.branches import branch_of, written_as
from linesim.record.call import CallRecord, Check
from linesim.record.turn import Turn
from linesim.scenarios.expect import ReplyExpect
from linesim.scenarios.when import WhenRule

_MISHEARD = 80  # Words that sound this like a term, from 0 to 100, may be a mishearing of it.


@rule("required", needs={"transcript"})
def required(record: CallRecord) -> Iterator[Check]:
    for index, when in _branch_rules(record):
        if when.required:
            yield _required(record, index, when).as_check("required")


def unfinished_path(record: CallRecord) -> Judgement | None:
    """Return why the steps that the rules led to are no whole call, if they are not."""
    steps = record.golden.input
    if not steps and record.golden.pickup == "hello":
        return not_judged(
            'the greeting fired no rule, and the golden has no "input", so the caller said nothing'
        )
    if (number := next((n for n, step in enumerate(steps[:-1], 1) if step.hangup), None)) is not None:
        return not_judged(
            f"{written_as(record.branches, number)} hung up before {written_as(record.branches, len(steps))}"
        )
    fired = {branch.rule for branch in record.branches}
    for turn, index, when in _missed_questions(record):
        has_checks = any(step.expect != ReplyExpect() for step in when.all_steps)
        if has_checks and not when.required and index not in fired:
            doubt = _possible_question(record, turn, when)
            return not_judged(f'rule "{when.label}" has checks and never fired, but {doubt}')
    return None


def turns_that_may_ask(record: CallRecord) -> list[Turn]:
    """Return the turns that other recognisers must hear before the agent is said to have skipped a question."""
    fired = {branch.rule for branch in record.branches}
    is_missing = any(when.required and index not in fired for index, when in _branch_rules(record))
    return record.turns_of("agent") if is_missing else []


def withhold_after_missed_question(record: CallRecord, independent: Set[str]) -> None:
    """Withdraw each failure that may follow from a question which the caller had a rule for and did not answer.

    The failures of earlier steps stand, and so do those of the `independent` judges.
    """
    if (missed := next(_missed_questions(record), None)) is None:
        return
    turn, _, when = missed
    for check in record.checks:
        is_later = check.step is None or check.step >= turn.step
        if check.verdict == "broken" and is_later and check.judge not in independent:
            check.verdict, check.cause = "not_judged", "recogniser"
            check.reason = f'the caller may have missed the question of rule "{when.label}"; {check.reason}'


def name_steps(record: CallRecord) -> None:
    """Give each check of a step that has another number in this call the step's place in the golden."""
    for check in record.checks:
        check.written_as = written_as(record.branches, check.step) if check.step else None


def _branch_rules(record: CallRecord) -> list[tuple[int, WhenRule]]:
    """Return each rule that adds steps, with its index. A folder's rules also reach calls that no person answers."""
    rules = record.golden.when if record.golden.pickup in ("hello", "screener") else []
    return [(index, when) for index, when in enumerate(rules) if when.is_branch]


def _required(record: CallRecord, index: int, when: WhenRule) -> Judgement:
    name = f'rule "{when.label}"'
    if (branch := next((each for each in record.branches if each.rule == index), None)) is not None:
        prompt = f"the reply to step {branch.after_step}" if branch.after_step else "the greeting"
        return held(f"{prompt} fired {name}")
    turns = record.turns_of("agent")
    if any(turn.text is None for turn in turns):
        return UNTRANSCRIBED
    for turn in turns:
        if (doubt := _possible_question(record, turn, when)) is not None:
            at = f" (at {format_moment(turn.start_ms)})" if record.has_moments else ""
            obstacle = _obstacle(record, turn)
            return not_judged(
                f"{name} never fired, but {doubt}{at}" + (f". {obstacle}" if obstacle else ""),
                "recogniser" if obstacle is None and record.mode == "spoken" else None,
            )
    if record.stopped is not None or any(turn.kind == "hangup" and turn.over_agent for turn in record.turns):
        return not_judged(f"the call ended early, before {name} had fired")
    spellings = quoted_alternatives([each for term in (*when.asked, *when.told) for each in term])
    missing = (
        f"skipped a question: it never asked for {spellings}" if when.asked else f"never said {spellings}"
    )
    return broken(f"the agent {missing}, so {name} never fired")


def _possible_question(record: CallRecord, turn: Turn, when: WhenRule) -> str | None:
    """Return the sign that the turn may have called for the rule, if there is one."""
    language, transcripts = record.golden.main_language, transcripts_of(record, turn)
    for text in (transcript.text for transcript in transcripts):
        if when.is_fired_by(text, language):
            return f"{'the agent said' if text == turn.text else 'another recogniser heard'} {quoted(text)}"
    for text in (transcript.text for transcript in transcripts):
        if when.may_be_asked_by(text, language):
            return f'linesim cannot tell whether {quoted(text)} asks. If it does, write "told" for "asked"'
    for spelling in [each for term in (*when.asked, *when.told) for each in term] if turn.phrases else ():
        evidence = Evidence(record, turn, Term([spelling]), logged_replies(record, turn.step))
        if evidence.played is not None and when.may_be_asked_by(evidence.played, language):
            return f"the agent's log has {quoted(evidence.played)}"
        for text in () if evidence.log_denies else (transcript.text for transcript in transcripts):
            stretch = closest_stretch(text, spelling, language)
            if stretch is not None and stretch.likeness >= _MISHEARD:
                start, end = stretch.span
                if when.may_be_asked_by(f"{text[:start]}{spelling}{text[end:]}", language):
                    return f"{quoted(text[start:end])} may be a mishearing of {quoted(spelling)}"
    return None


def _obstacle(record: CallRecord, turn: Turn) -> str | None:
    """Return why no further rule could fire on the turn, whatever the caller heard."""
    for branch in record.branches:
        if (branch.after_step, branch.attempt) == (turn.step, turn.attempt):
            return f'Rule "{branch.name}" answered that reply'
    if (current := branch_of(record.branches, turn.step)) is not None and turn.step != current.numbers[-1]:
        return f'The caller was among the steps of rule "{current.name}"'
    if any(step.after_ms is not None for step in record.golden.input[turn.step : turn.step + 1]):
        return "The next step came over that reply"
    is_last = turn.step >= max((each.step for each in record.turns), default=0)
    if is_last and record.ended_by == "agent" and turn is record.turns[-1]:
        return "The agent then hung up"
    return None


def _missed_questions(record: CallRecord) -> Iterator[tuple[Turn, int, WhenRule]]:
    """Yield each turn that may have asked what a branch was free to answer, with the rule's index and the rule."""
    language, fired = record.golden.main_language, {branch.rule for branch in record.branches}
    branches = _branch_rules(record)
    for turn in record.turns_of("agent") if branches else ():
        earlier = [branch.rule for branch in record.branches if branch.after_step <= turn.step]
        for index, when in branches if _obstacle(record, turn) is None else ():
            if index not in fired:
                is_missed = _possible_question(record, turn, when) is not None
            else:
                texts = (transcript.text for transcript in transcripts_of(record, turn))
                is_missed = earlier.count(index) < when.times and any(
                    when.is_fired_by(each, language) for each in texts
                )
            if is_missed:
                yield turn, index, when
