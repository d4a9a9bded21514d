"""A golden: what the caller says, step by step, and what must come of it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from linesim.scenarios.expect import Expect
from linesim.scenarios.step import MAX_REPEATS, Step, When
from linesim.userfiles.document import Form, plain_key
from linesim.userfiles.values import Listed, Lowered, Milliseconds, Text

MAX_STEPS = 200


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
    repeat: int = Field(default=0, ge=0, le=MAX_REPEATS)
    when: Annotated[list[When], Listed, Field(max_length=MAX_STEPS)] = Field(default=[])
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
        if any(step.before_greeting for step in self.input[1:]):
            raise ValueError('only the first step can be said "before_greeting".')
        return self

    def budget(self, name: str, step: int = 0) -> float | None:
        """A step's own budget replaces the call's."""
        own = getattr(self.input[step - 1].expect, name, None) if step else None
        budget: float | None = getattr(self.expect, name) if own is None else own
        return budget

    def repeats_of(self, step: Step) -> int:
        if step.is_incidental or step.silence:
            return 0
        return self.repeat if step.repeat is None else step.repeat

    @property
    def main_language(self) -> str:
        return self.language[0] if self.language else "en"
