"""The settings of an agent that is written to."""

from typing import Any

from pydantic import Field

from linesim.userfiles.document import Form
from linesim.userfiles.values import Text


class WrittenSettings(Form):
    written: Text | None = None
    model: Text | None = None
    api_key: Text | None = None
    prompt: Text | None = None
    """A system prompt, or file://PATH."""
    tools: list[dict[str, Any]] | Text | None = None
    """What the model may call, or file://PATH."""
    tool_results: dict[str, Any] = Field(default={})
    extra_body: dict[str, Any] = Field(default={})
    """These fields are added to each request to a chat endpoint or a model."""
    options: dict[str, Any] = Field(default={})
    """For a Python function that asks for them."""
