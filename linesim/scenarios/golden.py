"""The model of a golden: what the caller says, step by step, and what is expected to come of it."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from linesim.language.markup import plain_text, validate_marks
from linesim.scenarios.call_data import CallerId, Parameters
from linesim.scenarios.expect import STORED, Assertion, Expect, ReplyExpect, Terms, Words
from linesim.scenarios.hooks import DataFile, Hook, Scenario, Setup, Verifications
from linesim.userfiles.validation import (
    FileModel,
    Lowercase,
    Milliseconds,
    OneOrMany,
    Text,
    normalise_key,
    parse_milliseconds,
    parse_text,
)

Action = Literal["say", "play", "interrupt", "backchannel", "cough", "aside", "dtmf", "silence"]

MAX_STEPS = 200
MAX_AFTER_MS = 60_000
_MAX_REPEATS = 5
_PAUSE = re.compile(r"\s*(?<!\\)\[\s*pause\s*([^\]]*)\]\s*", re.IGNORECASE)
_DEFAULT_PAUSE_MS, _LONGEST_PAUSE_MS = 500, 10_000
_DEFAULT_AFTER_MS = 1000
_ACTIONS_BY_OPTION = {
    "transcript": ("play",),
    "after": ("interrupt", "backchannel", "cough", "aside", "play"),
    "variants": ("say", "play", "interrupt"),
    "key": ("say", "play", "interrupt"),
    "drop": ("say", "play", "interrupt"),
    "repeat": ("say", "play", "interrupt", "dtmf"),
    "before_greeting": ("say", "play", "dtmf"),
}

_ROLES = {
    **dict.fromkeys(["user", "caller", "customer", "human"], "user"),
    **dict.fromkeys(["assistant", "agent", "bot"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
}


def split_at_pauses(text: str) -> list[tuple[str, float]]:
    """Return each piece of text between `[pause]` marks, with the pause after it in milliseconds."""
    parts = _PAUSE.split(text)
    pauses = [parse_milliseconds(length) if length.strip() else _DEFAULT_PAUSE_MS for length in parts[1::2]]
    return list(zip(parts[::2], [*pauses, 0], strict=True))


def _validate_pauses(text: str) -> str:
    for words, pause_ms in split_at_pauses(text):
        if not any(map(str.isalnum, words)) or pause_ms > _LONGEST_PAUSE_MS:
            raise ValueError(
                "a [pause] stands between words, and lasts 10 s at most. For more, use a `silence` step."
            )
    return text


def _validate_dtmf(text: str, info: ValidationInfo) -> str:
    if info.context == STORED:  # A secret, such as a PIN, is redacted from a stored call.
        return text
    keys = re.sub(r"[\s-]", "", text.upper())
    if not re.fullmatch(r"[0-9*#A-D]{1,64}", keys):
        raise ValueError('the keys are 0-9, *, # and A-D, 64 at most. Put them in quotes: "1100#".')
    return keys


def _allow_tilde(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """YAML's sign for null is text in a step, although it has no letter in it."""
    return value if value == "~" else validate(value)


def _validate_marks(text: str, info: ValidationInfo) -> str:
    """A stored call must open whatever its text holds."""
    return text if info.context == STORED else validate_marks(text)


def _refuse_unquoted_mark(value: Any) -> Any:
    if isinstance(value, list) and len(value) == 1 and re.match(r"(?i)(spell|digits)\b", str(value[0])):
        raise ValueError(
            f'YAML reads a line that begins with "[" as a list. Put it in quotes: "[{value[0]}]".'
        )
    return value


MarkedWords = Annotated[Words, BeforeValidator(_refuse_unquoted_mark), AfterValidator(_validate_marks)]
Sentence = Annotated[MarkedWords, AfterValidator(_validate_pauses), WrapValidator(_allow_tilde)]


