"""A frozen conversation: what was said before a written golden's first step."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from linesim.userfiles.document import Form, plain_key
from linesim.userfiles.values import text

_ROLES = {
    **dict.fromkeys(["user", "caller", "customer", "human"], "user"),
    **dict.fromkeys(["assistant", "agent", "bot"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
}


def role_of(name: Any) -> Any:
    return _ROLES.get(str(name).strip().lower(), name)


class Message(Form):
    other_keys = (("speaker", "role"), ("text", "content"), ("message", "content"))
    short_forms = ("object",)

    role: Annotated[Literal["user", "assistant", "system"], BeforeValidator(role_of)]
    content: Annotated[str, BeforeValidator(lambda value: value if isinstance(value, str) else text(value))]

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Also `caller: Hello`."""
        if isinstance(data, dict) and len(data) == 1 and plain_key(role := next(iter(data))) in _ROLES:
            return {"role": role, "content": data[role]}
        return data


def inline(history: Any) -> Any:
    """The loader has put a file:// history's content in its place by now."""
    if not isinstance(history, list):
        raise ValueError("this should be a list of messages, or file:// and a file that holds one.")
    return history
