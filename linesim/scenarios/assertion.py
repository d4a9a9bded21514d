"""An entry of a promptfoo-style `assert` list."""

from typing import Annotated, Self

from pydantic import Field, JsonValue, model_validator

from linesim.errors import nearest
from linesim.userfiles.document import Form
from linesim.userfiles.patterns import valid_pattern
from linesim.userfiles.references import is_reference
from linesim.userfiles.values import Lowered, Text, text

_OF_LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
_OF_TEXT = ("contains", "icontains", "starts-with", "regex", "levenshtein", "llm-rubric", "python")
TYPES = ("equals", "is-json", "latency", *_OF_TEXT, *_OF_LISTS)


class Assertion(Form):
    type: Annotated[Text, Lowered]
    value: JsonValue = None
    threshold: float | None = None
    weight: float = Field(default=1, ge=0)
    metric: Text | None = None

    @model_validator(mode="after")
    def _is_supported(self) -> Self:
        if self.kind not in TYPES:
            raise ValueError(f'the assertion "{self.type}" is not supported. {nearest(self.kind, TYPES)}')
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
        texts = self.texts if self.kind in (*_OF_TEXT, *_OF_LISTS) else []
        if self.kind == "regex":
            valid_pattern(texts[0])
        return self

    @property
    def kind(self) -> str:
        return self.type.removeprefix("not-")

    @property
    def negated(self) -> bool:
        return self.type.startswith("not-")

    @property
    def texts(self) -> list[str]:
        """One, but for the types that take a list: there, text with commas is a list too."""
        if self.kind not in _OF_LISTS:
            return [self.value if isinstance(self.value, str) and self.value else text(self.value)]
        items = self.value.split(",") if isinstance(self.value, str) else self.value
        if not items:
            raise ValueError(f'"{self.type}" needs a list that is not empty.')
        return [text(item) for item in (items if isinstance(items, list) else [items])]
