"""The model of a golden: what the caller says, step by step, and what is expected to come of it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from linesim.language.markup import plain_text
from linesim.scenarios.call_data import CallerId, Parameters
from linesim.scenarios.expect import STORED, Assertion, Expect
from linesim.scenarios.gate import Iterations, PassRate, QuarantineReason
from linesim.scenarios.hooks import DataFile, Hook, Scenario, Setup, Verifications
from linesim.scenarios.pickup import Screener, Voicemail
from linesim.scenarios.skipping import Skipped
from linesim.scenarios.step import MAX_REPEATS, MAX_STEPS, Step, require_hangup_last
from linesim.scenarios.when import WhenRule, require_bounded_path
from linesim.userfiles.validation import (
    FileModel,
    KeyPath,
    Lowercase,
    Milliseconds,
    OneOrMany,
    Text,
    key_error,
    normalise_key,
    parse_text,
)

_ROLES = {
    **dict.fromkeys(["user", "caller", "customer", "human"], "user"),
    **dict.fromkeys(["assistant", "agent", "bot"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
}


def role_of(name: Any) -> Any:
    return _ROLES.get(str(name).strip().lower(), name)


class HistoryMessage(FileModel):
    """A message that was said before the first step of a text run."""

    other_keys = (("speaker", "role"), ("text", "content"), ("message", "content"))
    short_forms = ("object",)

    role: Annotated[Literal["user", "assistant", "system"], BeforeValidator(role_of)]
    content: Annotated[
        str, BeforeValidator(lambda value: value if isinstance(value, str) else parse_text(value))
    ]

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Accept the short form `caller: Hello`."""
        if isinstance(data, dict) and len(data) == 1 and normalise_key(role := next(iter(data))) in _ROLES:
            return {"role": role, "content": data[role]}
        return data


def require_message_list(history: Any) -> Any:
    """Refuse all but a list. The loader has already replaced a file:// history with its content."""
    if not isinstance(history, list):
        raise ValueError("this should be a list of messages, or file:// and a file that holds one.")
    return history


class ReplayedCall(FileModel):
    """The call whose noise and losses a golden reuses. They derive from its name and iteration."""

    name: Text
    iteration: int = Field(default=1, ge=1)


class UnsupportedCheck(FileModel):
    """A check in another tool's format that linesim cannot make. It is always `not_judged`."""

    name: Text
    reason: Text
    step: int | None = Field(default=None, ge=1)


