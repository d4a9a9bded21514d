"""Golden files as pytest tests.

pytest loads this wherever linesim is installed, so it only declares options until one of them is used.
That much must work with any version of pytest.
"""

from __future__ import annotations

from typing import Any, Literal

import pytest

from linesim.config.options import LINE_FLAGS, OTHER_FLAGS, REPEATED_FLAGS, RUN_FLAGS, SWITCHES, flag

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
        if value := config.getoption(f"linesim_{name}") or _setting(config, name):
            asked[name] = value
    if asked and not config.option.help:
        if getattr(pytest, "version_tuple", (0,)) < (7, 2):
            raise pytest.UsageError(
                f"linesim needs pytest 7.2 or later to run goldens, not {pytest.__version__}."
            )
        from linesim.pytest_plugin.hooks import Goldens

        config.addinivalue_line("markers", "linesim: a golden, which linesim runs against a voice agent")
        config.pluginmanager.register(Goldens(config, asked), "linesim-goldens")


def _setting(config: pytest.Config, name: str) -> Any:
    """Returns an ini setting as its option would give it.

    In a native TOML table pytest refuses a number, or a list of numbers, where it expects text. Such a value is
    read from the file instead.
    """
    key = f"linesim_{name}"
    try:
        return config.getini(key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        import tomllib

        path = config.inipath
        tables = tomllib.loads(path.read_text("utf-8")) if path and path.suffix == ".toml" else {}
        native = tables.get("tool", {}) if path and path.name == "pyproject.toml" else tables
        value = native.get("pytest", {}).get(key)
        values = value if isinstance(value, list) and name in (*_REPEATED, *LINE_FLAGS) else [value]
        if name in SWITCHES or any(type(each) not in (str, int, float) for each in values):
            raise pytest.UsageError(f"{key}: {error}") from None
        return [str(each) for each in values] if name in _REPEATED else ",".join(map(str, values))
