"""What a golden expects of one reply or of the whole call, and promptfoo-style assertions."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    JsonValue,
    ModelWrapValidatorHandler,
    ValidationInfo,
    model_validator,
)

from linesim.errors import LinesimError, suggest_name
from linesim.scenarios.call_rules import CallRule, CallRules
from linesim.scenarios.matchers import Structure
from linesim.scenarios.registry import JUDGES, ReadyMadeRule, read_settings, takes_settings
from linesim.scenarios.terms import Patterns, Terms
from linesim.scenarios.voice import AudioSetting, DeliverySetting, LanguageSetting
from linesim.userfiles.loaders import is_reference
from linesim.userfiles.patterns import valid_pattern
from linesim.userfiles.validation import (
    FileModel,
    Lowercase,
    Milliseconds,
    OneOrMany,
    Text,
    key_error,
    normalise_key,
    parse_text,
)

STORED = "stored"
"""The validation context for a golden in a stored call, which must open without the plugins that it names."""
AWAIT_HANG_UP_MS = 5000
_BEFORE_HANG_UP_MS, _LONGEST_WAIT_MS = 1000, 120_000

_LIST_TYPES = ("contains-any", "contains-all", "icontains-any", "icontains-all")
_TEXT_TYPES = ("contains", "icontains", "starts-with", "regex", "levenshtein", "llm-rubric", "python")
ASSERTION_TYPES = ("equals", "is-json", "latency", *_TEXT_TYPES, *_LIST_TYPES)
PROMPTFOO_TYPES = (
    *ASSERTION_TYPES,
    *("javascript", "ruby", "webhook", "assert-set", "cost", "finish-reason", "guardrails", "is-refusal"),
    *("contains-json", "contains-html", "contains-sql", "contains-xml", "is-html", "is-sql", "is-xml"),
    *("bleu", "gleu", "meteor", "rouge-l", "rouge-n", "rouge-s", "numeric-match", "word-count"),
    *("perplexity", "perplexity-score", "similar", "similar:cosine", "similar:dot", "similar:euclidean"),
    *(
        "is-valid-function-call",
        "is-valid-openai-function-call",
        "is-valid-openai-tools-call",
        "tool-call-f1",
    ),
    *(
        "trace-error-spans",
        "trace-span-count",
        "trace-span-duration",
        "skill-used",
        "trajectory:goal-success",
    ),
    *(
        "trajectory:tool-used",
        "trajectory:tool-args-match",
        "trajectory:tool-sequence",
        "trajectory:step-count",
    ),
    *(
        "answer-relevance",
        "context-faithfulness",
        "context-recall",
        "context-relevance",
        "conversation-relevance",
    ),
    *("classifier", "factuality", "g-eval", "model-graded-closedqa", "model-graded-factuality", "moderation"),
    *("pi", "search-rubric", "select-best", "max-score"),
)
"""These are all the types that promptfoo has. linesim judges only `ASSERTION_TYPES`."""


class ExpectedRetrieval(FileModel):
    """The documents that the agent must retrieve, and the limits on their scores."""

    short_forms = ("string", "array")

    ids: Annotated[list[Text], OneOrMany] = Field(default=[])
    least_score: float | None = None
    none_above: float | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        if data in ({}, []):
            raise ValueError("this is empty. Give ids, least_score or none_above.")
        return data if isinstance(data, dict | ExpectedRetrieval) else {"ids": data}


Count = Annotated[int, Field(ge=0)]


class ExpectedTool(FileModel):
    """A tool's name, any arguments that a call to it must have, and how many such calls there must be."""

    short_forms = ("string",)

    name: Text
    args: Structure | None = None
    times: Count | None = None

    @classmethod
    def expand(cls, data: Any) -> Any:
        return data if isinstance(data, dict | ExpectedTool) else {"name": data}


def _refuse_times(tool: ExpectedTool) -> ExpectedTool:
    if tool.times is not None:
        raise key_error("times", '"times" goes only with "tools". List the tool there too.')
    return tool


