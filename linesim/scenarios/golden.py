"""A golden: what the caller says, step by step, and what must come of it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from linesim.scenarios.expect import Expect, ReplyExpect, Terms, Words
from linesim.userfiles.document import Form, plain_key
from linesim.userfiles.values import Listed, Lowered, Milliseconds, Text

MAX_STEPS = 200


class Step(Form):
    say: Words | None = None
    play: Text | None = None
    transcript: Words | None = None
    key: Terms = Field(default=[])
    numbers: bool | None = None
    expect: ReplyExpect = ReplyExpect()

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, dict) and len(data) == 1 and " " in (key := next(iter(data)).strip()):
            raise ValueError(f'the colon makes "{key}" a key. Put the whole line in quotes.')
        return data if isinstance(data, dict | Step) else {"say": data}

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if (self.say is None) == (self.play is None):
            raise ValueError('a step has one of "say" and "play".')
        if self.transcript is not None and self.play is None:
            raise ValueError('"transcript" goes with "play": it is what the recording says.')
        if self.key and self.text is None:
            raise ValueError('"key" needs the recording\'s "transcript".')
        return self

    @property
    def text(self) -> str | None:
        """What the caller says, where that is known."""
        return self.say or self.transcript


class Golden(Form):
    name: Annotated[Text, Field(max_length=200)]
    description: Text | None = None
    tags: Annotated[list[Text], Listed] = Field(default=[])
    language: Annotated[list[Text], Listed] = Field(default=[])
    pickup: Annotated[Literal["hello", "voicemail", "busy", "no-answer"], Lowered] = "hello"
    greeting: bool = True
    numbers: bool = True
    reply_gap_ms: Annotated[Milliseconds, Field(ge=300)] | None = None
    reply_timeout_ms: Annotated[Milliseconds, Field(ge=500)] | None = None
    input: Annotated[list[Step], Listed, Field(max_length=MAX_STEPS)] = Field(default=[])
    expect: Expect = Expect()

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, dict) and "name" not in map(plain_key, data):
            return {"name" if plain_key(key) == "id" else key: value for key, value in data.items()}
        return data

    @model_validator(mode="after")
    def _has_steps_if_anybody_talks(self) -> Self:
        if self.pickup == "hello" and not self.input:
            raise ValueError('"input" is missing: it lists what the caller says.')
        if self.pickup != "hello" and self.input:
            raise ValueError(
                f'with "pickup: {self.pickup}" nobody is there to say the steps. Take "input" out.'
            )
        return self

    @property
    def declines(self) -> bool:
        return self.pickup in ("busy", "no-answer")

    @property
    def main_language(self) -> str:
        return self.language[0] if self.language else "en"
