"""The agent's own log: evidence of what it heard and did, never proof that the caller heard anything."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, JsonValue, model_serializer, model_validator

_NEEDS = {"heard": "text", "said": "text", "tool": "name", "outcome": "data"}
_TYPES = (*_NEEDS, "retrieved", "timing", "error", "end")
_OWN_PREFIX = "x-"
_TOOL_KEYS = {"tools", "tool_call", "tool_calls", "toolCalls", "function_call"}


class LogEvent(BaseModel):
    """Other types and keys are kept as they came."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, coerce_numbers_to_str=True)

    type: str
    at: float | str | None = None
    text: str | None = None
    name: str | None = None
    args: JsonValue = None
    data: JsonValue = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.type in _NEEDS and getattr(self, _NEEDS[self.type]) is None:
            raise ValueError(f'a "{self.type}" event needs "{_NEEDS[self.type]}"')
        return self

    @model_serializer(mode="wrap")
    def _without_blanks(self, dump: Any) -> Any:
        return {key: value for key, value in dump(self).items() if value is not None}

    def stages_ms(self) -> Iterator[tuple[str, float]]:
        """What a `timing` event measured: one stage, or Pipecat's metrics, which are in seconds."""
        own = self.model_extra or {}
        if isinstance(own.get("stage"), str) and isinstance(own.get("ms"), int | float):
            yield own["stage"], own["ms"]
        for kind in ("ttfb", "processing"):
            metrics = self.data.get(kind) if isinstance(self.data, dict) else None
            for each in metrics if isinstance(metrics, list) else ():
                if (
                    isinstance(each, dict)
                    and isinstance(seconds := each.get("value"), int | float)
                    and seconds
                ):
                    yield f"{str(each.get('processor')).partition('#')[0]} {kind}", 1000 * seconds


class AgentLog(BaseModel):
    events: list[LogEvent] = []
    problem: str | None = None
    """Why it may be incomplete."""
    words_only: bool = False
    """From a written agent that shows nothing of what it does, so that no absence means anything."""
    hides_tools: bool = False
    """From a written agent that shows some of what it does, but not its tool calls."""
    order_doubt: str | None = None
    """Why the tool calls may not stand in the order in which they were made."""
    other_outcome: JsonValue = None
    """The last outcome that the agent sent during the call, where its configured log has one too."""

    @property
    def ended(self) -> bool:
        """Whether all of it was read."""
        return self.problem is None and bool(self.of("end"))

    @property
    def incomplete_reason(self) -> str:
        return self.problem or 'the agent\'s log has no "end" event'

    @property
    def unknown_event(self) -> str | None:
        """Describes the first event that may record an action in a form that linesim does not read."""
        for event in self.events:
            if event.type not in _TYPES and not event.type.startswith(_OWN_PREFIX):
                return (
                    f'the agent\'s log has an event of the unknown type "{event.type[:60]}". Log an action as '
                    f'"tool", "outcome" or "retrieved", and begin the name of any other type with "{_OWN_PREFIX}"'
                )
            if event.type == "said" and any(map((event.model_extra or {}).get, _TOOL_KEYS)):
                return 'the agent\'s log has tool calls inside a "said" event. Log each as a "tool" event'
        return None

    @property
    def omission_reason(self) -> str | None:
        """Says why an action may have happened although no event shows it, or is None if none can have."""
        return self.unknown_event if self.ended else self.incomplete_reason

    @property
    def may_omit_tools(self) -> bool:
        """Whether its `end` event says that some tools are never reported, as RTVI's does."""
        return any(getattr(event, "may_omit_tools", False) for event in self.of("end"))

    def of(self, kind: str) -> list[LogEvent]:
        return [event for event in self.events if event.type == kind]
