"""Golden files as pytest tests.

pytest loads this wherever linesim is installed, so it only declares options until one of them is used.
"""

from typing import Any, Literal

import pytest

from linesim.runs.flags import LINE_FLAGS, OTHER_FLAGS, REPEATED_FLAGS, RUN_FLAGS, SWITCHES, flag

_REPEATED = {"goldens": ("PATH", "A golden file, or a folder of them (goldens/)."), **REPEATED_FLAGS}
_VALUED = {**_REPEATED, **LINE_FLAGS, **RUN_FLAGS, **OTHER_FLAGS}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("linesim", "goldens as tests (linesim)")
    for name, words in SWITCHES.items():
        group.addoption(flag(f"linesim_{name}"), action="store_true", help=words)
        parser.addini(f"linesim_{name}", words, "bool")
    for name, (metavar, words) in _VALUED.items():
        action = "append" if name in _REPEATED else "store"
        group.addoption(
            flag(f"linesim_{name}"), action=action, metavar=metavar, help=words.replace("%", "%%")
        )
        kind: Literal["args", "string"] = "args" if name in _REPEATED else "string"
        parser.addini(f"linesim_{name}", words, kind)


def pytest_configure(config: pytest.Config) -> None:
    asked: dict[str, Any] = {}
    for name in (*SWITCHES, *_VALUED):
        if value := config.getoption(f"linesim_{name}") or config.getini(f"linesim_{name}"):
            asked[name] = value
    if asked and not config.option.help:
        from linesim.pytest_plugin.hooks import Goldens

        config.addinivalue_line("markers", "linesim: a golden, which linesim runs against a voice agent")
        config.pluginmanager.register(Goldens(config, asked), "linesim-goldens")
