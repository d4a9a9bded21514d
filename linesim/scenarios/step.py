"""One thing that the caller does."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from linesim.scenarios.expect import ReplyExpect, Terms, Words
from linesim.userfiles.document import Form
from linesim.userfiles.values import Listed, Milliseconds, Text, milliseconds

Action = Literal["say", "play", "interrupt", "backchannel", "cough", "aside", "dtmf", "silence"]

MAX_REPEATS = 5
_PAUSE = re.compile(r"\s*\[\s*pause\s*([^\]]*)\]\s*", re.IGNORECASE)
_USUAL_PAUSE_MS, _LONGEST_PAUSE_MS = 500, 10_000
_USUAL_AFTER_MS = 1000
_ONLY_WITH = {
    "transcript": ("play",),
    "after": ("interrupt", "backchannel", "cough", "aside"),
    "variants": ("say", "play", "interrupt"),
    "key": ("say", "play", "interrupt"),
    "drop": ("say", "play", "interrupt"),
    "repeat": ("say", "play", "interrupt", "dtmf"),
    "before_greeting": ("say", "play", "dtmf"),
}


def pieces(text: str) -> list[tuple[str, float]]:
    """The text between its `[pause]` marks, each piece with the pause after it in milliseconds."""
    parts = _PAUSE.split(text)
    pauses = [milliseconds(length) if length.strip() else _USUAL_PAUSE_MS for length in parts[1::2]]
    return list(zip(parts[::2], [*pauses, 0], strict=True))


def _pausable(text: str) -> str:
    for words, pause_ms in pieces(text):
        if not any(map(str.isalnum, words)) or pause_ms > _LONGEST_PAUSE_MS:
            raise ValueError(
                "a [pause] stands between words, and lasts 10 s at most. For more, use a `silence` step."
            )
    return text


def _keys(text: str) -> str:
    keys = re.sub(r"[\s-]", "", text.upper())
    if not re.fullmatch(r"[0-9*#A-D]{1,64}", keys):
        raise ValueError('the keys are 0-9, *, # and A-D, 64 at most. Put them in quotes: "1100#".')
    return keys


def _or_tilde(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """YAML's sign for null is text in a step, although it has no letter in it."""
    return value if value == "~" else validate(value)


Sentence = Annotated[Words, AfterValidator(_pausable), WrapValidator(_or_tilde)]


class Step(Form):
    short_forms = ("string", "number", "boolean")

    say: Sentence | None = None
    play: Text | None = None
    interrupt: Sentence | None = None
    backchannel: Words | None = None
    cough: Annotated[bool, BeforeValidator(lambda value: value == "" or value)] = False
    aside: Words | None = None
    dtmf: Annotated[Text, AfterValidator(_keys)] | None = None
    silence: Annotated[Milliseconds, Field(ge=100, le=600_000)] | None = None

    transcript: Words | None = None
    after: Annotated[Milliseconds, Field(le=60_000)] | None = None
    before_greeting: bool = False
    key: Terms = Field(default=[])
    variants: Annotated[list[Words], Listed, Field(max_length=100)] = Field(default=[])
    numbers: bool | None = None
    drop: Annotated[list[Words], Listed] = Field(default=[])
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
    def _does_one_thing(self) -> Self:
        if sum(bool(getattr(self, action)) for action in get_args(Action)) != 1:
            raise ValueError(f"a step has exactly one of {', '.join(get_args(Action))}.")
        for key, actions in _ONLY_WITH.items():
            if key in self.model_fields_set and self.action not in actions:
                raise ValueError(f'"{key}" goes with {" or ".join(actions)}, not with {self.action}.')
        if (self.key or self.drop) and self.text is None:
            raise ValueError('"key" and "drop" need the recording\'s "transcript".')
        if self.is_incidental and self.after_ms is not None and self.expect != ReplyExpect():
            raise ValueError(
                f"a {self.action} over the agent gets no reply. Put the expectation on the step before."
            )
        return self

    @property
    def action(self) -> Action:
        actions: tuple[Action, ...] = get_args(Action)
        return next(action for action in actions if getattr(self, action))

    @property
    def spoken(self) -> str | None:
        """What a voice must read, with its pauses."""
        return self.say or self.interrupt or self.backchannel or self.aside

    @property
    def text(self) -> str | None:
        """What the caller says, where that is known."""
        return _PAUSE.sub(" ", self.spoken) if self.spoken else self.transcript or self.dtmf

    @property
    def after_ms(self) -> float | None:
        """How far into the agent's speech the step begins. None for one that waits its turn."""
        if self.after is None and self.action in ("interrupt", "backchannel", "cough"):
            return _USUAL_AFTER_MS
        return self.after

    @property
    def is_incidental(self) -> bool:
        """Not addressed to the agent, which should carry on as if it had not happened."""
        return self.action in ("backchannel", "cough", "aside")

    @property
    def is_owed_a_reply(self) -> bool:
        """An interruption is not: the agent may rightly fall silent and wait."""
        return self.reply and not self.expect.silent and self.action in ("say", "play", "dtmf")

    @property
    def is_audio_only(self) -> bool:
        """A written run leaves it out."""
        return self.is_incidental or self.silence is not None

    @property
    def has_pause(self) -> bool:
        return len(pieces(self.spoken or "")) > 1


class When(Form):
    """An answer to a question that is off the script."""

    asked: Terms
    say: Sentence
    times: int = Field(default=2, ge=1, le=MAX_REPEATS)