class Step(FileModel):
    """One thing that the caller does, and what is expected of the reply."""

    short_forms = ("string", "number", "boolean")

    say: Sentence | None = None
    play: Text | None = None
    interrupt: Sentence | None = None
    backchannel: MarkedWords | None = None
    cough: Annotated[bool, BeforeValidator(lambda value: value == "" or value)] = False
    aside: MarkedWords | None = None
    dtmf: Annotated[Text, AfterValidator(_validate_dtmf)] | None = None
    silence: Annotated[Milliseconds, Field(ge=100, le=600_000)] | None = None

    transcript: Words | None = None
    after: Annotated[Milliseconds, Field(le=MAX_AFTER_MS)] | None = None
    before_greeting: bool = False
    key: Terms = Field(default=[])
    variants: Annotated[list[Sentence], OneOrMany, Field(max_length=100)] = Field(default=[])
    numbers: bool | None = None
    drop: Annotated[list[Words], OneOrMany] = Field(default=[])
    repeat: int | None = Field(default=None, ge=0, le=_MAX_REPEATS)
    wait_for: Annotated[Milliseconds, Field(le=120_000)] | None = None
    reply: bool = True
    expect: ReplyExpect = ReplyExpect()

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, dict) and len(data) == 1 and " " in (key := next(iter(data)).strip()):
            raise ValueError(f'the colon makes "{key}" a key. Put the whole line in quotes.')
        if data is None:
            raise ValueError("a step is empty. Write what the caller says, or take it out.")
        if data == "cough":
            return {"cough": True}
        return data if isinstance(data, dict | Step) else {"say": data}

    @model_validator(mode="after")
    def _validate_action(self) -> Self:
        given = [action for action in get_args(Action) if getattr(self, action)]
        if len(given) != 1 and given != ["play", "backchannel"]:
            raise ValueError(f"a step has exactly one of {', '.join(get_args(Action))}.")
        for key, actions in _ACTIONS_BY_OPTION.items():
            if key in self.model_fields_set and given[-1] not in actions:
                raise ValueError(f'"{key}" goes with {" or ".join(actions)}, not with {given[-1]}.')
        if self.before_greeting and self.after is not None:
            raise ValueError('a step comes "before_greeting", or "after" the start of it. Keep one.')
        if (self.key or self.drop) and self.text is None:
            raise ValueError('"key" and "drop" need the recording\'s "transcript".')
        if self.is_incidental and self.after_ms is not None and self.expect != ReplyExpect():
            raise ValueError(
                f"a {self.action} over the agent gets no reply. Put the expectation on the step before."
            )
        return self

    @property
    def action(self) -> Action:
        """A recording with `backchannel` is a backchannel, and any other with `after` is an interruption."""
        if self.play and (self.backchannel or self.after is not None):
            return "backchannel" if self.backchannel else "interrupt"
        actions: tuple[Action, ...] = get_args(Action)
        return next(action for action in actions if getattr(self, action))

    @property
    def spoken(self) -> str | None:
        """The text that a voice must read, with its marks."""
        return None if self.play else self.say or self.interrupt or self.backchannel or self.aside

    @property
    def text(self) -> str | None:
        """What the caller says, where that is known, without marks."""
        written = self.spoken or self.backchannel
        return plain_text(_PAUSE.sub(" ", written)) if written else self.transcript or self.dtmf

    @property
    def after_ms(self) -> float | None:
        """How far into the agent's speech the step begins. It is None for a step that waits its turn."""
        if self.after is None and self.action in ("interrupt", "backchannel", "cough"):
            return _DEFAULT_AFTER_MS
        return self.after

    @property
    def is_incidental(self) -> bool:
        """Whether it is not addressed to the agent, which should carry on as if it had not happened."""
        return self.action in ("backchannel", "cough", "aside")

    @property
    def is_owed_a_reply(self) -> bool:
        """An interruption is owed no reply, since the agent may rightly fall silent and wait."""
        return self.reply and not self.expect.silent and self.action in ("say", "play", "dtmf")

    @property
    def is_audio_only(self) -> bool:
        """Whether a text run leaves the step out."""
        return self.is_incidental or self.silence is not None

    @property
    def has_pause(self) -> bool:
        return len(split_at_pauses(self.spoken or "")) > 1


class ConditionalAnswer(FileModel):
    """An answer to a question that is off the script."""

    asked: Terms
    say: Sentence
    times: int = Field(default=2, ge=1, le=_MAX_REPEATS)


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
    pickup: Annotated[Literal["hello", "voicemail", "busy", "no-answer"], Lowercase] = "hello"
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
    repeat: int = Field(default=0, ge=0, le=_MAX_REPEATS)
    when: Annotated[list[ConditionalAnswer], OneOrMany, Field(max_length=MAX_STEPS)] = Field(default=[])
    expect: Expect = Expect()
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
    unsupported_checks: list[UnsupportedCheck] = Field(default=[])
    unsupported_setup: list[Text] = Field(default=[])
    """These keys of another tool's format set up the call in a way that linesim cannot, so its words are not judged."""

    @model_validator(mode="after")
    def _validate_steps(self) -> Self:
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
