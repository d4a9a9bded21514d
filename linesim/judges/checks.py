"""What every judge needs: the parts of a call that have expectations, and a way to word a check."""

from collections.abc import Iterator
from dataclasses import dataclass

from linesim.record.call import CallRecord, Check, Turn, Verdict
from linesim.record.log import LogEvent
from linesim.scenarios.expect import ReplyExpect
from linesim.speech.words import Word, words

Finding = tuple[Verdict, str]
NO_LOG = "there is no agent's log (see --agent-log)"
NEEDS_AUDIO = "it needs a spoken call (--voice)"
_QUOTED = 240


@dataclass(frozen=True)
class Scope:
    """The whole call, or the reply to one step."""

    record: CallRecord
    expect: ReplyExpect
    step: int | None = None

    def check(self, judge: str, finding: Finding) -> Check:
        if (
            self.step
            and self.record.mode == "written"
            and self.record.golden.input[self.step - 1].is_audio_only
        ):
            finding = ("skipped", NEEDS_AUDIO)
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
            first = min((start for step, start in starts if step == self.step), default=None)
            if first is None and self.step:
                return None
            events = events[
                first if self.step else 0 : min(
                    (start for step, start in starts if step > self.step), default=None
                )
            ]
        return [event for event in events if event.type == kind]


def scopes(record: CallRecord) -> Iterator[Scope]:
    for number, step in enumerate(record.golden.input, 1):
        yield Scope(record, step.expect, number)
    yield Scope(record, record.golden.expect)


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= _QUOTED else f'"{text[:_QUOTED]}..."'


def either(spellings: list[str]) -> str:
    return " or ".join(map(quoted, spellings))
