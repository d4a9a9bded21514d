"""What a golden expects, of one reply or of the whole call."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue

from linesim.scenarios.matchers import checked
from linesim.userfiles.document import Form
from linesim.userfiles.patterns import valid_pattern
from linesim.userfiles.values import Listed, Lowered, Milliseconds, Text

MAX_TEXT = 200_000


def _sayable(text: str) -> str:
    if not any(character.isalnum() for character in text):
        raise ValueError(f'"{text}" has no word in it.')
    if len(text) > MAX_TEXT:
        raise ValueError(f"this is longer than {MAX_TEXT} characters. Split it.")
    return text


Words = Annotated[Text, AfterValidator(_sayable)]
Term = Annotated[list[Words], Listed, Field(min_length=1)]
"""The spellings of one thing. Any of them will do."""
Terms = Annotated[list[Term], Listed, Field(min_length=1)]


Structure = Annotated[dict[str, JsonValue], AfterValidator(checked)]
Patterns = Annotated[list[Annotated[Text, AfterValidator(valid_pattern)]], Listed, Field(min_length=1)]


class Retrieval(Form):
    short_forms = ("string", "array")

    ids: Annotated[list[Text], Listed] = Field(default=[])
    least_score: float | None = None
    none_above: float | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        if data in ({}, []):
            raise ValueError("this is empty. Give ids, least_score or none_above.")
        return data if isinstance(data, dict | Retrieval) else {"ids": data}


class Tool(Form):
    short_forms = ("string",)

    name: Text
    args: Structure | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        return data if isinstance(data, dict | Tool) else {"name": data}


Count = Annotated[int, Field(ge=0)]


class ReplyBudgets(Form):
    latency_ms: Milliseconds | None = None
    answer_ms: Milliseconds | None = None
    yield_ms: Milliseconds | None = None
    after_yield_ms: Milliseconds | None = None
    talk_over_ms: Milliseconds | None = None
    dead_air_ms: Milliseconds | None = None


class Budgets(ReplyBudgets):
    greeting_ms: Milliseconds | None = None
    latency_p50_ms: Milliseconds | None = None
    latency_p95_ms: Milliseconds | None = None
    latency_mean_ms: Milliseconds | None = None
    clipped_ms: Milliseconds | None = None
    false_stops: Count | None = None
    aside_replies: Count | None = None
    echo_stops: Count | None = None


class ReplyExpect(ReplyBudgets):
    says: Terms = Field(default=[])
    says_any: Terms = Field(default=[])
    not_: Terms = Field(default=[], alias="not")
    regex: Patterns = Field(default=[])
    silent: bool = False
    rubric: Annotated[list[Text], Listed, Field(min_length=1)] = Field(default=[])
    retrieval: Retrieval | None = None
    tools: Annotated[list[Tool], Listed, Field(min_length=1)] = Field(default=[])
    tools_in_order: Annotated[list[Tool], Listed, Field(min_length=1)] = Field(default=[])
    not_tools: Annotated[list[Tool], Listed, Field(min_length=1)] = Field(default=[])

    @classmethod
    def expand(cls, data: Any) -> Any:
        if data in (None, ""):
            raise ValueError("this is empty. Indent what is expected under it, or take it out.")
        return data


class Expect(ReplyExpect, Budgets):
    outcome: Annotated[Structure, Field(min_length=1)] | None = None
    python: Annotated[list[Text], Listed, Field(min_length=1)] = Field(default=[])
    ended_by: Annotated[Literal["agent", "caller"], Lowered] | None = None
    transferred_to: Text | None = None

    @property
    def agent_leaves(self) -> bool:
        """Then it owes the last step no reply."""
        return self.ended_by == "agent" or self.transferred_to is not None
