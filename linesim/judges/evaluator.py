"""Runs every judge on a call, and combines their checks into the call's verdict.

Nothing passes in a call that did not finish, and nothing is the agent's fault when the fault was linesim's.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import LinesimError, internal_error
from linesim.judges.assertions import has_rubric
from linesim.judges.audio import with_audible_cause
from linesim.judges.branches import name_steps, withhold_after_missed_question
from linesim.judges.checks import (
    NO_LOG,
    UNTRANSCRIBED,
    Judgement,
    Rule,
    in_judge_thread,
    not_judged,
    skipped,
    without_log_evidence,
)
from linesim.judges.conduct import judge_conduct
from linesim.judges.hangup import withhold_after_hangup
from linesim.judges.imported import applies_to_import, imported_verdict, limit_to_evidence
from linesim.judges.inspection import inspect_gaps, inspect_recording
from linesim.judges.masking import allow_for_masks, mask_card_numbers
from linesim.judges.model import ModelJudge
from linesim.judges.overload import withhold_for_overload
from linesim.judges.pins import allow_for_pins
from linesim.judges.platform_record import apply_platform_record
from linesim.judges.project_wide import mark_project_checks
from linesim.judges.protocol import Judge, JudgeContext
from linesim.judges.tool_calls import with_duplicate_call_warnings
from linesim.judges.unclear_speech import withhold_for_unclear_speech
from linesim.judges.unsupported import withhold_unsupported
from linesim.record.call import CallRecord, Check, Verdict
from linesim.record.pins import has_pins, without_pins
from linesim.record.redaction import other_wordings, redact_reasons
from linesim.record.run import worst
from linesim.scenarios.expect import Budgets
from linesim.scenarios.golden import Golden
from linesim.scenarios.registry import BUILTIN_JUDGES, JUDGES, load_judge, read_settings
from linesim.scenarios.voice import FAULT_KINDS
from linesim.userfiles.functions import UserFunction

# A persona cannot know how long a reply will be, so it may give these judges nothing to measure.
_NEED_LONG_REPLY = ("yield_ms", "after_yield_ms", "false_stops")
_SHOW_GOAL = (
    *("says", "says_any", "regex", "tools", "tools_in_order"),
    *("outcome", "verify", "retrieval", "transferred_to", "python", "must"),
)
_RUN_UNASKED = ("completed", "heard", "intelligible", "conduct", "progress", *FAULT_KINDS)
_PLUGIN_TIMEOUT_S = 300

_NEEDS_AUDIO = skipped("it needs a spoken call (--voice)")
_UNFINISHED = not_judged("the script did not finish")
_NOT_SAMPLED = not_judged("this call was not transcribed, since --recognise samples them")
_SECRET_REDACTED = not_judged(
    "it depends on a secret, which is redacted from the stored call. Place the call again", "redacted"
)


@dataclass(frozen=True)
class Evaluator:
    """Judges calls. Rules compare a secret's real value, and models, plugins and the user's code get it redacted."""

    model: ModelJudge
    folder: Path = Path()
    """The project's folder. Python judges are imported from it, and a record's `source` is relative to it."""
    black_box: bool = False
    always_finds_gaps: bool = False
    """Whether the agent's voice is searched for gaps even in a call that was not transcribed."""

    async def judge(
        self, record: CallRecord, recording: Path | None = None, judged_by: Golden | None = None
    ) -> None:
        """Fill in the record's checks and its verdict. The file at `recording` may be gone.

        `judged_by` is the golden that gave a stored call its earlier checks, if the record now has another.
        """
        record.black_box |= self.black_box
        apply_platform_record(record)
        # A mono recording has the caller's voice too, which no judge may take for the agent's.
        is_usable = recording is not None and recording.is_file() and record.is_transcribed_by_linesim
        is_masked = record.test_data is not None and bool(record.test_data.masked_ms)
        recording = recording if is_usable and not is_masked else None
        secrets = self.model.secrets
        if any(phrase.transcripts for turn in record.turns for phrase in turn.phrases or ()):
            for wording in await in_judge_thread(lambda: list(other_wordings(record.turns, secrets.redact))):
                secrets.register(wording)
        checks = await _inspect_audio(
            record, recording if record.listened or self.always_finds_gaps else None
        )
        if record.stopped is None:
            always_run = [
                each.name for each in _builtin_judges() if not (isinstance(each, Rule) or each.settings)
            ]
            for name in (*always_run, *record.golden.expect.judge_settings):
                checks += await self._run_judge(name, record, recording)
        judged = record.model_copy()
        await in_judge_thread(self._apply_rules, judged, checks, judged_by or record.golden)
        record.checks, record.verdict, record.warnings = judged.checks, judged.verdict, judged.warnings
        mask_card_numbers(record)

    def _apply_rules(self, record: CallRecord, other_checks: list[Check], judged_by: Golden) -> None:
        apply_rules(record, other_checks)
        record.warnings = with_duplicate_call_warnings(record)
        if record.earlier:
            record.checks = _allow_for_redaction(record, self.model.secrets)
            record.checks = record.checks if record.imported is None else allow_for_masks(record)
            record.checks = allow_for_pins(record, judged_by) if has_pins(record) else record.checks
            record.verdict = _verdict_of(record)

    async def _run_judge(self, name: str, record: CallRecord, recording: Path | None) -> list[Check]:
        try:
            if name not in JUDGES:
                raise LinesimError(
                    f'the judge "{name}" is not installed. Install its package, and judge again'
                )
            judge: type[Judge] = load_judge(name)
            if "transcript" in judge.needs and not record.listened:
                return []  # Nothing holds in such a call.
            if judge.settings is None:
                return list(await judge(JudgeContext(None, self.model, self.folder)).check(record, recording))
            if missing := self._missing_evidence(judge.needs, record, recording):
                return [missing.as_check(name)]
            return await self._run_plugin(judge, record, recording)
        except Exception as error:
            return [_failure(name, error)]

    def _missing_evidence(
        self, needs: Set[str], record: CallRecord, recording: Path | None
    ) -> Judgement | None:
        if "audio" in needs and record.mode == "written":
            return _NEEDS_AUDIO
        if "audio" in needs and not record.is_transcribed_by_linesim:
            return not_judged("it needs a stereo recording, with the agent alone on one channel")
        if "model" in needs and self.model.model is None:
            return skipped(self.model.skip_reason)
        if "log" in needs and (record.log is None or record.log.words_only):
            return without_log_evidence(record, NO_LOG)
        if "audio" in needs and recording is None:
            return not_judged("it needs the call's recording, which is gone. Place the call again")
        if "transcript" in needs and any(turn.text is None for turn in record.turns_of("agent")):
            return UNTRANSCRIBED
        return None

    async def _run_plugin(
        self, judge: type[Judge], record: CallRecord, recording: Path | None
    ) -> list[Check]:
        """Run a judge that has its own settings. It gets a redacted copy of the record, and limited time."""
        name, secrets = judge.name, self.model.secrets
        try:
            settings = read_settings(name, record.golden.expect.judge_settings[name])
        except ValidationError:
            raise LinesimError(f"{name} does not accept the stored settings. Place the call again") from None
        redacted = await in_judge_thread(
            lambda: CallRecord.model_validate(
                secrets.redact_all(without_pins(record, secrets).model_dump(mode="json"))
            )
        )

        async def run() -> list[Any]:
            plugin = judge(JudgeContext(settings, self.model, self.folder))
            return list(await plugin.check(redacted, recording) or ())

        returned = await UserFunction(name, run).call(_PLUGIN_TIMEOUT_S)
        if not returned or not all(isinstance(each, Check) for each in returned):
            raise LinesimError(f"{name} returned {returned!r:.80}. It should return one `Check` or more")
        checks = [Check.model_validate(each.model_dump() | {"judge": name}) for each in returned]
        if "log" in judge.needs and record.log is not None and record.log.omission_reason:
            _replace(checks, "held", without_log_evidence(record, record.log.omission_reason))
        return checks


