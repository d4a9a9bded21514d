"""Runs every judge over a record, and holds them all to two rules.

Nothing passes in a call that did not finish, and nothing is the agent's fault when the fault was ours.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from linesim.errors import LinesimError, own_fault
from linesim.judges import actions, course, delivery, hearing, knowledge, overlap, timing, wording
from linesim.judges.budgets import OWN_CLOCK, own_lateness, stall_during
from linesim.judges.checks import NEEDS_AUDIO
from linesim.record.call import CallRecord, Check, Verdict
from linesim.record.redaction import redact_reasons
from linesim.record.run import worst
from linesim.scenarios.expect import Budgets
from linesim.scenarios.golden import Golden

Judge = Callable[[CallRecord], Iterable[Check]]

JUDGES: dict[str, Judge] = {
    "says": wording.wording,
    "tools": actions.tools,
    "outcome": actions.outcome,
    "retrieval": knowledge.retrieval,
    "repeats": knowledge.repeats,
    "ended_by": course.ended_by,
    "transferred_to": course.transferred_to,
}
HEARING_JUDGES: dict[str, Judge] = {"heard": hearing.heard, "intelligible": hearing.intelligible}
AUDIO_JUDGES: dict[str, Judge] = {
    "greeting_ms": timing.greeting,
    "latency_ms": timing.latency,
    "yield_ms": overlap.yields,
    "false_stops": overlap.false_stops,
    "aside_replies": overlap.aside_replies,
    "talk_over_ms": overlap.talk_over,
    "dead_air_ms": delivery.dead_air,
    "echo_stops": delivery.echo_stops,
    "clipped_ms": delivery.clipped,
}

_BY_CHANCE = ("yield_ms", "after_yield_ms", "false_stops")  # a persona cannot know how long a reply will be
_OF_SUBSTANCE = (
    "says",
    "says_any",
    "regex",
    "tools",
    "tools_in_order",
    "outcome",
    "retrieval",
    "transferred_to",
    "python",
)
_UNASKED = ("completed", "heard", "intelligible")
PLAIN_WITHOUT_WORDS = (
    *("heard", "not", "tools", "tools_in_order", "not_tools", "outcome", "retrieval"),  # from the agent's log
    *("ended_by", "transferred_to"),
    *(
        "greeting_ms",
        "latency_ms",
        "latency_p50_ms",
        "latency_p95_ms",
        "latency_mean_ms",
    ),  # words come no sooner
)
NOT_LISTENED = "this call was not transcribed, since --recognise samples them"
_LONG_PAUSE_MS = 6000  # by then an agent may ask whether anybody is there, or hang up
_AUDIBLE_STALL_MS = 200  # more than any jitter buffer hides


def judge(record: CallRecord, outside: Sequence[Check] = ()) -> None:
    """Fills in the record's checks and its verdict. `outside` are those of models and of the user's own code."""
    completed = course.completed(record)
    judges = HEARING_JUDGES | JUDGES | AUDIO_JUDGES if record.mode == "spoken" else JUDGES
    checks = [*(check for name, each in judges.items() for check in _ask(name, each, record)), *outside]
    if record.mode == "written":
        checks += _left_out(record.golden)
    for check in checks if record.persona is not None else ():
        if check.judge in _BY_CHANCE and check.verdict == "not_judged":
            check.verdict = "skipped"
    if completed.verdict != "held":
        _withhold(checks, "held", "the script did not finish")
    if record.stopped is not None and not record.stopped.blames_agent:
        _withhold(checks, "broken", "the script did not finish")
        _withhold(checks, "not_judged", "the script did not finish")
    record.checks = [completed, *checks]
    if not record.listened:
        _withhold([each for each in checks if each.judge not in PLAIN_WITHOUT_WORDS], "broken", NOT_LISTENED)
        _withhold(record.checks, "held", NOT_LISTENED)
    for turn in record.turns_of("caller"):
        stall = stall_during(record, turn.start_ms, turn.end_ms)
        if stall is not None and stall.late_ms >= _AUDIBLE_STALL_MS:
            _withhold(record.checks, "broken", f"{own_lateness(stall)} in step {turn.step}", keep=True)
    if (pause_ms := record.longest_pause_ms or 0) >= _LONG_PAUSE_MS:
        slow = f"{OWN_CLOCK} kept the agent waiting {pause_ms / 1000:.0f} s (a busy machine, or a slow model)"
        _withhold(record.checks, "broken", slow, keep=True)
    redact_reasons(record.checks, record.log)
    if record.persona is not None and verdict_of(record) == "held" and not any(map(_shows_goal, checks)):
        reason = "nothing says what reaching the goal is. Give the persona `expect`, or use --judge"
        record.checks.append(Check(judge="goal", verdict="not_judged", reason=reason))
    record.verdict = verdict_of(record)


def _left_out(golden: Golden) -> Iterator[Check]:
    """Lists the steps, the budgets and the `key` terms that only audio can have, as skipped."""
    for number, expect in [*enumerate((step.expect for step in golden.input), 1), (None, golden.expect)]:
        for name in Budgets.model_fields:
            if getattr(expect, name, None) is not None:
                yield Check(judge=name, verdict="skipped", reason=NEEDS_AUDIO, step=number)
    for number, step in enumerate(golden.input, 1):
        if step.is_audio_only or step.interrupt:
            name = "yield_ms" if step.interrupt else step.action
            yield Check(judge=name, verdict="skipped", reason=NEEDS_AUDIO, step=number)
        if step.key:
            yield Check(judge="heard", verdict="skipped", reason=NEEDS_AUDIO, step=number)


def _ask(name: str, each: Judge, record: CallRecord) -> list[Check]:
    try:
        return list(each(record))
    except Exception as error:
        reason = str(error if isinstance(error, LinesimError) else own_fault(error))
        return [Check(judge=name, verdict="not_judged", reason=reason)]


def _withhold(checks: list[Check], verdict: Verdict, reason: str, *, keep: bool = False) -> None:
    for check in checks:
        if check.verdict == verdict:
            check.verdict, check.reason = "not_judged", f"{reason}; {check.reason}" if keep else reason


def _shows_goal(check: Check) -> bool:
    return check.verdict != "skipped" and (check.judge in _OF_SUBSTANCE or check.model is not None)


def verdict_of(record: CallRecord) -> Verdict:
    """Returns the worst verdict of the record's checks, or `skipped` if all that the golden asked for was."""
    verdict = worst(check.verdict for check in record.checks if check.decides)
    asked = [check for check in record.checks if check.judge not in _UNASKED]
    all_skipped = bool(asked) and all(check.verdict == "skipped" for check in asked)
    return "skipped" if verdict == "held" and all_skipped else verdict
