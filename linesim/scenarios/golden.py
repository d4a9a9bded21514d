"""A golden: what the caller says, step by step, and what must come of it."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from linesim.scenarios.assertion import Assertion
from linesim.scenarios.expect import Expect
from linesim.scenarios.history import Message, inline
from linesim.scenarios.step import MAX_REPEATS, Step, When
from linesim.userfiles.document import Form
from linesim.userfiles.values import Listed, Lowered, Milliseconds, Text

MAX_STEPS = 200


class Replay(Form):
    """The call whose noise and losses a golden takes over: they derive from its name and iteration."""

    name: Text
    iteration: int = Field(default=1, ge=1)


class Golden(Form):
    other_keys = (("id", "name"),)

    name: Annotated[Text, Field(max_length=200)]
    description: Text | None = None
    tags: Annotated[list[Text], Listed] = Field(default=[])
    language: Annotated[list[Text], Listed] = Field(default=[])
    pickup: Annotated[Literal["hello", "voicemail", "busy", "no-answer"], Lowered] = "hello"
    greeting: bool = True
    numbers: bool = True
    reply_gap_ms: Annotated[Milliseconds, Field(ge=300)] | None = None
    reply_timeout_ms: Annotated[Milliseconds, Field(ge=500)] | None = None
    history: Annotated[list[Message], BeforeValidator(inline), Field(max_length=1000)] | None = None
    audio: Text | None = None
    """A recording of all the steps, as a fixture has."""
    replies: bool = True
    """False where the agent need not say anything, as a pipeline that gives only an outcome."""
    facts: dict[str, Text] = Field(default={})
    """What the caller tells, by label. The agent must not ask for one again."""
    input: Annotated[list[Step], Listed, Field(max_length=MAX_STEPS)] = Field(default=[])
    repeat: int = Field(default=0, ge=0, le=MAX_REPEATS)
    when: Annotated[list[When], Listed, Field(max_length=MAX_STEPS)] = Field(default=[])
    expect: Expect = Expect()
    assertions: Annotated[list[Assertion], Listed, Field(min_length=1)] = Field(default=[], alias="assert")
    threshold: float | None = Field(default=None, gt=0, le=1)
    """The weighted share of the assertions that must hold, in place of all of them."""
    vars: dict[str, JsonValue] = Field(default={})
    """For Python assertions and providers."""
    send_as_chat: bool = False
    """A promptfoo provider gets even a single message as a JSON list, because its prompt was written as one."""
    line: Text | dict[str, JsonValue] | None = None
    """For runs that name none: a line's name, or its settings."""
    seed: int | None = None
    replays: Replay | None = None
    spoken_only: bool = False
    """A written run leaves the golden out, and counts it as skipped."""
    draft: bool = False
    """Not yet confirmed, and so skipped."""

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

    def owes_reply(self, step: Step) -> bool:
        return step.is_owed_a_reply and self.replies and not self.expect.silent

    def as_recorded(self) -> "Golden":
        """A fixture with its recording in the place of its lines."""
        if self.audio is None:
            return self
        transcript = " ".join(filter(None, (step.text for step in self.input))) or None
        return self.model_copy(
            update={"audio": None, "input": [Step(play=self.audio, transcript=transcript)]}
        )

    def variants(self) -> Iterator[tuple[str | None, "Golden"]]:
        """Itself, and then each variant of a line in that line's place."""
        yield None, self
        for index, step in enumerate(self.input):
            for line in step.variants:
                changed = Step(say=line, repeat=step.repeat, reply=step.reply, expect=step.expect)
                yield (
                    line,
                    self.model_copy(
                        update={"input": [*self.input[:index], changed, *self.input[index + 1 :]]}
                    ),
                )

    def repeats_of(self, step: Step) -> int:
        if step.is_incidental or step.silence:
            return 0
        return self.repeat if step.repeat is None else step.repeat

    @property
    def main_language(self) -> str:
        return self.language[0] if self.language else "en"