def apply_rules(record: CallRecord, other_checks: Sequence[Check] = ()) -> None:
    """Fill in the record's checks and its verdict from the rules, and from any checks that other judges made."""
    checks = _rule_checks(record)
    mark_project_checks(record, checks, other_checks, _rule_checks)
    checks += other_checks
    if record.mode == "written":
        checks += _audio_only_checks(record.golden)
    for check in checks if record.persona is not None else ():
        if check.judge in _NEED_LONG_REPLY and check.verdict == "not_judged":
            check.verdict = "skipped"
    record.checks = checks
    if record.persona is not None:
        judge_conduct(record, list(filter(_shows_goal, checks)))
    if record.imported is None:
        _withhold_unproven(record)
    else:
        limit_to_evidence(record)
    withhold_unsupported(record)
    name_steps(record)
    redact_reasons(record.checks, record.log, record.turns)
    if record.persona is not None and _verdict_of(record) == "held" and not any(map(_shows_goal, checks)):
        reason = "nothing says what reaching the goal is. Give the persona `expect`, or use --judge"
        checks.append(not_judged(reason).as_check("goal"))
    record.verdict = _verdict_of(record)


def needs_model(golden: Golden) -> bool:
    """Return whether judging this golden takes a language model."""
    names = golden.expect.judge_settings
    return has_rubric(golden) or any(name in JUDGES and "model" in load_judge(name).needs for name in names)


