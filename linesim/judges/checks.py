"""What all judges share: judgements, rules, the parts of a call that have expectations, and the judge thread."""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from linesim.language.words import Word, words
from linesim.record.branches import last_step_under
from linesim.record.call import CallRecord, Check, CheckCause, Verdict
from linesim.record.log import LogEvent
from linesim.record.turn import Turn
from linesim.scenarios.expect import ReplyExpect

NO_LOG = "there is no agent's log (see --agent-log)"
_MAX_QUOTED = 240

T = TypeVar("T")

# There is one thread, because each further one would make the loop wait longer for the interpreter's lock.
_THREAD = ThreadPoolExecutor(1, thread_name_prefix="linesim-judge")


class Judgement(NamedTuple):
    """A verdict with its reason, before it is tied to a judge and a step."""

    verdict: Verdict
    reason: str
    cause: CheckCause | None = None

    def as_check(self, judge: str, step: int | None = None) -> Check:
        return Check(judge=judge, verdict=self.verdict, reason=self.reason, cause=self.cause, step=step)


def held(reason: str) -> Judgement:
    return Judgement("held", reason)


def broken(reason: str) -> Judgement:
    return Judgement("broken", reason)


def not_judged(reason: str, cause: CheckCause | None = None) -> Judgement:
    return Judgement("not_judged", reason, cause)


def skipped(reason: str, cause: CheckCause | None = None) -> Judgement:
    return Judgement("skipped", reason, cause)


def without_log_evidence(record: CallRecord, reason: str) -> Judgement:
    """Return the judgement for a check that was asked for, and that the agent's log cannot settle."""
    if record.black_box:
        return skipped("it needs the agent's log, and this is a --black-box run")
    return not_judged(f"{reason.removesuffix('.')}. --black-box skips such checks")


def with_voice_advice(reason: str) -> str:
    """Add the fixes to the reason why a text run cannot check something."""
    return f"{reason}. Add --voice, or give the golden `spoken_only: true` to leave it out of text runs"


LEFT_OUT = not_judged(with_voice_advice("a text run leaves this step out"))
UNTRANSCRIBED = not_judged("the agent's speech was not transcribed")


@dataclass(frozen=True)
class Rule:
    """A built-in judge that is a plain function of the record.

    One that needs "audio" runs only in a spoken call. It reads the record's measurements, so it works when the
    recording is gone. One that needs the "transcript" cannot break a call that sampling left untranscribed.
    """

    name: str
    needs: frozenset[str]
    function: Callable[[CallRecord], Iterable[Check]]
    settings = None

    def __call__(self, record: CallRecord) -> Iterable[Check]:
        return self.function(record)


def rule(name: str, needs: Iterable[str] = ()) -> Callable[[Callable[[CallRecord], Iterable[Check]]], Rule]:
    return lambda function: Rule(name, frozenset(needs), function)


@dataclass(frozen=True)
class Scope:
    """The part of a call that an `expect` applies to: the whole call, or the reply to one step."""

    record: CallRecord
    expect: ReplyExpect
    step: int | None = None
    last_step: int | None = None
    """With it, the scope also has the replies to the later steps up to this one, which `when` rules added."""

    @property
    def is_left_out(self) -> bool:
        """Whether this is a step that only a spoken call has, in a text run."""
        record = self.record
        return bool(
            self.step and record.mode == "written" and record.golden.input[self.step - 1].is_audio_only
        )

    def check(self, judge: str, judgement: Judgement) -> Check:
        if self.is_left_out:
            judgement = LEFT_OUT
        elif self.step is not None and self.record.turn("caller", self.step) is None:
            judgement = not_judged("the call never reached this step")
        return judgement.as_check(judge, self.step)

    def words(self, text: str) -> list[Word]:
        return words(text, self.record.golden.main_language)

    def replies(self, *, greeting: bool = False) -> list[Turn]:
        turns = self.record.turns_of("agent")
        if self.step is None:
            golden = self.record.golden
            message = golden.pickup != "hello" and not golden.input  # Only a machine hears the agent.
            is_whole = greeting or message or self.record.imported is not None
            return [turn for turn in turns if turn.step or is_whole]
        screened = screener_answer(self.record)
        last_step = self.last_step or self.step
        return [turn for turn in turns if self.step <= turn.step <= last_step and turn not in screened]

    def events(self, kind: str) -> list[LogEvent] | None:
        """Return None if there is no log, or if the log does not show where this step began."""
        if self.record.log is None:
            return None
        events = self.record.log.events
        if self.step is not None:
            said = [turn for turn in self.record.turns_of("caller") if turn.takes_floor]
            starts = [(turn.step, turn.log_index) for turn in said if turn.log_index is not None]
            own = (start for step, start in starts if step == self.step)
            first = min(own, default=None) if self.step else 0  # The greeting, step 0, begins the log.
            if first is None:
                return None
            later = (start for step, start in starts if step > (self.last_step or self.step))
            events = events[first : min(later, default=None)]
        return [event for event in events if event.type == kind]


class ScreenerScope(Scope):
    """The agent's answer to a call screener."""

    def replies(self, *, greeting: bool = False) -> list[Turn]:
        return screener_answer(self.record)

    def events(self, kind: str) -> list[LogEvent] | None:
        """A log does not show where the answer ends and the greeting of the person begins."""
        return None if self.record.golden.input else super().events(kind)


def screener_answer(record: CallRecord) -> list[Turn]:
    """Return what the agent said before a call screener connected it, which the person never heard."""
    if record.golden.pickup != "screener":
        return []
    connected_ms = min((turn.start_ms for turn in record.turns_of("caller")[1:]), default=math.inf)
    return [turn for turn in record.turns_of("agent") if turn.start_ms < connected_ms]


def scopes(record: CallRecord) -> Iterator[Scope]:
    if record.golden.screener is not None:
        yield ScreenerScope(record, record.golden.screener.expect.as_reply(), 0)
    for number, step in enumerate(record.golden.input, 1):
        yield Scope(record, step.expect, number, last_step_under(record.branches, number))
    yield Scope(record, record.golden.expect)


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= _MAX_QUOTED else f'"{text[:_MAX_QUOTED]}..."'


def quoted_alternatives(spellings: list[str]) -> str:
    return " or ".join(map(quoted, spellings))


async def in_judge_thread(work: Callable[..., T], *arguments: Any) -> T:
    """Run `work` outside the event loop, which is timing other calls.

    The work goes on if the wait is cancelled, so it must change nothing shared.
    """
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *arguments)
