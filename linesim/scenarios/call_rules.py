"""The rules under `never` and `must`: an event of the agent's, and the part of the call in which it is looked for."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from linesim.scenarios.matchers import Structure, rubrics_in
from linesim.scenarios.terms import Terms
from linesim.userfiles.patterns import valid_pattern
from linesim.userfiles.validation import (
    FileModel,
    Milliseconds,
    OneOrMany,
    Text,
    key_error,
    normalise_key,
    parse_text,
)

MAX_RULES = 100
_CALLER_EVENTS = ("step", "caller_says")


def _read_transfer(value: Any) -> Any:
    """Read `true` as any transfer, and other text as a destination."""
    text = parse_text(value)
    if text.lower() in ("false", "no"):
        raise ValueError('this should be true, or a destination. To forbid a transfer, put it under "never".')
    return True if text.lower() in ("true", "yes") else text


def _require_true(value: bool) -> bool:
    if not value:
        raise ValueError('this should be true. To forbid a hang-up, put it under "never".')
    return value


def _require_one_name(value: Any) -> Any:
    if isinstance(value, dict | list):
        raise ValueError("this should be one tool's name, as in {tool: pay, args: {amount: 20}}.")
    return value


class AgentEvent(FileModel):
    """Something that the agent says or does."""

    kinds: ClassVar[tuple[str, ...]] = ("says", "regex", "tool", "transfer", "hangup")

    says: Terms = Field(default=[])
    regex: Annotated[Text, AfterValidator(valid_pattern)] | None = None
    tool: Annotated[Text, BeforeValidator(_require_one_name)] | None = None
    args: Structure | None = None
    transfer: Annotated[bool | str, BeforeValidator(_read_transfer)] | None = None
    hangup: Annotated[bool, AfterValidator(_require_true)] | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        if not isinstance(data, dict | AgentEvent):
            raise ValueError("this should be one event, such as {says: goodbye} or {tool: verify}.")
        return data

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in self.kinds) != 1:
            raise ValueError(f"an event has exactly one of {', '.join(self.kinds)}.")
        if self.args is not None and self.tool is None:
            raise key_error("args", '"args" goes only with "tool".')
        if any(rubrics_in(self.args)):
            raise key_error("args", "a rule cannot have $rubric. Use another matcher.")
        return self

    @property
    def ends_call(self) -> bool:
        return bool(self.transfer or self.hangup)


class Anchor(AgentEvent):
    """The event under `before` or `after`, which may also be one of the caller's."""

    kinds = (*AgentEvent.kinds, *_CALLER_EVENTS)

    step: Annotated[int, Field(ge=1)] | None = None
    caller_says: Terms = Field(default=[])

    @property
    def is_callers(self) -> bool:
        return bool(self.step or self.caller_says)


class CallRule(AgentEvent):
    """An event that must or must never happen, in the whole call or in a part of it."""

    before: Anchor | None = None
    after: Anchor | None = None
    within: Annotated[Milliseconds, Field(gt=0)] | None = None
    """It counts from the event under `after`, or else from the answer."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        for key, value in data.items() if isinstance(data, dict) else ():
            if (name := normalise_key(key)) in _CALLER_EVENTS:
                raise key_error(key, f'"{name}" is an event of the caller. Put it under "before" or "after".')
            if name in ("before", "after", "within") and value in (None, ""):
                raise key_error(key, f'"{name}" is empty. Fill it in, or take it out.')
        return super().expand(data)


CallRules = Annotated[list[CallRule], OneOrMany, Field(min_length=1, max_length=MAX_RULES)]
