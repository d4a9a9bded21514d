"""The agent's own log: evidence of what it heard and did, never proof that the caller heard anything."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, JsonValue, model_serializer, model_validator

_NEEDS = {"heard": "text", "said": "text", "tool": "name", "outcome": "data"}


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

    @property
    def ended(self) -> bool:
        """Only then does the absence of an event mean anything."""
        return self.problem is None and bool(self.of("end"))

    @property
    def doubt(self) -> str:
        return self.problem or 'the agent\'s log has no "end" event'

    def of(self, kind: str) -> list[LogEvent]:
        return [event for event in self.events if event.type == kind]
