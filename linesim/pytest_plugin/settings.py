"""What pytest's options and ini settings ask for, checked before anything is collected."""

import os
import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from linesim.config.project import Project
from linesim.config.secrets import Secrets
from linesim.demo.faults import known_faults
from linesim.errors import LinesimError
from linesim.reports.text import printable
from linesim.runs.flags import LINE_FLAGS, OTHER_FLAGS, REPEATED_FLAGS, RUN_FLAGS, SWITCHES, flag
from linesim.runs.rig import anchored_project
from linesim.runs.settings import lines_of, with_run_flags
from linesim.runs.stage import Request, Stage, open_stage

_NAMES = (*LINE_FLAGS, *OTHER_FLAGS, *REPEATED_FLAGS, *RUN_FLAGS, *SWITCHES)
_FLAG = re.compile(rf"(?<![\w-])({'|'.join(map(flag, _NAMES))})(?![\w-])")


@dataclass(frozen=True)
class Settings:
    request: Request
    staging: AbstractAsyncContextManager[Stage]
    paths: list[Path]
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
        run_flags = {
            name: asked[name] for name in (*RUN_FLAGS, "trace", "allow_missing_credentials") if name in asked
        }
        project = with_run_flags(
            anchored_project(), run_flags | ({"model_judge": False} if "no_model_judge" in asked else {})
        )
        lines = lines_of(
            project, asked.get("line", []), {name: asked[name] for name in LINE_FLAGS if name in asked}
        )
        known_faults(faults := asked.get("fault", []))
        request = Request(
            project, "voice" in asked, asked.get("agent", []), lines, asked.get("agent_log"), faults
        )
        return cls(
            request,
            open_stage(request),
            [_path(config, "goldens", each) for each in asked.get("goldens", [])]
            or [project.folder / "goldens"],
            asked.get("tag", []),
            asked.get("label"),
            _path(config, "out", asked["out"]) if "out" in asked else None,
        )


def in_pytest_terms(error: LinesimError, secrets: Secrets | None = None) -> str:
    """Messages name the command line's flags, which have a prefix here."""
    message = printable((secrets or Secrets(os.environ)).strike(str(error)))
    return _FLAG.sub(lambda found: f"--linesim{found[1][1:]}", message)


def _path(config: pytest.Config, name: str, written: str) -> Path:
    """One from the ini file is relative to that file."""
    in_file = config.inipath is not None and not config.getoption(f"linesim_{name}")
    folder = config.inipath.parent if config.inipath and in_file else config.invocation_params.dir
    return Path(os.path.normpath(folder / Path(written).expanduser()))
