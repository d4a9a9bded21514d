"""The hooks of a session that has asked for goldens."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from linesim.errors import LinesimError
from linesim.pytest_plugin.calling import Calling
from linesim.pytest_plugin.items import Context, GoldenFile, GoldenItem
from linesim.pytest_plugin.settings import Settings, in_pytest_terms
from linesim.record.run import Cell
from linesim.record.store import HOME, RunStore, new_run_id
from linesim.scenarios.load import SUFFIXES


class Goldens:
    def __init__(self, config: pytest.Config, asked: dict[str, Any]) -> None:
        from_controller = getattr(config, "workerinput", {}).get("linesim_run")
        self._run_id: str = from_controller or new_run_id(datetime.now(UTC))
        self._planned: list[Cell] = []
        self._calling: Calling | None = None
        try:
            self._settings = settings = Settings.of(config, asked)
            self._folder = settings.out or settings.project.folder / HOME / "runs" / self._run_id
            if from_controller is None:
                RunStore(self._folder, settings.project.secrets).check_free()
            if config.args_source != config.ArgsSource.ARGS or "goldens" in asked:
                self._check_paths()
        except LinesimError as error:
            raise pytest.UsageError(in_pytest_terms(error)) from None
        self._context = Context(settings, self._start_calling, {})

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """xdist's workers all write to one run."""
        node.workerinput["linesim_run"] = self._run_id

    def pytest_report_header(self) -> list[str]:
        request = self._settings.request
        agents = request.project.secrets.strike(", ".join(request.names))
        lines = (
            [line.in_words() for line in request.lines] if request.voice else ["none: goldens are written"]
        )
        return [f"linesim agent: {agents}", *(f"linesim line: {line}" for line in lines)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Where no path was given, `testpaths` must not hide the goldens."""
        config = session.config
        if config.args_source != config.ArgsSource.ARGS:
            roots = [Path(each).absolute() for each in config.args]
            hidden = [path for path in self._settings.paths if not any(map(path.is_relative_to, roots))]
            config.args += map(str, hidden)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> GoldenFile | None:
        named = file_path.suffix.lower() in SUFFIXES and parent.session.isinitpath(file_path)
        if named or any(_is_golden(file_path, path) for path in self._settings.paths):
            return GoldenFile.from_parent(parent, path=file_path, context=self._context)
        return None

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if wanted := {tag.casefold() for tag in self._settings.tags}:
            others = {
                item
                for item in items
                if isinstance(item, GoldenItem)
                and wanted.isdisjoint(map(str.casefold, item.trial.found.golden.tags))
            }
            config.hook.pytest_deselected(items=list(others))
            items[:] = [item for item in items if item not in others]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        trials = [item.trial for item in session.items if isinstance(item, GoldenItem)]
        self._planned = [trial.cell for trial in trials for _ in trial.iterations]

    def pytest_sessionfinish(self) -> None:
        if self._calling is not None:
            self._calling.close()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if (self._folder / "run.json").exists():
            terminalreporter.write_line(f"linesim: the run is in {self._folder}")
        elif not terminalreporter.config.option.collectonly:
            terminalreporter.write_line("linesim: no golden was run", yellow=True)

    def _check_paths(self) -> None:
        for path in self._settings.paths:
            if not any(file.is_file() and _is_golden(file, path) for file in (path, *path.rglob("*"))):
                raise LinesimError(f"No goldens in {path}. Say where they are with --linesim-goldens.")

    def _start_calling(self) -> Calling:
        self._calling = self._calling or Calling(self._settings, self._run_id, self._planned)
        return self._calling


def _is_golden(file: Path, root: Path) -> bool:
    if file.suffix.lower() not in SUFFIXES or not file.is_relative_to(root):
        return False
    return not any(part.startswith(".") for part in file.relative_to(root).parts)
