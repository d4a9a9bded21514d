"""Golden files as pytest tests.

pytest loads this wherever linesim is installed, so it only declares options until one of them is used.
That much must work with any version of pytest.
"""

from __future__ import annotations

from typing import Any, Literal

import pytest

from linesim.config.options import LINE_OPTIONS, OPTIONS, OUT, Option, flag

_GOLDENS = Option("goldens", "path", "PATH", "A golden file, or a folder of them (goldens/).", repeated=True)
_OPTIONS = [option for option in (_GOLDENS, *OPTIONS.values(), OUT) if option.pytest]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("linesim", "goldens as tests (linesim)")
    for option in _OPTIONS:
        key, help = f"linesim_{option.name}", option.help.replace("%", "%%")
        if option.kind == "switch":
            group.addoption(flag(key), action="store_true", help=help)
            parser.addini(key, option.help, "bool")
        else:
            action = "append" if option.repeated else "store"
            group.addoption(flag(key), action=action, metavar=option.metavar, help=help)
            kind: Literal["args", "string"] = "args" if option.repeated else "string"
            parser.addini(key, option.help, kind)


def pytest_configure(config: pytest.Config) -> None:
    asked: dict[str, Any] = {}
    for option in _OPTIONS:
        if value := config.getoption(f"linesim_{option.name}") or _setting(config, option):
            asked[option.name] = value
    if asked and not config.option.help:
        if getattr(pytest, "version_tuple", (0,)) < (7, 2):
            raise pytest.UsageError(
                f"linesim needs pytest 7.2 or later to run goldens, not {pytest.__version__}."
            )
        from linesim.pytest_plugin.hooks import GoldenHooks

        config.addinivalue_line("markers", "linesim: a golden, which linesim runs against a voice agent")
        config.pluginmanager.register(GoldenHooks(config, asked), "linesim-goldens")


def _setting(config: pytest.Config, option: Option) -> Any:
    """Return an ini setting as its option would give it.

    In a native TOML table pytest refuses a number, or a list of numbers, where it expects text. Such a value is
    read from the file instead.
    """
    key = f"linesim_{option.name}"
    try:
        return config.getini(key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        import tomllib

        path = config.inipath
        tables = tomllib.loads(path.read_text("utf-8")) if path and path.suffix == ".toml" else {}
        native = tables.get("tool", {}) if path and path.name == "pyproject.toml" else tables
        value = native.get("pytest", {}).get(key)
        takes_list = option.repeated or option.name in LINE_OPTIONS or option.kind in ("voices", "paces")
        values = value if isinstance(value, list) and takes_list else [value]
        if option.kind == "switch" or any(type(each) not in (str, int, float) for each in values):
            raise pytest.UsageError(f"{key}: {error}") from None
        return [str(each) for each in values] if option.repeated else ",".join(map(str, values))
