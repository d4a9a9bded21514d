"""The record of one call. Times are milliseconds from the start of the recording, and None means not measured."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from statistics import fmean, median
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import BeforeValidator, field_serializer, field_validator

from linesim.audio.detector import Span
from linesim.line.measurement import LineRecord
from linesim.record.branches import Branch, with_branches, without_branches
from linesim.record.data import DataRecord
from linesim.record.findings import Finding
from linesim.record.imported import ImportSource
from linesim.record.log import AgentLog
from linesim.record.migration import migrate_check, migrate_stop
from linesim.record.stored import StoredModel
from linesim.record.turn import Party, Turn, UnmatchedHearing
from linesim.scenarios.expect import STORED
from linesim.scenarios.golden import Golden

FORMAT = 1

Verdict = Literal["held", "broken", "not_judged", "skipped"]
CheckCause = Literal["clock", "recogniser", "voice", "persona", "redacted", "unsure", "nothing_to_measure"]
"""A check is not judged because linesim's own clock was late, its own recogniser may have erred, its own caller
was not understood on a clean line, its persona was at fault, a secret is redacted from the stored call, or an unsure
time may be on either side of its budget. It is skipped because the call has nothing for its budget to measure."""


class CaseKey(NamedTuple):
    """A call's place in a run's matrix."""

    scenario: str
    """The name of the golden or the persona."""
    agent: str
    line: str
    voice: str = ""
    """The caller's voice. It is empty unless the run names several."""
    pace: float = 1
    """The caller's pace, as a multiple of the usual one."""

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> "CaseKey":
        """Return the key in the facts of a `planned` or `judged` event."""
        name, agent, line, voice = (
            str(facts.get(each) or "") for each in ("name", "agent", "line", "caller_voice")
        )
        return cls(
            name, agent, line, voice, pace if isinstance(pace := facts.get("pace"), int | float) else 1
        )

    def label(self, axis: str) -> str:
        """Return the words that tell this key from others along the axis, which is the name of a field."""
        if axis == "pace":
            return f"pace {self.pace:g}"
        return self.voice or "the usual voice" if axis == "voice" else str(getattr(self, axis))


class TokenUsage(StoredModel):
    """The tokens that a language model used. Both counts are 0 for a verdict that came from the cache."""

    input: int | None = None
    output: int | None = None


class Check(StoredModel):
    """One judge's verdict on one expectation, for a step or for the whole call."""

    judge: str
    verdict: Verdict
    reason: str
    step: int | None = None
    written_as: str | None = None
    """Where the golden has the step, if `when` rules have given it another number in this call."""
    at_ms: int | None = None
    """The moment from which to play the recording, to hear why a rule did not hold."""
    cause: CheckCause | None = None
    usual_cause: str | None = None
    """A voice judge's broken check has that of its first finding."""
    decides: bool = True
    """It is False for a check that only explains, and never changes the call's verdict."""
    project_wide: bool = False
    """Whether the expectation is from the `[expect]` of linesim.toml."""
    model: str | None = None
    tokens: TokenUsage | None = None


_Checks = list[Annotated[Check, BeforeValidator(migrate_check)]]


class EarlierVerdict(StoredModel):
    """A verdict that stood until the record was judged again."""

    until: datetime
    verdict: Verdict
    checks: _Checks = []


class Stall(StoredModel):
    """Our own clock was late by `late_ms`, from `at_ms` on."""

    at_ms: int
    late_ms: int


class ReceivedMedia(StoredModel):
    """The media that came from the agent, which the simulated line never degrades."""

    packets: int
    packets_lost: int
    unplayed_ms: int
    """Audio that was cleared, or still queued at the hang-up. It is not in the recording."""
    clipped_ms: int = 0
    """How much sound was still queued when the agent hung up."""
    digits: str = ""
    lost: list[Span] = []
    """The stretches of the recording that are silent because the agent's packets never came."""


class Timing(StoredModel):
    """How long the caller waited for the greeting and for replies."""

    greeting_ms: int | None = None
    """The time from the answer, or from our hello, to the agent's first sound."""
    latency_p50_ms: int | None = None
    latency_p95_ms: int | None = None
    latency_mean_ms: int | None = None
    latency_worst_ms: int | None = None

    @classmethod
    def of(cls, latencies_ms: Sequence[int], greeting_ms: int | None = None) -> "Timing":
        if not latencies_ms:
            return cls(greeting_ms=greeting_ms)
        ranked = sorted(latencies_ms)
        return cls(
            greeting_ms=greeting_ms,
            latency_p50_ms=round(median(ranked)),
            latency_p95_ms=ranked[math.ceil(0.95 * len(ranked)) - 1],
            latency_mean_ms=round(fmean(ranked)),
            latency_worst_ms=ranked[-1],
        )