class Golden(Scenario):
    """A test scenario: the caller's script, and what is expected of the agent."""

    other_keys = (("id", "name"),)

    name: Annotated[Text, Field(max_length=200)]
    description: Text | None = None
    tags: Annotated[list[Text], OneOrMany] = Field(default=[])
    language: Annotated[list[Text], OneOrMany] = Field(default=[])
    pickup: Annotated[Literal["hello", "voicemail", "screener", "busy", "no-answer"], Lowercase] = "hello"
    voicemail: Voicemail | None = None
    screener: Screener | None = None
    caller_id: CallerId | None = None
    """The number that the call comes from, in place of the agent's own `caller_id`."""
    parameters: Parameters = Field(default={})
    """They travel with the call, as the transport's headers, custom parameters or variables."""
    greeting: bool = True
    numbers: bool = True
    reply_gap_ms: Annotated[Milliseconds, Field(ge=300)] | None = None
    reply_timeout_ms: Annotated[Milliseconds, Field(ge=500)] | None = None
    hold_timeout_ms: Annotated[Milliseconds, Field(ge=500)] | None = None
    history: (
        Annotated[list[HistoryMessage], BeforeValidator(require_message_list), Field(max_length=1000)] | None
    ) = None
    audio: Text | None = None
    """A recording of all the steps, as a fixture has."""
    replies: bool = True
    """It is False if the agent need not say anything, such as a pipeline that gives only an outcome."""
    facts: dict[str, Annotated[Text, AfterValidator(plain_text)]] = Field(default={})
    """What the caller tells, by label. The agent must not ask for one again."""
    input: Annotated[list[Step], OneOrMany, Field(max_length=MAX_STEPS)] = Field(default=[])
    repeat: int = Field(default=0, ge=0, le=MAX_REPEATS)
    when: Annotated[list[WhenRule], OneOrMany, Field(max_length=MAX_STEPS)] = Field(default=[])
    expect: Expect = Expect()
    own_expect: SkipJsonSchema[dict[str, JsonValue] | None] = None
    """linesim sets it to what `expect` was before the `[expect]` of linesim.toml was added."""
    skip_defaults: Skipped = False
    """What to leave out of the folders' defaults, and of the `[expect]` of linesim.toml."""
    assertions: Annotated[list[Assertion], OneOrMany, Field(min_length=1)] = Field(default=[], alias="assert")
    threshold: float | None = Field(default=None, gt=0, le=1)
    """The weighted share of the assertions that must hold, in place of all of them."""
    vars: dict[str, JsonValue] = Field(default={})
    """They fill in tags such as {{ name }}, and are passed to hooks, Python assertions and providers."""
    data: DataFile | None = None
    setup: Setup | None = None
    teardown: Hook | None = None
    verify: Verifications = Field(default=[])
    send_as_chat: bool = False
    """A promptfoo provider gets even a single message as a JSON list, because its prompt was written as one."""
    line: Text | dict[str, JsonValue] | None = None
    """The name or the settings of the line to use in a run that names none."""
    seed: int | None = None
    replays: ReplayedCall | None = None
    spoken_only: bool = False
    """A text run leaves the golden out, and counts it as skipped."""
    draft: bool = False
    """A draft is not yet confirmed, and so is skipped."""
    quarantine: QuarantineReason | None = None
    """Why its calls are placed and reported, but do not decide the run."""
    iterations: Iterations | None = None
    pass_rate: PassRate | None = None
    unsupported_checks: list[UnsupportedCheck] = Field(default=[])
    unsupported_setup: list[Text] = Field(default=[])
    """These keys of another tool's format set up the call in a way that linesim cannot, so its words are not judged."""

    @field_validator("input", "when")
    @classmethod
    def _validate_path(cls, value: Any, info: ValidationInfo) -> Any:
        if info.context == STORED:  # A stored call has the steps of the rules that fired among its own.
            return value
        if info.field_name == "input":
            require_hangup_last(value)
        else:
            require_bounded_path(info.data.get("input", []), value)
        return value

    @model_validator(mode="after")
    def _validate_steps(self) -> Self:
        for machine in ("voicemail", "screener"):
            if getattr(self, machine) is not None and self.pickup != machine:
                raise key_error(
                    machine, f'"{machine}" goes with "pickup: {machine}". Add that, or take this out.'
                )
        if self.pickup == "hello" and not (self.input or any(rule.is_branch for rule in self.when)):
            raise ValueError('"input" is missing: it lists what the caller says.')
        if self.pickup not in ("hello", "screener") and self.input:
            raise ValueError(
                f'with "pickup: {self.pickup}" nobody is there to say the steps. Take "input" out.'
            )
        if any(step.before_greeting for step in self.input[1:]):
            raise ValueError('only the first step can be said "before_greeting".')
        return self

    @property
    def all_steps(self) -> list[Step]:
        """The steps under `input`, and then those of each rule."""
        return [*self.input, *(step for rule in self.when for step in rule.all_steps)]

    @property
    def step_places(self) -> list[KeyPath]:
        """The place in the golden of each of `all_steps`."""
        places: list[KeyPath] = [("input", index) for index in range(len(self.input))]
        for number, rule in enumerate(self.when):
            places += [("when", number, "steps", index) for index in range(len(rule.all_steps))]
        return places

    def budget(self, name: str, step: int = 0) -> float | None:
        """Return the step's own budget if it has one, and otherwise the call's."""
        own = getattr(self.input[step - 1].expect, name, None) if step else None
        budget: float | None = getattr(self.expect, name) if own is None else own
        return budget

    def owes_reply(self, step: Step) -> bool:
        return step.is_owed_a_reply and self.replies and not self.expect.silent

    def as_recorded(self) -> "Golden":
        """Return a fixture with its recording in the place of its lines."""
        if self.audio is None:
            return self
        transcript = " ".join(filter(None, (step.text for step in self.input))) or None
        step = Step(play=self.audio, transcript=transcript)
        return self.model_copy(update={"audio": None, "input": [step]})

    def variants(self) -> Iterator[tuple[str | None, "Golden"]]:
        """Yield the golden itself, and then a copy for each variant of a line, with that variant."""
        yield None, self
        for index, step in enumerate(self.input):
            for line in step.variants:
                changed = Step(say=line, repeat=step.repeat, reply=step.reply, expect=step.expect)
                steps = [*self.input[:index], changed, *self.input[index + 1 :]]
                yield line, self.model_copy(update={"input": steps})

    def repeats_of(self, step: Step) -> int:
        if step.is_incidental or step.silence:
            return 0
        return self.repeat if step.repeat is None else step.repeat

    @property
    def main_language(self) -> str:
        return self.language[0] if self.language else "en"
