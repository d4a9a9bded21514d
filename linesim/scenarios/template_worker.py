"""The child process that fills in templates. It answers each line of JSON with the filled-in template, or an error.

promptfoo's templates are Nunjucks, which Jinja reads except for a filter or two, and loops over an object.
"""

import contextlib
import json
import resource
import signal
import sys
import time
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, nodes
from jinja2.sandbox import SandboxedEnvironment

_TEMPLATE_CPU_S = 2.0
_TOTAL_CPU_S = 30.0
_MAX_MEMORY_BYTES = 512 << 20


class _Unset(StrictUndefined):
    """An unset var may be tested, as in `{% if name %}`, but printing it would send a prompt with a hole in it."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


def main(max_characters: int) -> None:
    with contextlib.suppress(ValueError):  # macOS refuses this limit, and a lower one may be in force.
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # The timer's signal ends the process.
    for line in sys.stdin:
        left_s = max(_TOTAL_CPU_S - time.process_time(), 1e-6)
        signal.setitimer(signal.ITIMER_PROF, min(_TEMPLATE_CPU_S, left_s))
        template, variables = json.loads(line)
        print(json.dumps(_answer(template, variables, max_characters)), flush=True)


def _answer(template: str, variables: dict[str, Any], max_characters: int) -> dict[str, str]:
    pieces, length = [], 0
    try:
        for piece in _compiled(template).generate(variables):
            pieces.append(piece)
            if (length := length + len(piece)) > max_characters:
                return {"error": f"it makes over {max_characters:,} characters"}
    except MemoryError:
        return {"error": "it needs too much memory"}
    except Exception as error:  # A template can raise whatever its expressions do.
        return {"error": str(error)[:300].removesuffix(".")}
    return {"text": "".join(pieces)}


@lru_cache(maxsize=64)
def _compiled(template: str) -> Template:
    environment = SandboxedEnvironment(undefined=_Unset, finalize=_as_text, keep_trailing_newline=True)
    environment.filters |= {"dump": _dump, "load": json.loads, "pairs": _pairs}
    tree = environment.parse(template)
    for loop in list(tree.find_all(nodes.For)):
        if isinstance(loop.target, nodes.Tuple):
            loop.iter = nodes.Filter(loop.iter, "pairs", [], [], None, None)
    tree.set_environment(environment).set_lineno(1)
    return environment.from_string(tree)


def _pairs(value: Any) -> Any:
    """In Nunjucks, `for key, value in object` gets the object's items."""
    return value.items() if isinstance(value, dict) else value


def _dump(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _as_text(value: Any) -> Any:
    return _dump(value) if isinstance(value, dict | list | bool) else value


if __name__ == "__main__":
    main(int(sys.argv[1]))
