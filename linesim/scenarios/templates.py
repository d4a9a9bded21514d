"""Fills in the templates of a promptfoo config, in a child process with limits on its time and memory.

A template is a program, and only a process can be stopped in the middle of any operation.
"""

import contextlib
import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError

_MAX_CHARACTERS = 2_000_000
_MAX_TOTAL_CHARACTERS = 200_000_000
_MAX_VARIABLE_DEPTH = 20
_WORKER = Path(__file__).with_name("template_worker.py")
_TAG = re.compile(r"\{[{%#]")
_EXPRESSION = re.compile(r"\{\{-?\s*(\w+)\b[^{}]*\}\}")
_STATEMENT = re.compile(r"\{%[^{}%]*%\}")


class TemplateRenderer:
    """Renders the templates of one config. The process starts with the first template that needs it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._characters = 0

    def close(self) -> None:
        if self._process is not None:
            with contextlib.suppress(BrokenPipeError), self._process:
                self._process.kill()

    def render(self, template: Any, variables: dict[str, Any]) -> Any:
        """Fill in every text in `template`, which may be a list or a mapping."""
        if isinstance(template, list):
            return [self.render(item, variables) for item in template]
        if isinstance(template, dict):
            return {key: self.render(value, variables) for key, value in template.items()}
        if not isinstance(template, str) or not _TAG.search(template):
            return template
        text = self._ask(template, variables)
        self._characters += len(text)
        if self._characters > _MAX_TOTAL_CHARACTERS:
            raise LinesimError(
                f"the templates make over {_MAX_TOTAL_CHARACTERS:,} characters. Split the config."
            )
        return text

    def resolve(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Fill in the vars that name other vars. Braces around any other name stay text, as in promptfoo."""
        resolved: dict[str, Any] = {}

        def value_of(name: str, chain: tuple[str, ...]) -> Any:
            if name in chain or len(chain) > _MAX_VARIABLE_DEPTH:
                names = " -> ".join((*chain, name))
                raise LinesimError(f"the vars name each other in a circle, or too deeply ({names}).")
            if name not in resolved:
                value = variables[name]
                template = _as_template(value, variables) if isinstance(value, str) else None
                if template is not None:
                    used = {
                        other: value_of(other, (*chain, name))
                        for other in _variables_named_in(value, variables)
                    }
                    value = self.render(template, used)
                resolved[name] = value
            return resolved[name]

        return {name: value_of(name, ()) for name in variables}

    def _ask(self, template: str, variables: dict[str, Any]) -> str:
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", _WORKER, str(_MAX_CHARACTERS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        assert process.stdin is not None and process.stdout is not None
        used = {name: value for name, value in variables.items() if name in template}
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([template, used]), file=process.stdin, flush=True)
        if not (line := process.stdout.readline()).endswith("\n"):
            if process.wait() == -signal.SIGPROF:
                raise LinesimError("the template takes too long to fill in. Use smaller loops and numbers.")
            raise LinesimError(f"the process that fills in templates ended with status {process.returncode}.")
        answer = json.loads(line)
        if "error" in answer:
            raise LinesimError(f"the template cannot be filled in: {answer['error']}.")
        return str(answer["text"])


def _variables_named_in(value: str, variables: dict[str, Any]) -> list[str]:
    """List the vars that the tags in a var's value mention."""
    tags = [found[0] for found in _EXPRESSION.finditer(value) if found[1] in variables]
    code = re.sub(r"\"[^\"]*\"|'[^']*'|[.|]\s*\w+", " ", " ".join(tags + _STATEMENT.findall(value)))
    return [name for name in dict.fromkeys(re.findall(r"\w+", code)) if name in variables]


def _as_template(value: str, variables: dict[str, Any]) -> str | None:
    """Return None for a value that names no var. In any other, escape the braces that name none."""
    if not _variables_named_in(value, variables):
        return None
    if _STATEMENT.search(value):
        return value

    def escaped(found: re.Match[str]) -> str:
        return found[0] if found[1] in variables else f"{{{{ {found[0]!r} }}}}"

    return re.sub(f"{_EXPRESSION.pattern}|{_TAG.pattern}", escaped, value)


def names_in(template: str) -> list[str]:
    """List the names that a template prints, each once."""
    return list(dict.fromkeys(_EXPRESSION.findall(template)))