def needs_transcript(name: str) -> bool:
    """Return whether a check of this name can break only in a call that was transcribed."""
    try:
        return "transcript" in load_judge(name).needs
    except LinesimError:  # It is an assertion's type, or a plugin that is not installed.
        return True


async def _inspect_audio(record: CallRecord, recording: Path | None) -> list[Check]:
    """Store what the voice judges find in the recording. Return a check only if that fails."""
    if recording is not None and record.answered_ms is not None:
        inspect = inspect_recording if record.listened else inspect_gaps
        try:
            record.audio_findings = await in_judge_thread(inspect, record, recording)
        except Exception as error:
            return [_failure("audio", error)]
        record.stopped = with_audible_cause(record)
    return []


def _rule_checks(record: CallRecord) -> list[Check]:
    checks: list[Check] = []
    for judge in _builtin_judges():
        if isinstance(judge, Rule) and _applies(judge, record):
            try:
                checks += list(judge(record))
            except Exception as error:
                checks.append(_failure(judge.name, error))
    return checks


def _applies(judge: Rule, record: CallRecord) -> bool:
    if record.imported is not None:
        return applies_to_import(judge.name, record)
    return record.mode == "spoken" or "audio" not in judge.needs


@cache
def _builtin_judges() -> tuple[Any, ...]:
    return tuple(dict.fromkeys(JUDGES[name] for name in BUILTIN_JUDGES))


def _failure(name: str, error: Exception) -> Check:
    return not_judged(str(error if isinstance(error, LinesimError) else internal_error(error))).as_check(name)


def _audio_only_checks(golden: Golden) -> Iterator[Check]:
    """Yield a skipped check for each step, budget and `key` term that only a spoken call can have."""
    for number, expect in [*enumerate((step.expect for step in golden.input), 1), (None, golden.expect)]:
        for name in Budgets.model_fields:
            if name not in FAULT_KINDS and getattr(expect, name, None) is not None:
                yield _NEEDS_AUDIO.as_check(name, number)
    for number, step in enumerate(golden.input, 1):
        if step.is_audio_only or step.action == "interrupt":
            yield _NEEDS_AUDIO.as_check(step.action if step.is_audio_only else "yield_ms", number)
        if step.key:
            yield _NEEDS_AUDIO.as_check("heard", number)


def _withhold_unproven(record: CallRecord) -> None:
    """Withdraw each pass that the call cannot prove, and each failure that linesim itself may have caused."""
    completed, *others = record.checks
    if completed.verdict != "held":
        _replace(others, "held", _UNFINISHED)
    if record.stopped is not None and not record.stopped.blames_agent:
        # What the agent must never do is done, however the call went on.
        _replace([check for check in others if check.judge != "never"], "broken", _UNFINISHED)
        _replace(others, "not_judged", _UNFINISHED)
    if not record.listened:
        _replace([check for check in others if needs_transcript(check.judge)], "broken", _NOT_SAMPLED)
        _replace(record.checks, "held", _NOT_SAMPLED)
    independent = {judge.name for judge in _builtin_judges() if "audio" in judge.needs}
    withhold_after_hangup(record)
    withhold_after_missed_question(record, independent)
    _withhold_after_unclear_step(record.checks, independent)
    withhold_for_unclear_speech(record, independent)
    withhold_for_overload(record)