StopCause = Literal[
    "not_placed",
    "setup",
    "unreachable",
    "no_media",
    "silent",
    "endless",
    "on_hold",
    "hung_up",
    "disconnected",
    "interrupted",
    "fault",
]


class FailedDial(Protocol):
    """The part of a transport's `CallFailed` that a record keeps."""

    @property
    def reason(self) -> str: ...
    @property
    def stage(self) -> str: ...
    @property
    def cause(self) -> str: ...


class Stop(StoredModel):
    """Why a script did not run to its end. The cause `fault` means an error of linesim's own."""

    cause: StopCause
    reason: str
    step: int | None = None
    stage: str | None = None
    """The first stage of the call that did not succeed."""
    dial_cause: str | None = None
    """For the cause `unreachable`, this is "local" if the dial failed on linesim's own machine."""

    @classmethod
    def from_failed_dial(cls, failure: FailedDial, step: int | None = None) -> "Stop":
        """`step` is given in a text run, where the agent is reached anew for each step and there are no stages."""
        stage = failure.stage if step is None else None
        return cls(
            cause="unreachable", reason=failure.reason, step=step, stage=stage, dial_cause=failure.cause
        )

    @property
    def is_refusal(self) -> bool:
        """Whether the agent's side refused the call or left it unanswered."""
        return self.cause == "unreachable" and self.dial_cause != "local"

    @property
    def blames_agent(self) -> bool:
        return self.cause in ("silent", "endless", "on_hold", "hung_up", "disconnected")


class CallSummary(StoredModel):
    """The part of a call's record that run.json repeats."""

    id: str
    name: str
    verdict: Verdict = "not_judged"
    agent: str
    mode: Literal["spoken", "written"] = "spoken"
    variant: str | None = None
    """The variant that the caller said in place of a step's own words."""
    transport: str | None = None
    imported: ImportSource | None = None
    """It is set for a real call, which linesim did not place."""
    voice: str | None = None
    caller_voice: str | None = None
    """The caller's voice as the run's matrix has it. It is None unless the run names several."""
    pace: float | None = None
    """It is None unless the run names a pace or several voices. Every step is then said exactly as was asked."""
    seed: int
    iteration: int
    attempt: int | None = None
    """It counts from 1 in a run that allows retries, and is None in any other."""
    retry_of: str | None = None
    """The id of the first attempt, if this is a later one."""
    flaky: bool = False
    """Whether it held after an earlier attempt had failed."""
    quarantine: str | None = None
    """The reason for which its golden is quarantined."""
    golden_digest: str | None = None
    """It is set for a quarantined golden, and changes when the golden does."""
    pass_rate: float | None = None
    """It is set if its golden has a pass rate of its own, and is the one that applies."""
    started: datetime
    answered_ms: int | None = None
    early_media_ms: int | None = None
    """From here until the answer, the agent's side holds ringback or an announcement."""
    duration_ms: int | None = None
    ended_by: Party | None = None
    transferred_to: str | None = None
    shows_transfers: bool = False
    """Whether the transport would have shown any transfer. SIP always does, whatever this says."""
    stopped: Annotated[Stop, BeforeValidator(migrate_stop)] | None = None
    listened: bool = True
    """It is False if sampling left this call untranscribed. Such a call can break, but never hold."""
    warnings: list[str] = []
    recording: str | None = None
    """The path is relative to the run's folder."""
    line: LineRecord = LineRecord()
    received: ReceivedMedia | None = None
    persona_tokens: TokenUsage | None = None
    timing: Timing = Timing()
    turns: list[Turn] = []
    branches: list[Branch] = []
    """Each firing of a `when` rule, in order. The stored golden's `input` has the steps that they added."""
    unfired_rules: list[str] = []
    """The names of the `when` rules that did not fire."""
    unmatched_hearings: list[UnmatchedHearing] = []
    checks: _Checks = []

    @property
    def case_key(self) -> CaseKey:
        return CaseKey(self.name, self.agent, self.line.label, self.caller_voice or "", self.pace or 1)

    @property
    def was_placed(self) -> bool:
        """It is False for a golden that was left out, or that this kind of run cannot place."""
        if self.stopped is not None:
            return self.stopped.cause != "not_placed"
        return bool(self.turns) or self.verdict != "skipped"

    @property
    def skipped_checks(self) -> list[Check]:
        """The checks that were asked for and left out. A budget with nothing to measure is not one of them."""
        return [
            check
            for check in self.checks
            if check.verdict == "skipped" and check.decides and check.cause != "nothing_to_measure"
        ]

    @property
    def is_transcribed_by_linesim(self) -> bool:
        """It is False if the agent's words were written, or are those of an imported transcript."""
        return self.mode == "spoken" and (self.imported is None or self.imported.audio == "stereo")

    @property
    def has_moments(self) -> bool:
        """Whether a turn's start is a moment of the call that can be shown."""
        return self.mode == "spoken" and (self.imported is None or self.imported.has_moments)

    def turn(self, speaker: Party, step: int) -> Turn | None:
        return next((turn for turn in self.turns if turn.speaker == speaker and turn.step == step), None)

    def turns_of(self, speaker: Party) -> list[Turn]:
        return [turn for turn in self.turns if turn.speaker == speaker]

    def reply_to(self, said: Turn) -> Turn | None:
        return self._partner("agent", said) if said.takes_floor else None

    def prompt_of(self, reply: Turn) -> Turn | None:
        """Return the caller's turn that the agent replied to, or None for the greeting."""
        said = self._partner("caller", reply)
        return said if said is not None and said.takes_floor else None

    def _partner(self, speaker: Party, other: Turn) -> Turn | None:
        place = (other.step, other.attempt)
        return next((turn for turn in self.turns_of(speaker) if (turn.step, turn.attempt) == place), None)

    def measure_timing(self) -> Timing:
        greeting, hello = self.turn("agent", 0), self.turn("caller", 0)
        since_ms = hello.end_ms if hello is not None and hello.kind == "pickup" else self.answered_ms
        return Timing.of(
            self.latencies_ms, greeting.start_ms - since_ms if greeting and since_ms is not None else None
        )

    @property
    def latencies_ms(self) -> list[int]:
        return [turn.latency_ms for turn in self.turns if turn.latency_ms is not None]


