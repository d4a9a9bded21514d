"""What the voice judges share: segments of the agent's audio, and the budgets that turn findings into checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from linesim.audio.detector import Span
from linesim.audio.samples import Audio
from linesim.judges.checks import broken, held, not_judged, skipped
from linesim.record.call import CallRecord, Check
from linesim.record.findings import Finding
from linesim.record.turn import Turn
from linesim.scenarios.voice import FAULT_KINDS, VoiceSetting

_NARROWBAND_RATE = 8000
_MAX_LISTED = 3
_RECORDING_GONE = "it needs the call's recording, which is gone"


@dataclass(frozen=True)
class Segment:
    """A stretch of the agent's side of the recording: a turn with its margins, or what lies between two turns."""

    audio: Audio
    start_ms: int
    step: int
    turn: Turn | None
    speech: Sequence[Span]
    """The speech that was detected in it. Like every time here, it is counted from the start of the recording."""

    @property
    def end_ms(self) -> int:
        return self.start_ms + len(self.audio.samples) * 1000 // self.audio.rate

    @cached_property
    def narrowband(self) -> Audio:
        return self.audio.at(_NARROWBAND_RATE)


class Inspector(Protocol):
    """Finds one judge's faults in the audio of one call, which it is given segment by segment, in order."""

    def __init__(self, record: CallRecord) -> None: ...

    def inspect(self, segment: Segment) -> Iterable[Finding]:
        """Return findings that quote no words of the call, since they are stored without being redacted."""


def stored_findings(record: CallRecord, judge: str) -> list[Finding]:
    """Return what the judge's inspector found in the recording."""
    return [finding for finding in record.audio_findings or [] if finding.kind in _kinds(judge)]


def is_on(record: CallRecord, judge: str, kind: str, step: int) -> bool:
    """Return whether the judge looks for this kind of fault in the reply to this step."""
    return _budget(record, judge, kind, step) is not None


def voice_checks(
    record: CallRecord, judge: str, findings: Iterable[Finding], if_held: str
) -> Iterator[Check]:
    """Yield a broken check for each step and kind of fault that is over its budget, or else one other check."""
    steps = {turn.step for turn in record.turns_of("agent")}
    counted: dict[_Budget, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: finding.at_ms):
        if (budget := _budget(record, judge, finding.kind, finding.step)) is not None:
            counted[budget].append(finding)
    over = {budget: found for budget, found in counted.items() if len(found) > budget.allowed}
    for budget, found in over.items():
        yield from _broken_checks(judge, found, budget.allowed)
    if over or not any(is_on(record, judge, kind, step) for kind in _kinds(judge) for step in steps):
        return
    if counted:
        allowed = [finding for found in counted.values() for finding in found]
        yield held(f"within the budget: {_describe(allowed)}").as_check(judge)
    elif record.audio_findings is not None or not FAULT_KINDS[judge]:
        yield held(if_held).as_check(judge)
    elif record.earlier:  # A call that was stored before its audio was inspected has been pruned since.
        is_asked = getattr(record.golden.expect, judge) is not None
        yield (not_judged if is_asked else skipped)(_RECORDING_GONE).as_check(judge)


@dataclass(frozen=True)
class _Budget:
    """The findings that count against one budget have equal instances."""

    step: int | None
    """It is None for the budget of the whole call."""
    kind: str | None
    """It is None for a budget that all kinds share."""
    allowed: int


def _kinds(judge: str) -> tuple[str, ...]:
    return FAULT_KINDS[judge] or (judge,)


def _budget(record: CallRecord, judge: str, kind: str, step: int) -> _Budget | None:
    """Return the budget that such a finding counts against, or None if the check is switched off."""
    golden = record.golden
    settings: list[tuple[int | None, VoiceSetting | None]] = [(None, getattr(golden.expect, judge))]
    if 0 < step <= len(golden.input):
        settings.insert(0, (step, getattr(golden.input[step - 1].expect, judge)))
    for scope, setting in settings:
        given, own_kind = (setting.get(kind), kind) if isinstance(setting, dict) else (setting, None)
        if given is not None:
            return None if given is False else _Budget(scope, own_kind, 0 if given is True else given)
    return _Budget(None, None, 0)


def _broken_checks(judge: str, findings: Sequence[Finding], allowed: int) -> Iterator[Check]:
    groups: dict[tuple[int, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.step, finding.kind].append(finding)
    budget = f". The call has {len(findings)} such findings, and the budget is {allowed}" if allowed else ""
    for (step, _), group in groups.items():
        check = broken(f"{_describe(group)}{budget}").as_check(judge, step)
        yield check.model_copy(update={"usual_cause": group[0].usual_cause})


def describe_finding(finding: Finding) -> str:
    return f"at {finding.at_ms / 1000:.1f} s {finding.reason} (usual cause: {finding.usual_cause})"


def _describe(findings: Sequence[Finding]) -> str:
    first, *others = findings
    if not others:
        return describe_finding(first)
    times = ", ".join(f"{finding.at_ms / 1000:.1f} s" for finding in others[:_MAX_LISTED])
    more = f" and {len(others) - _MAX_LISTED} later" if len(others) > _MAX_LISTED else ""
    return f"{describe_finding(first)}, with more findings at {times}{more}"