_UncountedTools = Annotated[
    list[Annotated[ExpectedTool, AfterValidator(_refuse_times)]], OneOrMany, Field(min_length=1)
]


class ReplyBudgets(FileModel):
    """The limits that a single step may have."""

    latency_ms: Milliseconds | None = None
    answer_ms: Milliseconds | None = None
    yield_ms: Milliseconds | None = None
    after_yield_ms: Milliseconds | None = None
    talk_over_ms: Milliseconds | None = None
    dead_air_ms: Milliseconds | None = None
    audio: AudioSetting | None = None
    delivery: DeliverySetting | None = None
    language: LanguageSetting | None = None


class Budgets(ReplyBudgets):
    """The limits on a call's times and counts."""

    greeting_ms: Milliseconds | None = None
    latency_p50_ms: Milliseconds | None = None
    latency_p95_ms: Milliseconds | None = None
    latency_mean_ms: Milliseconds | None = None
    clipped_ms: Milliseconds | None = None
    false_stops: Count | None = None
    aside_replies: Count | None = None
    echo_stops: Count | None = None


class ReplyExpect(ReplyBudgets):
    """What is expected of the reply to one step."""

    says: Terms = Field(default=[])
    says_any: Terms = Field(default=[])
    not_: Terms = Field(default=[], alias="not")
    regex: Patterns = Field(default=[])
    not_regex: Patterns = Field(default=[])
    silent: bool = False
    rubric: Annotated[list[Text], OneOrMany, Field(min_length=1)] = Field(default=[])
    retrieval: ExpectedRetrieval | None = None
    tools: Annotated[list[ExpectedTool], OneOrMany, Field(min_length=1)] = Field(default=[])
    tools_in_order: _UncountedTools = Field(default=[])
    not_tools: _UncountedTools = Field(default=[])

    @classmethod
    def expand(cls, data: Any) -> Any:
        if data in (None, ""):
            raise ValueError("this is empty. Indent what is expected under it, or take it out.")
        return data

    @property
    def has_words(self) -> bool:
        """Whether the agent is expected to say something in particular."""
        return bool(self.says or self.says_any or self.regex or self.rubric)


class GreetingExpect(FileModel):
    """What is expected of the agent's words before the first step."""

    says: Terms = Field(default=[])
    says_any: Terms = Field(default=[])
    not_: Terms = Field(default=[], alias="not")
    regex: Patterns = Field(default=[])
    not_regex: Patterns = Field(default=[])

    @classmethod
    def expand(cls, data: Any) -> Any:
        if not (data and isinstance(data, dict | GreetingExpect)):
            raise ValueError("this should say what is expected of the greeting, as in {says: [recorded]}.")
        return data


