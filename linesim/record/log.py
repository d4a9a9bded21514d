"""The agent's own log. It is evidence of what the agent heard and did, never that the caller heard anything."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, JsonValue, model_serializer, model_validator

_REQUIRED_FIELDS = {"heard": "text", "said": "text", "tool": "name", "outcome": "data"}
_TYPES = (*_REQUIRED_FIELDS, "transfer", "retrieved", "timing", "error", "end")
_CUSTOM_PREFIX = "x-"
_TOOL_KEYS = {"tool", "tools", "tool_use", "tool_call", "tool_calls", "toolCalls", "function_call"}
_TYPES_WITHOUT_TOOLS = ("heard", "said", "outcome", "end")


class LogEvent(BaseModel):
    """One event of the agent's log. Unknown types and keys are kept as they came."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, coerce_numbers_to_str=True)

    type: str
    at: float | str | None = None
    text: str | None = None
    name: str | None = None
    args: JsonValue = None
    data: JsonValue = None

    @model_validator(mode="after")
    def _has_required_field(self) -> Self:
        if (field := _REQUIRED_FIELDS.get(self.type)) and getattr(self, field) is None:
            raise ValueError(f'a "{self.type}" event needs "{field}"')
        return self

    @model_serializer(mode="wrap")
    def _without_blanks(self, dump: Any) -> Any:
        return {key: value for key, value in dump(self).items() if value is not None}

    def stages_ms(self) -> Iterator[tuple[str, float]]:
        """Yield what a `timing` event measured: one stage, or Pipecat's metrics, which are in seconds."""
        own = self.model_extra or {}
        if isinstance(own.get("stage"), str) and isinstance(own.get("ms"), int | float):
            yield own["stage"], own["ms"]
        for kind in ("ttfb", "processing"):
            metrics = self.data.get(kind) if isinstance(self.data, dict) else None
            for each in metrics if isinstance(metrics, list) else ():
                if isinstance(each, dict) and isinstance(value := each.get("value"), int | float) and value:
                    yield f"{str(each.get('processor')).partition('#')[0]} {kind}", 1000 * value


class AgentLog(BaseModel):
    """The events that the agent logged for one call, and what may be missing from them."""

    events: list[LogEvent] = []
    problem: str | None = None
    """Why the log may be incomplete."""
    words_only: bool = False
    """Whether it is from a text agent that reports none of its actions, so that an absence proves nothing."""
    hides_tools: bool = False
    """Whether it is from a text agent that reports some of its actions, but not its tool calls."""
    order_doubt: str | None = None
    """Why the tool calls may not stand in the order in which they were made."""
    other_outcome: JsonValue = None
    """The last outcome that the agent sent during the call, where its configured log has one too."""

    @property
    def ended(self) -> bool:
        """Whether the whole log was read."""
        return self.problem is None and bool(self.of("end"))

    @property
    def incomplete_reason(self) -> str:
        return self.problem or 'the agent\'s log has no "end" event'

    @property
    def unknown_event(self) -> str | None:
        """Describe the first event that may record an action in a form that linesim does not read."""
        for event in self.events:
            if event.type not in _TYPES and not event.type.startswith(_CUSTOM_PREFIX):
                return (
                    f'the agent\'s log has an event of the unknown type "{event.type[:60]}". Log an action as '
                    f'"tool", "outcome" or "retrieved", and begin the name of any other type with "{_CUSTOM_PREFIX}"'
                )
            if event.type in _TYPES_WITHOUT_TOOLS and any(map((event.model_extra or {}).get, _TOOL_KEYS)):
                return f'the agent\'s log has tool calls inside its "{event.type}" event. Log each as a "tool" event'
        return None

    @property
    def omission_reason(self) -> str | None:
        """Return why an action may have happened although no event shows it, or None if none can have."""
        return self.unknown_event if self.ended else self.incomplete_reason

    @property
    def may_omit_tools(self) -> bool:
        """Whether its `end` event says that some tools are never reported, as RTVI's does."""
        return any(getattr(event, "may_omit_tools", False) for event in self.of("end"))

    @property
    def transferred_to(self) -> str | None:
        """The `to` of its last `transfer` event, if that names a destination."""
        to = next((getattr(event, "to", None) for event in reversed(self.of("transfer"))), None)
        return (str(to).strip() or None) if isinstance(to, str | int) and not isinstance(to, bool) else None

    @property
    def has_separate_recogniser(self) -> bool:
        """Whether its `heard` events are from a recogniser that runs beside a speech-to-speech model."""
        return any(getattr(event, "separate_recogniser", False) is True for event in self.of("heard"))

    def of(self, kind: str) -> list[LogEvent]:
        return [event for event in self.events if event.type == kind]
