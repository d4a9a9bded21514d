"""Gathers the calls' artifacts, and writes the index last."""

from collections.abc import Sequence
from pathlib import Path

from linesim.config.project import Project
from linesim.errors import LinesimError


def write_evidence(run_folder: Path, out: Path, project: Project, calls: Sequence[str] = ()) -> None:
    raise LinesimError("Evidence cannot be written yet.")
