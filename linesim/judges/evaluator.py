"""Judges a record in full: the judges that must wait on a model or on the user's code, and then the panel.

Runs every judge over a record, and holds them all to two rules.

Nothing passes in a call that did not finish, and nothing is the agent's fault when the fault was ours.

Allows for the secrets that are missing from a stored record when it is judged again.

A call is first judged on the real values. In its stored record every secret reads the same, so comparing one
again could hold a wrong value, or break a right one.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import LinesimError, internal_error
from linesim.judges import actions, completion, hearing, timing, turn_taking, wording
from linesim.judges.actions import tools_unreadable, unreadable
from linesim.judges.assertions import assertion_checks, python_checks
from linesim.judges.checks import LEFT_OUT, NEEDS_AUDIO, Judgement, Scope, in_judge_thread, scopes
from linesim.judges.model import ModelJudge
from linesim.judges.timing import OWN_CLOCK, describe_stall, stall_during
from linesim.record.call import CallRecord, Check, Verdict
from linesim.record.redaction import redact_reasons
from linesim.record.run import worst
from linesim.scenarios.expect import Budgets, Expect, ReplyExpect, rubrics_in
from linesim.scenarios.golden import Golden

Judge = Callable[[CallRecord], Iterable[Check]]

JUDGES: dict[str, Judge] = {
    "says": wording.wording,
    "tools": actions.tools,
    "outcome": actions.outcome,
    "retrieval": actions.retrieval,
    "repeats": actions.repeats,
    "ended_by": completion.ended_by,
    "transferred_to": completion.transferred_to,
}
HEARING_JUDGES: dict[str, Judge] = {"heard": hearing.heard, "intelligible": hearing.intelligible}
AUDIO_JUDGES: dict[str, Judge] = {
    "greeting_ms": timing.greeting,
    "latency_ms": timing.latency,
    "yield_ms": turn_taking.yields,
    "false_stops": turn_taking.false_stops,
    "aside_replies": turn_taking.aside_replies,
    "talk_over_ms": turn_taking.talk_over,
    "dead_air_ms": turn_taking.dead_air,
    "echo_stops": turn_taking.echo_stops,
    "clipped_ms": turn_taking.clipped,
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

_UNKNOWN = "it depends on a secret, which is redacted from the stored call. Place the call again"

_Groups = dict[tuple[str, int | None], list[Check]]


def apply_rules(record: CallRecord, outside: Sequence[Check] = ()) -> None:
    """Fills in the record's checks and its verdict. `outside` are those of models and of the user's own code."""
    completed = completion.completed(record)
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
            _withhold(record.checks, "broken", f"{describe_stall(stall)} in step {turn.step}", keep=True)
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
        reason = str(error if isinstance(error, LinesimError) else internal_error(error))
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


def allow_for_redaction(record: CallRecord, secrets: Secrets) -> list[Check]:
    """Returns the record's checks. One that depends on a secret keeps its earlier verdict, or is not judged."""
    has_lost = REDACTED in record.model_dump_json(include={"turns", "log", "transferred_to"})
    earlier, checks = _grouped(record.earlier[-1].checks), []
    for (judge, step), group in _grouped(record.checks).items():
        asked, before = _asked_of(record, judge, step), earlier.get((judge, step), [])
        if group[0].model is not None:  # A model never saw the secrets.
            checks += group
        elif REDACTED in json.dumps(asked) and before:  # The golden is the stored one, so nothing changed.
            checks += before
        elif has_lost and (secrets.redact_all(asked) != asked or _flips_on_secret(before, group)):
            checks.append(Check(judge=judge, verdict="not_judged", reason=_UNKNOWN, step=step))
        else:
            checks += group
    return checks


def _grouped(checks: Iterable[Check]) -> _Groups:
    groups: _Groups = defaultdict(list)
    for check in checks:
        groups[check.judge, check.step].append(check)
    return groups


def _asked_of(record: CallRecord, judge: str, step: int | None) -> Any:
    """Returns what the golden asks of one judge, as plain data."""
    golden = record.golden
    expect = golden.input[step - 1].expect if step and step <= len(golden.input) else golden.expect
    values = [each.value for each in golden.assertions if judge in (each.type, "threshold")]
    return [expect.model_dump(mode="json", by_alias=True).get(judge), values]


def _flips_on_secret(before: list[Check], now: list[Check]) -> bool:
    """Returns whether the verdicts differ, and one that is not `held` quotes a redacted value."""
    differ = [check.verdict for check in before] != [check.verdict for check in now]
    return differ and any(
        check.verdict != "held" and (REDACTED in check.reason or check.reason == _UNKNOWN)
        for check in (*before, *now)
    )


def needs_model(golden: Golden) -> bool:
    expects = [*(step.expect for step in golden.input), golden.expect]
    return any(expect.rubric or any(_field_rubrics(expect)) for expect in expects) or any(
        assertion.kind == "llm-rubric" for assertion in golden.assertions
    )


@dataclass(frozen=True)
class Evaluator:
    """Rule judges compare a secret's real value. Models and the user's own code get the record redacted."""

    model: ModelJudge
    folder: Path = Path()
    """The project's: Python judges are imported from it, and a record's `source` is relative to it."""
    black_box: bool = False

    async def judge(self, record: CallRecord) -> None:
        """Fills in the record's checks and its verdict."""
        record.black_box |= self.black_box
        try:
            outside = [] if record.stopped is not None or not record.listened else await self._outside(record)
        except Exception as error:
            outside = [Check(judge="rubric", verdict="not_judged", reason=str(internal_error(error)))]
        judged = record.model_copy()
        await in_judge_thread(self._judge_by_rules, judged, outside)
        record.checks, record.verdict = judged.checks, judged.verdict

    def _judge_by_rules(self, record: CallRecord, outside: list[Check]) -> None:
        apply_rules(record, outside)
        if record.earlier:
            record.checks = allow_for_redaction(record, self.model.secrets)
            record.verdict = verdict_of(record)

    async def _outside(self, record: CallRecord) -> list[Check]:
        checks = [check for scope in scopes(record) for check in await self._rubric_checks(scope)]
        home = self.folder / Path(record.source or "golden").parent
        return [
            *checks,
            *await assertion_checks(record, self.model, home),
            *await python_checks(record, self.folder, self.model.secrets),
        ]

    async def _rubric_checks(self, scope: Scope) -> list[Check]:
        step = scope.step
        rubrics: list[tuple[str, Judgement | None]] = [
            (f"Of the agent's reply to step {step}: {rubric}" if step else rubric, None)
            for rubric in scope.expect.rubric
        ]
        for source, rubric in _field_rubrics(scope.expect):
            rubrics.append((rubric, tools_unreadable(scope) if source == "tool" else unreadable(scope)))
        checks = []
        for rubric, hidden in rubrics:
            if self.model.model is not None and (hidden or scope.is_left_out):
                checks.append(scope.check("rubric", hidden or LEFT_OUT))
            else:
                checks.append(await self.model.check("rubric", rubric, scope.record, step))
        return checks


def _field_rubrics(expect: ReplyExpect) -> Iterator[tuple[str, str]]:
    """Yields each rubric that stands in a field's place, after the type of the event that has the field."""
    for tool in (*expect.tools, *expect.tools_in_order):
        for path, rubric in rubrics_in(tool.args):
            yield "tool", f'Of the argument "{path}" with which the agent called {tool.name}: {rubric}'
    for path, rubric in rubrics_in(expect.outcome if isinstance(expect, Expect) else None):
        yield "outcome", f'Of the field "{path}" in the agent\'s last outcome: {rubric}'
