"""The model of a step: one thing that the caller does, and what is expected of the reply."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from linesim.language.markup import plain_text, validate_marks
from linesim.scenarios.expect import STORED, ReplyExpect
from linesim.scenarios.terms import Terms, Words
from linesim.userfiles.validation import (
    FileModel,
    Milliseconds,
    OneOrMany,
    Text,
    parse_milliseconds,
)

Action = Literal["say", "play", "interrupt", "backchannel", "cough", "aside", "dtmf", "silence", "hangup"]

MAX_STEPS = 200
MAX_AFTER_MS = 60_000
MAX_REPEATS = 5
_PAUSE = re.compile(r"\s*(?<!\\)\[\s*pause\s*([^\]]*)\]\s*", re.IGNORECASE)
_DEFAULT_PAUSE_MS, _LONGEST_PAUSE_MS = 500, 10_000
_DEFAULT_AFTER_MS = 1000
_COMMA_PAUSE = "[pause 2s]"  # A comma in a phone's dial string lasts this long.
_MAX_KEYS, _MAX_KEY_PAUSES_MS = 64, 60_000
_ACTIONS_BY_OPTION = {
    "transcript": ("play",),
    "variants": ("say", "play", "interrupt"),
    "key": ("say", "play", "interrupt"),
    "drop": ("say", "play", "interrupt"),
    "repeat": ("say", "play", "interrupt", "dtmf"),
    "before_greeting": ("say", "play", "dtmf"),
}


def split_at_pauses(text: str) -> list[tuple[str, float]]:
    """Return each piece of text between `[pause]` marks, with the pause after it in milliseconds."""
    parts = _PAUSE.split(text)
    pauses = [parse_milliseconds(length) if length.strip() else _DEFAULT_PAUSE_MS for length in parts[1::2]]
    return list(zip(parts[::2], [*pauses, 0], strict=True))


def split_keys(text: str) -> list[tuple[str, float]]:
    """Return each run of keys between commas and `[pause]` marks, with the pause after it in milliseconds."""
    marked = re.sub(r",(?![^\[\]]*\])", _COMMA_PAUSE, text)  # A time may have a decimal comma.
    return [(re.sub(r"[\s-]", "", keys.upper()), pause_ms) for keys, pause_ms in split_at_pauses(marked)]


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
    groups = split_keys(text)
    if not re.fullmatch(rf"[0-9*#A-D]{{1,{_MAX_KEYS}}}", "".join(keys for keys, _ in groups)):
        raise ValueError('the keys are 0-9, *, # and A-D, 64 at most. Put them in quotes: "1100#".')
    if not (groups[0][0] and groups[-1][0]) or sum(pause_ms for _, pause_ms in groups) > _MAX_KEY_PAUSES_MS:
        raise ValueError(
            'pauses stand between keys, as in "1,2", and last 60 s in all at most. For more, use a `silence` step.'
        )
    return "".join(f"{keys}[pause {pause_ms:g}ms]" if pause_ms else keys for keys, pause_ms in groups)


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

    short_forms: ClassVar[tuple[str, ...]] = ("string", "number", "boolean")

    say: Sentence | None = None
    play: Text | None = None
    interrupt: Sentence | None = None
    backchannel: MarkedWords | None = None
    cough: Annotated[bool, BeforeValidator(lambda value: value == "" or value)] = False
    aside: MarkedWords | None = None
    dtmf: Annotated[Text, AfterValidator(_validate_dtmf)] | None = None
    silence: Annotated[Milliseconds, Field(ge=100, le=600_000)] | None = None
    hangup: Annotated[bool, BeforeValidator(lambda value: value == "" or value)] = False

    transcript: Words | None = None
    after: Annotated[Milliseconds, Field(le=MAX_AFTER_MS)] | None = None
    before_greeting: bool = False
    key: Terms = Field(default=[])
    variants: Annotated[list[Sentence], OneOrMany, Field(max_length=100)] = Field(default=[])
    numbers: bool | None = None
    drop: Annotated[list[Words], OneOrMany] = Field(default=[])
    repeat: int | None = Field(default=None, ge=0, le=MAX_REPEATS)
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
        self.check_action("a step has")
        return self

    def check_action(self, subject: str) -> None:
        """Raise `ValueError` unless there is one action, and the other keys go with it."""
        given = [action for action in get_args(Action) if getattr(self, action)]
        if len(given) != 1 and given != ["play", "backchannel"]:
            raise ValueError(f"{subject} exactly one of {', '.join(get_args(Action))}.")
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
        if self.hangup and self.expect != ReplyExpect():
            raise ValueError(
                'a hangup gets no reply. Put what should come of it in the golden\'s own "expect".'
            )

    @property
    def action(self) -> Action:
        """A recording with `backchannel` is a backchannel, and other speech with `after` is an interruption."""
        if (self.play or self.say) and (self.backchannel or self.after is not None):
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
        return plain_text(_PAUSE.sub(" ", written)) if written else self.transcript or self.keys

    @property
    def keys(self) -> str | None:
        """The keys that the caller presses, without the pauses."""
        return self.dtmf and _PAUSE.sub("", self.dtmf)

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


def require_hangup_last(steps: Sequence[Step]) -> None:
    if any(step.hangup for step in steps[:-1]):
        raise ValueError('nothing can follow "hangup". Make it the last step of its list.')
