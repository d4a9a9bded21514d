"""Keeps the daemon's project up to date, so that a job behaves as the same run at the command line would."""

import contextlib
import logging
import sys
import time
from pathlib import Path

import linesim
from linesim.config.project import CONFIG_FILE_NAME, Project
from linesim.errors import LinesimError, internal_error

_log = logging.getLogger("linesim.daemon")


class ProjectLoader:
    """Reloads the project when its files change."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._stamps = self._file_stamps()
        self.project = Project.open(self.folder)
        """The last version of the project that could be read."""
        self.problem: str | None = None
        self._imported_s: dict[Path, float] = {}
        self._checked_s = time.time()

    def refresh(self) -> None:
        """Read linesim.toml and .env again if they have changed."""
        stamps = self._file_stamps()
        if stamps != self._stamps or self.problem:
            try:
                self._check_config_present()
                self.project, self.problem = Project.open(self.folder), None
            except Exception as error:
                cause = error if isinstance(error, LinesimError) else internal_error(error)
                self.problem = self.project.secrets.redact(str(cause))
            if stamps != self._stamps:
                _log.info("Read the settings again. %s", self.problem or "")
            self._stamps = stamps

    def _check_config_present(self) -> None:
        """Refuse a deleted linesim.toml. It would read as an empty one, and the schedules would silently stop."""
        file = self.folder / CONFIG_FILE_NAME
        if self.project.document.data and not file.is_file():
            raise LinesimError(f"{file} was deleted or moved. Put it back, or restart `linesim serve`.")

    def current(self) -> Project:
        self.refresh()
        if self.problem:
            raise LinesimError(self.problem)
        return self.project

    def check_imports_unchanged(self) -> None:
        """Refuse to run the project's stale code, which could pass what is now broken. Python cannot reload it."""
        now_s = time.time()
        for file in self._project_modules():
            self._imported_s.setdefault(file, self._checked_s)
        self._checked_s = now_s
        for file, imported_s in self._imported_s.items():
            if not file.exists() or now_s >= file.stat().st_mtime > imported_s:
                raise LinesimError(
                    f"{file} has changed since the daemon imported it. Restart `linesim serve`."
                )

    def _project_modules(self) -> list[Path]:
        names = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        inside = [
            Path(name) for name in names if isinstance(name, str) and name.startswith(f"{self.folder}/")
        ]
        installed = (Path(linesim.__file__).parent, Path(sys.prefix), Path(sys.base_prefix))
        others = [folder for folder in installed if not self.folder.is_relative_to(folder)]
        return [file for file in inside if not any(map(file.is_relative_to, others))]

    def _file_stamps(self) -> dict[str, tuple[int, int]]:
        stamps = {}
        for name in (CONFIG_FILE_NAME, ".env"):
            with contextlib.suppress(OSError):
                status = (self.folder / name).stat()
                stamps[name] = status.st_mtime_ns, status.st_size
        return stamps
