"""promptfoo's templates are Nunjucks, which Jinja reads but for a filter or two."""

import json
from functools import lru_cache
from typing import Any

from linesim.errors import LinesimError


def render(template: str, variables: dict[str, Any]) -> str:
    """A variable's value stays text: it is never read as a template itself."""
    try:
        return str(_compiled(template).render(variables))
    except Exception as error:  # a template can raise whatever its expressions do
        raise LinesimError(f"the template cannot be filled in: {error}.") from None


@lru_cache(maxsize=64)
def _compiled(template: str) -> Any:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    class Unset(StrictUndefined):
        """It may be tested, as in `{% if name %}`, but printing it would send a prompt with a hole in it."""

        def __bool__(self) -> bool:  # type: ignore[override]
            return False

    environment = SandboxedEnvironment(undefined=Unset, finalize=_as_text, keep_trailing_newline=True)
    environment.filters |= {"dump": _dump, "load": json.loads}
    return environment.from_string(template)


def _dump(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _as_text(value: Any) -> Any:
    return _dump(value) if isinstance(value, dict | list | bool) else value
