"""What pytest's options and ini settings ask for, checked before anything is collected."""

import os
import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from linesim.config.options import (
    CALL_FLAGS,
    LINE_FLAGS,
    OTHER_FLAGS,
    REPEATED_FLAGS,
    RUN_FLAGS,
    SWITCHES,
    flag,
)
from linesim.config.project import CONFIG_FILE_NAME, Project
from linesim.config.secrets import Secrets
from linesim.demo.faults import parse_faults
from linesim.errors import LinesimError
from linesim.reports.text import printable
from linesim.runs.runtime import anchored_project
from linesim.runs.settings import resolve_lines, with_settings
from linesim.runs.stage import Request, Stage, open_stage
from linesim.scenarios.load import SUFFIXES

_NAMES = (*LINE_FLAGS, *OTHER_FLAGS, *REPEATED_FLAGS, *RUN_FLAGS, *SWITCHES)
_RUN_SETTINGS = (*RUN_FLAGS, "trace", "allow_missing_credentials", "black_box")
_FLAG = re.compile(rf"(?<![\w-])({'|'.join(map(flag, _NAMES))})(?![\w-])")


@dataclass(frozen=True)
class Settings:
    request: Request
    staging: AbstractAsyncContextManager[Stage]
    paths: list[Path]
    named: list[Path]
    """The golden files among pytest's own arguments."""
    tags: list[str]
    label: str | None
    out: Path | None

    @property
    def project(self) -> Project:
        return self.request.project

    @classmethod
    def of(cls, config: pytest.Config, asked: dict[str, Any]) -> "Settings":
        spoiling = [name for name in ("line", *LINE_FLAGS) if name in asked]
        if spoiling and "voice" not in asked:
            raise LinesimError(f"{flag(spoiling[0])} spoils a real call. Add --voice to place one.")
        for name in () if "voice" in asked else CALL_FLAGS:
            if config.getoption(f"linesim_{name}"):
                raise LinesimError(f"{flag(name)} applies only to a real call. Add --voice to place one.")
        paths = [_path(config, "goldens", each) for each in asked.get("goldens", [])]
        arguments = (config.invocation_params.dir / each.partition("::")[0] for each in config.args)
        named = [path for path in arguments if path.suffix.lower() in SUFFIXES and path.is_file()]
        inside = [path / CONFIG_FILE_NAME if path.is_dir() else path for path in (*paths, *named)]
        run_flags = {name: asked[name] for name in _RUN_SETTINGS if name in asked}
        project = with_settings(
            anchored_project(inside, asked.get("agent", [])),
            run_flags | ({"model_judge": False} if "no_model_judge" in asked else {}),
        )
        lines = resolve_lines(
            project, asked.get("line", []), {name: asked[name] for name in LINE_FLAGS if name in asked}
        )
        parse_faults(faults := asked.get("fault", []))
        request = Request(
            project, "voice" in asked, asked.get("agent", []), lines, asked.get("agent_log"), faults
        )
        return cls(
            request,
            open_stage(request),
            paths or [project.folder / "goldens"],
            named,
            asked.get("tag", []),
            asked.get("label"),
            _path(config, "out", asked["out"]) if "out" in asked else None,
        )


def in_pytest_terms(error: LinesimError, secrets: Secrets | None = None) -> str:
    """Messages name the command line's flags, which have a prefix here."""
    message = printable((secrets or Secrets(os.environ)).redact(str(error)))
    return _FLAG.sub(lambda found: f"--linesim{found[1][1:]}", message)


def _path(config: pytest.Config, name: str, written: str) -> Path:
    """One from the ini file is relative to that file."""
    in_file = config.inipath is not None and not config.getoption(f"linesim_{name}")
    folder = config.inipath.parent if config.inipath and in_file else config.invocation_params.dir
    return Path(os.path.normpath(folder / Path(written).expanduser()))