class CallRecord(CallSummary):
    """All that is known of a call, as call.json stores it."""

    format: int = FORMAT
    golden: Golden
    """The project's budgets, `[expect]` and language are filled in, so that the record can be judged by itself."""
    persona: dict[str, Any] | None = None
    """It is set for an improvised call, whose golden is what the persona said."""
    test_data: DataRecord | None = None
    """It is set if the golden or the persona has tags, a data file or hooks."""
    out_of_turns: bool = False
    """Whether the persona hung up because it had taken all the turns that it may."""
    source: str | None = None
    """The golden's file."""
    recogniser: str | None = None
    voice_revision: str | None = None
    recogniser_revision: str | None = None
    """Each is REPOSITORY@COMMIT, for a model from the hub."""
    other_recognisers: dict[str, str | None] = {}
    """The name and the revision of each further recogniser that gave a transcript or a score."""
    speech: list[Span] = []
    """The agent's speech as it was detected, before it was grouped into turns."""
    sounds: list[Span] = []
    """The agent's sounds that are not speech and stand over its ambience, such as hold music or typing."""
    audio_findings: list[Finding] | None = None
    """The faults in the agent's audio, whatever their budgets. It is None if the audio was not inspected."""
    stalls: list[Stall] = []
    machine_full: list[Span] = []
    """The stretches in which linesim's machine had no free core. Only a load test looks for them."""
    agent_is_local: bool = False
    """Whether the agent was called on a loopback address, and so shared its machine with linesim."""
    longest_pause_ms: int | None = None
    """The longest that the caller took to choose its next action, beyond the intended waits."""
    log: AgentLog | None = None
    black_box: bool = False
    """Whether the user asked to skip the checks that no log of the agent's can settle."""
    earlier: list[EarlierVerdict] = []

    @field_validator("golden", mode="before")
    @classmethod
    def _without_plugins(cls, golden: Any) -> Golden:
        return Golden.model_validate(golden, context=STORED)

    @field_serializer("golden")
    def _as_written(self, golden: Golden) -> dict[str, Any]:
        return golden.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    @property
    def written_golden(self) -> Golden:
        """The golden without the steps that its rules added in this call."""
        return without_branches(self.golden, self.branches)

    def set_path(self, written: Golden, branches: Sequence[Branch]) -> None:
        """Keep the branches that the call took, and the golden with their steps."""
        fired = {branch.rule for branch in branches}
        self.golden, self.branches = with_branches(written, branches), list(branches)
        self.unfired_rules = [rule.label for index, rule in enumerate(written.when) if index not in fired]

    def copy_with_turns(self) -> "CallRecord":
        """Return a shallow copy whose turns can be changed without changing this record's."""
        return self.model_copy(update={"turns": [turn.model_copy() for turn in self.turns]})

    def summary(self) -> CallSummary:
        return CallSummary(**{name: getattr(self, name) for name in CallSummary.model_fields})
