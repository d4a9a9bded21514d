"""The hooks of a session that has asked for goldens."""

from collections import Counter
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from linesim.errors import LinesimError
from linesim.pytest_plugin.calling import Calling
from linesim.pytest_plugin.items import Context, GoldenFile, GoldenItem
from linesim.pytest_plugin.settings import Settings, in_pytest_terms
from linesim.record.run import CaseKey
from linesim.record.store import HOME, RunStore, new_run_id
from linesim.record.summary import skipped_checks
from linesim.reports.text import one_line, pluralise
from linesim.scenarios.load import SUFFIXES, check_tags, golden_files, load_goldens

# With these options of pytest's, the user chooses which tests run, or asks that none does.
_NARROWING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")
_LISTING = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "cacheshow")


class Goldens:
    def __init__(self, config: pytest.Config, asked: dict[str, Any]) -> None:
        from_controller = getattr(config, "workerinput", {}).get("linesim_run")
        self._run_id: str = from_controller or new_run_id(datetime.now(UTC))
        self._planned: list[CaseKey] = []
        self._calling: Calling | None = None
        self._unchecked: str | None = None
        try:
            self._settings = settings = Settings.of(config, asked)
            self._folder = settings.out or settings.project.folder / HOME / "runs" / self._run_id
            self._store = RunStore(self._folder, settings.project.secrets)
            if from_controller is None:
                self._store.check_free()
            self._files = _find_goldens(settings, required=not _has_paths(config) or "goldens" in asked)
            self._agents = settings.project.secrets.redact(", ".join(settings.request.names))
        except LinesimError as error:
            raise pytest.UsageError(in_pytest_terms(error)) from None
        self._context = Context(settings, self._start_calling, {})

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """xdist's workers all write to one run."""
        node.workerinput["linesim_run"] = self._run_id

    def pytest_report_header(self) -> list[str]:
        request = self._settings.request
        lines = (
            [line.in_words() for line in request.lines] if request.voice else ["none: goldens are written"]
        )
        return [f"linesim agent: {self._agents}", *(f"linesim line: {line}" for line in lines)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Where no path was given, `testpaths` must not hide the goldens."""
        config = session.config
        if not _has_paths(config):
            roots = [Path(each).absolute() for each in config.args]
            hidden = [path for path in self._settings.paths if not any(map(path.is_relative_to, roots))]
            config.args += map(str, hidden)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """`norecursedirs` must not hide a folder of goldens with a name such as "build"."""
        is_hidden = (
            any(fnmatch(collection_path.name, pattern) for pattern in config.getini("norecursedirs"))
            and any(map(collection_path.is_relative_to, self._settings.paths))
            and any(file.is_relative_to(collection_path) for file in self._files)
            and collection_path not in [Path(each).absolute() for each in config.getoption("ignore") or ()]
        )
        return False if is_hidden else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> GoldenFile | None:
        named = file_path.suffix.lower() in SUFFIXES and parent.session.isinitpath(file_path)
        if named or file_path in self._files:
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

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._calling is not None:
            self._calling.close()
        is_worker = hasattr(session.config, "workerinput")
        if session.exitstatus == pytest.ExitCode.OK and not is_worker and _runs_tests(session.config):
            self._unchecked = self._why_unchecked(session.config)
            if self._unchecked:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._store.run_file.exists():
            calls = self._store.load_run().calls
            for reason, count in Counter(
                check.reason for call in calls for check in skipped_checks(call)
            ).items():
                line = f"linesim: {pluralise(count, 'check')} skipped, since {reason}"
                terminalreporter.write_line(one_line(line), yellow=True)
            terminalreporter.write_line(f"linesim: the run is in {self._folder}")
        elif not self._unchecked and _runs_tests(terminalreporter.config):
            terminalreporter.write_line("linesim: no golden was run", yellow=True)
        if self._unchecked:
            terminalreporter.write_line(f"linesim: the session fails, because {self._unchecked}", red=True)

    def _why_unchecked(self, config: pytest.Config) -> str | None:
        """Says why a session in which no test failed has not checked what it was asked to."""
        if self._store.run_file.exists():
            is_all_skipped = {call.verdict for call in self._store.load_run().calls} == {"skipped"}
            return "every golden was skipped, so nothing was checked." if is_all_skipped else None
        is_typed = any(str(each).startswith("--linesim-") for each in config.invocation_params.args)
        is_narrowed = any(config.getoption(name, None) for name in _NARROWING)
        if (is_typed or not _has_paths(config)) and not is_narrowed:
            return "no golden was run. Name the goldens among the paths, and their folder with --linesim-goldens."
        return None

    def _start_calling(self) -> Calling:
        self._calling = self._calling or Calling(self._settings, self._run_id, self._planned)
        return self._calling


def _find_goldens(settings: Settings, *, required: bool) -> set[Path]:
    """Returns the files that `linesim test` would read, and refuses a tag that none of their goldens has."""
    try:
        files = golden_files(settings.paths)
    except LinesimError as error:
        if required:
            raise LinesimError(f"{error} Say where the goldens are with --linesim-goldens.") from None
        files = []
    if settings.tags and (everything := [*files, *settings.named]):
        check_tags(load_goldens(everything), settings.tags)
    return set(files)


def _has_paths(config: pytest.Config) -> bool:
    return config.args_source == config.ArgsSource.ARGS


def _runs_tests(config: pytest.Config) -> bool:
    return not any(config.getoption(name, None) for name in _LISTING)
