"""The models of the machines that may pick up an agent's call: an answering machine and a call screener."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from linesim.scenarios.expect import ReplyExpect
from linesim.scenarios.step import Sentence, Step
from linesim.scenarios.terms import Patterns, Terms, Words
from linesim.userfiles.validation import FileModel, Milliseconds, Text, parse_quantity

_Hertz = Annotated[float, BeforeValidator(lambda value: parse_quantity(value, "hz", "850 or 850Hz")[0])]


class Announcement(FileModel):
    """What a machine says: text, which may have pauses, or a recording."""

    short_forms = ("string",)

    say: Sentence | None = None
    play: Text | None = None
    transcript: Words | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        return data if isinstance(data, dict | Announcement) else {"say": data}

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.say is None) == (self.play is None) or (self.say and self.transcript):
            raise ValueError("write the words, or name a recording as {play: FILE}.")
        return self

    @property
    def text(self) -> str | None:
        """The words without their marks, where they are known."""
        return self.transcript if self.say is None else Step(say=self.say).text


class Beep(FileModel):
    """The tone after which an answering machine records. Its pitch lies within the telephone band."""

    short_forms = ("boolean",)

    pitch: Annotated[_Hertz, Field(ge=300, le=3400)] = 1000
    duration: Annotated[Milliseconds, Field(le=5000)] = 500
    """It is 0 for a machine that has no beep."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, dict | Beep):
            return data
        if (word := str(data).strip().lower()) in ("true", "yes", "on"):
            return {}
        if word in ("false", "no", "off"):
            return {"duration": 0}
        raise ValueError("write true, false, or a tone such as {pitch: 850, duration: 300ms}.")

    @model_validator(mode="after")
    def _validate_duration(self) -> Self:
        if 0 < self.duration < 50:
            raise ValueError("a beep lasts 50 ms at least. Give its duration a unit, as in 0.3s.")
        return self


class Voicemail(FileModel):
    """How the answering machine of `pickup: voicemail` behaves."""

    greeting: Announcement | None = None
    length: Annotated[Milliseconds, Field(ge=500, le=120_000)] | None = None
    """The time from the greeting's first word to the beep."""
    beep: Beep = Beep()
    full: bool = False
    """A full mailbox records nothing, and hangs up after its greeting."""
    limit: Annotated[Milliseconds, Field(ge=1000, le=120_000)] | None = None
    """The machine hangs up when it has recorded for this long."""

    @model_validator(mode="after")
    def _validate_full(self) -> Self:
        asks_for_beep = "beep" in self.model_fields_set and self.beep.duration
        if self.full and (self.limit is not None or asks_for_beep):
            raise ValueError('a full mailbox does not beep or record. Take "beep" and "limit" out.')
        return self

    @property
    def has_beep(self) -> bool:
        return self.beep.duration > 0 and not self.full


class AnswerExpect(FileModel):
    """What is expected of the agent's answer to a call screener."""

    says: Terms = Field(default=[])
    says_any: Terms = Field(default=[])
    not_: Terms = Field(default=[], alias="not")
    regex: Patterns = Field(default=[])
    not_regex: Patterns = Field(default=[])

    def as_reply(self) -> ReplyExpect:
        return ReplyExpect().model_copy(update=dict(self))


class Screener(FileModel):
    """What the call screener of `pickup: screener` asks, and what it should be told."""

    question: Announcement | None = None
    expect: AnswerExpect = AnswerExpect()