class Expect(ReplyExpect, Budgets):
    """What is expected of the whole call. Any key besides its fields names a judge that has its own settings."""

    model_config = ConfigDict(extra="allow")

    outcome: Annotated[Structure, Field(min_length=1)] | None = None
    python: Annotated[list[Text], OneOrMany, Field(min_length=1)] = Field(default=[])
    ended_by: Annotated[Literal["agent", "caller"], Lowercase] | None = None
    transferred_to: Text | None = None
    not_transferred: bool = False
    greeting: GreetingExpect | None = None
    never: CallRules = Field(default=[])
    must: CallRules = Field(default=[])
    rules: Annotated[list[Annotated[ReadyMadeRule, Lowercase]], OneOrMany] = Field(default=[])

    @model_validator(mode="after")
    def _validate_transfer(self) -> Self:
        if self.not_transferred and self.transferred_to is not None:
            raise key_error("not_transferred", '"not_transferred" contradicts "transferred_to". Keep one.')
        return self

    @classmethod
    def own_keys(cls) -> set[str]:
        return {field.alias or name for name, field in cls.model_fields.items()}

    @model_validator(mode="wrap")
    @classmethod
    def _read_judge_settings(
        cls, data: Any, read: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        if not isinstance(data, dict):
            return read(data)
        own_keys, settings = cls.own_keys(), {}
        own = {key: value for key, value in data.items() if normalise_key(key) in own_keys}
        for key in [key for key in data if key not in own]:
            if (name := str(normalise_key(key))) in settings:
                raise key_error(key, f'"{name}" is given twice. Keep one.')
            if info.context != STORED:
                _validate_judge_key(key, name, data[key])
            settings[name] = data[key]
        expect = read(own)
        expect.judge_settings.update(settings)
        return expect

    @property
    def judge_settings(self) -> dict[str, Any]:
        """The values of the keys that name judges, as the golden gives them."""
        assert self.model_extra is not None
        return self.model_extra

    @property
    def agent_leaves(self) -> bool:
        """Whether the agent must end or transfer the call, and so owes the last step no reply."""
        # A rule that follows words of the caller's may not apply to this call.
        must_leave = any(rule.ends_call and not (rule.after and rule.after.caller_says) for rule in self.must)
        return self.ended_by == "agent" or self.transferred_to is not None or must_leave

    @property
    def call_rules(self) -> list[CallRule]:
        return [*self.never, *self.must]

    @property
    def wait_at_end_ms(self) -> float:
        """How long the caller stays on the line after the last reply, so that the agent can end the call."""
        on_ending = [rule for rule in self.call_rules if rule.ends_call]
        if not (self.ended_by or self.transferred_to or self.not_transferred or on_ending):
            return _BEFORE_HANG_UP_MS
        limits_ms = [min(rule.within or 0, _LONGEST_WAIT_MS) for rule in on_ending if rule.after]
        return max([AWAIT_HANG_UP_MS, *limits_ms])


class Assertion(FileModel):
    """An entry of a promptfoo-style `assert` list."""

    type: Annotated[Text, Lowercase]
    value: JsonValue = None
    threshold: float | None = None
    weight: float = Field(default=1, ge=0)
    metric: Text | None = None
    unsupported: Text | None = None
    """This is why linesim cannot judge an assertion that came from a promptfoo config."""

    @model_validator(mode="after")
    def _is_supported(self) -> Self:
        if self.unsupported:
            return self
        if self.kind not in ASSERTION_TYPES:
            raise ValueError(
                f'the assertion "{self.type}" is not supported. {suggest_name(self.kind, ASSERTION_TYPES)}'
            )
        if self.kind == "latency" and self.threshold is None:
            raise ValueError('"latency" needs a "threshold", in milliseconds.')
        if self.kind == "is-json" and self.value is not None:
            raise ValueError(
                '"is-json" with a schema is not supported. Compare the structure with "outcome".'
            )
        if self.kind not in ("latency", "is-json") and self.value is None:
            raise ValueError(f'"{self.type}" needs a "value".')
        if self.kind == "python" and not is_reference(self.value):
            raise ValueError(
                '"python" with inline code is not supported. Put it in a file, as file://check.py.'
            )
        texts = self.texts if self.kind in (*_TEXT_TYPES, *_LIST_TYPES) else []
        if self.kind == "regex":
            valid_pattern(texts[0])
        return self

    @property
    def kind(self) -> str:
        return "unsupported" if self.unsupported else self.type.removeprefix("not-")

    @property
    def negated(self) -> bool:
        return self.type.startswith("not-")

    @property
    def texts(self) -> list[str]:
        """The value as one text, or as several for a type that takes a list, where commas separate them too."""
        if self.kind not in _LIST_TYPES:
            return [self.value if isinstance(self.value, str) and self.value else parse_text(self.value)]
        items = self.value.split(",") if isinstance(self.value, str) else self.value
        if not items:
            raise ValueError(f'"{self.type}" needs a list that is not empty.')
        return [parse_text(item) for item in (items if isinstance(items, list) else [items])]


def _validate_judge_key(key: str, name: str, value: Any) -> None:
    try:
        if not takes_settings(name):
            known = [*Expect.own_keys(), *filter(takes_settings, JUDGES.names())]
            raise key_error(key, f'unknown key "{key}". {suggest_name(key, known)}')
        read_settings(name, value)
    except LinesimError as error:  # The plugin is faulty.
        raise key_error(key, str(error)) from None
