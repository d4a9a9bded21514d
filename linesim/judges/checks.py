"""What every judge needs: the parts of a call that have expectations, and a way to word a check.

Runs judging outside the event loop, which is timing other calls meanwhile.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from linesim.record.call import CallRecord, Check, Turn, Verdict
from linesim.record.log import LogEvent
from linesim.scenarios.expect import ReplyExpect
from linesim.speech.words import Word, words

Judgement = tuple[Verdict, str]
NO_LOG = "there is no agent's log (see --agent-log)"
NEEDS_AUDIO = "it needs a spoken call (--voice)"
BLACK_BOX = "it needs the agent's log, and this is a --black-box run"
_QUOTED = 240

T = TypeVar("T")

# There is one thread, because each further one would make the loop wait longer for the interpreter's lock.
_THREAD = ThreadPoolExecutor(1, thread_name_prefix="linesim-judge")


def without_log_evidence(record: CallRecord, reason: str) -> Judgement:
    """Returns the finding for a check that was asked for, and that the agent's log cannot settle."""
    if record.black_box:
        return "skipped", BLACK_BOX
    return "not_judged", f"{reason.removesuffix('.')}. --black-box skips such checks"


def with_voice_advice(reason: str) -> str:
    """Adds the ways out to the reason why a written run cannot check something."""
    return f"{reason}. Add --voice, or give the golden `spoken_only: true` to leave it out of written runs"


LEFT_OUT: Judgement = ("not_judged", with_voice_advice("a written run leaves this step out"))


@dataclass(frozen=True)
class Scope:
    """The whole call, or the reply to one step."""

    record: CallRecord
    expect: ReplyExpect
    step: int | None = None

    @property
    def is_left_out(self) -> bool:
        """Whether this is a step that only a spoken call has, in a written run."""
        record = self.record
        return bool(
            self.step and record.mode == "written" and record.golden.input[self.step - 1].is_audio_only
        )

    def check(self, judge: str, finding: Judgement) -> Check:
        if self.is_left_out:
            finding = LEFT_OUT
        elif self.step is not None and self.record.turn("caller", self.step) is None:
            finding = ("not_judged", "the call never reached this step")
        return Check(judge=judge, verdict=finding[0], reason=finding[1], step=self.step)

    def words(self, text: str) -> list[Word]:
        return words(text, self.record.golden.main_language)

    def replies(self, *, greeting: bool = False) -> list[Turn]:
        turns = self.record.turns_of("agent")
        if self.step is None:
            message = self.record.golden.pickup == "voicemail"  # which is all that the agent gets to say
            return [turn for turn in turns if turn.step or greeting or message]
        return [turn for turn in turns if turn.step == self.step]

    def events(self, kind: str) -> list[LogEvent] | None:
        """None without a log, or when the log does not show where this step began."""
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
            events = events[first : min((start for step, start in starts if step > self.step), default=None)]
        return [event for event in events if event.type == kind]


def scopes(record: CallRecord) -> Iterator[Scope]:
    for number, step in enumerate(record.golden.input, 1):
        yield Scope(record, step.expect, number)
    yield Scope(record, record.golden.expect)


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= _QUOTED else f'"{text[:_QUOTED]}..."'


def quoted_alternatives(spellings: list[str]) -> str:
    return " or ".join(map(quoted, spellings))


async def in_judge_thread(work: Callable[..., T], *arguments: Any) -> T:
    """Returns what `work` returns. The work goes on if the wait is cancelled, so it must change nothing shared."""
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *arguments)