def _withhold_after_unclear_step(checks: list[Check], independent: Set[str]) -> None:
    """Withdraw each failure that may follow from a step which the agent misheard because of linesim's voice.

    The failures of earlier steps stand, and so do those of the judges of sound, timing and hearing.
    """
    step = min((check.step for check in checks if check.cause == "voice" and check.step), default=None)
    if step is None:
        return
    for check in checks:
        is_later = check.step is None or check.step >= step
        if check.verdict == "broken" and is_later and check.judge not in independent:
            check.verdict, check.cause = "not_judged", "voice"
            check.reason = (
                f"the agent misheard step {step}, which linesim did not say clearly; {check.reason}"
            )


def _replace(checks: list[Check], verdict: Verdict, replacement: Judgement) -> None:
    for check in checks:
        if check.verdict == verdict:
            check.verdict, check.reason, check.cause = replacement


def _shows_goal(check: Check) -> bool:
    if check.project_wide:
        return False
    return check.verdict != "skipped" and (check.judge in _SHOW_GOAL or check.model is not None)


def _verdict_of(record: CallRecord) -> Verdict:
    """Return the worst verdict of the record's checks, or `skipped` if all that the golden asked for was."""
    if record.imported is not None:
        return imported_verdict(record)
    verdict = worst(check.verdict for check in record.checks if check.decides)
    asked = {
        check.verdict for check in record.checks if check.judge not in _RUN_UNASKED and not check.project_wide
    }
    return "skipped" if verdict == "held" and asked == {"skipped"} else verdict


def _allow_for_redaction(record: CallRecord, secrets: Secrets) -> list[Check]:
    """Return the checks of a stored call. One that depends on a secret keeps its earlier verdict, or is not judged.

    A call is first judged on the real values. In its stored record every secret reads the same, so comparing one
    again could pass a wrong value, or fail a right one.
    """
    has_redactions = REDACTED in record.model_dump_json(include={"turns", "log", "transferred_to"})
    earlier, checks = _grouped(record.earlier[-1].checks), []
    for (judge, step), group in _grouped(record.checks).items():
        asked, before = _expectation(record.golden, judge, step), earlier.get((judge, step), [])
        if group[0].model is not None:  # A model never saw the secrets.
            checks += group
        elif REDACTED in json.dumps(asked) and before:  # The golden is the stored one, so it has not changed.
            checks += [check for check in before if not check.project_wide]
            now, then = ([check for check in each if check.project_wide] for each in (group, before))
            checks += (
                then if REDACTED in "".join(check.reason for check in now) and len(now) == len(then) else now
            )
        elif has_redactions and (secrets.redact_all(asked) != asked or _flips_on_secret(before, group)):
            checks.append(_SECRET_REDACTED.as_check(judge, step))
        else:
            checks += group
    return checks


def _grouped(checks: Iterable[Check]) -> dict[tuple[str, int | None], list[Check]]:
    groups = defaultdict(list)
    for check in checks:
        groups[check.judge, check.step].append(check)
    return groups


def _expectation(golden: Golden, judge: str, step: int | None) -> Any:
    """Return what the golden asks of one judge, as plain data."""
    expect = golden.input[step - 1].expect if step and step <= len(golden.input) else golden.expect
    values = [each.value for each in golden.assertions if judge in (each.type, "threshold")]
    return [expect.model_dump(mode="json", by_alias=True).get(judge), values]


def _flips_on_secret(before: list[Check], now: list[Check]) -> bool:
    """Return whether the verdicts differ, and one that is not `held` quotes a redacted value."""
    differ = [check.verdict for check in before] != [check.verdict for check in now]
    return differ and any(
        check.verdict != "held" and (REDACTED in check.reason or check.cause == "redacted")
        for check in (*before, *now)
    )
