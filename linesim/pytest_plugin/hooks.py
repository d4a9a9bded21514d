"""The hooks of a session that has asked for goldens."""

from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.pytest_plugin.items import (
    NOTE_PROPERTY,
    STATUS_PROPERTY,
    FileWithoutGoldens,
    GoldenFile,
    GoldenItem,
)
from linesim.pytest_plugin.session import GoldenSession, in_pytest_terms
from linesim.reports.gate import ALL_QUARANTINED, gate_notes
from linesim.reports.text import one_line
from linesim.scenarios.documents import SUFFIXES
from linesim.scenarios.files import golden_files
from linesim.scenarios.load import check_tags, fits_tags, load_goldens

# With these options of pytest's, the user chooses which tests run, or asks that none does.
_NARROWING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")
_LISTING = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "cacheshow")


class GoldenHooks:
    """Collects golden files, and fails a session that did not check what it was asked to."""

    def __init__(self, config: pytest.Config, asked: dict[str, Any]) -> None:
        self._unchecked: str | None = None
        self._notes: dict[str, None] = {}
        try:
            self._session = session = GoldenSession(config, asked)
            self._plan, self._store = session.plan, session.runner.store
            self._files = _find_goldens(session, required=not _has_paths(config) or "goldens" in asked)
            self._not_goldens = _used_by_goldens(session.named_files, self._files)
            self._agents = self._plan.project.secrets.redact(", ".join(self._plan.agent_names))
        except LinesimError as error:
            raise pytest.UsageError(in_pytest_terms(error)) from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Give each xdist worker the run's id, so that all of them write to one run."""
        node.workerinput["linesim_run"] = self._session.runner.run_id

    def pytest_report_header(self) -> list[str]:
        lines = (
            [line.in_words() for line in self._plan.lines]
            if self._plan.spec.voice
            else ["none: this is a text run"]
        )
        return [f"linesim agent: {self._agents}", *(f"linesim line: {line}" for line in lines)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Where no path was given, `testpaths` must not hide the goldens."""
        config = session.config
        if not _has_paths(config):
            roots = [Path(each).absolute() for each in config.args]
            hidden = [path for path in self._session.paths if not any(map(path.is_relative_to, roots))]
            config.args += map(str, hidden)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """`norecursedirs` must not hide a folder of goldens with a name such as "build"."""
        is_hidden = (
            any(fnmatch(collection_path.name, pattern) for pattern in config.getini("norecursedirs"))
            and any(map(collection_path.is_relative_to, self._session.paths))
            and any(file.is_relative_to(collection_path) for file in self._files)
            and collection_path not in [Path(each).absolute() for each in config.getoption("ignore") or ()]
        )
        return False if is_hidden else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.File | None:
        named = file_path.suffix.lower() in SUFFIXES and parent.session.isinitpath(file_path)
        if named and file_path.resolve() in self._not_goldens:
            return FileWithoutGoldens.from_parent(parent, path=file_path)
        if named or file_path in self._files:
            return GoldenFile.from_parent(parent, path=file_path, golden_session=self._session)
        return None

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if (spec := self._plan.spec).tags or spec.exclude_tags:
            others = {
                item
                for item in items
                if isinstance(item, GoldenItem)
                and not fits_tags(item.test.loaded.golden, spec.tags, spec.exclude_tags)
            }
            config.hook.pytest_deselected(items=list(others))
            items[:] = [item for item in items if item not in others]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        tests = [item.test for item in session.items if isinstance(item, GoldenItem)]
        self._session.required = [test.key for test in tests for _ in test.iterations]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._notes |= {str(note): None for name, note in report.user_properties if name == NOTE_PROPERTY}

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(
        self, report: pytest.TestReport
    ) -> tuple[str, str, tuple[str, dict[str, bool]]] | None:
        """Count a golden that held only on a retry apart from those that passed."""
        if report.when == "call" and report.passed and (STATUS_PROPERTY, "flaky") in report.user_properties:
            return "flaky", "R", ("FLAKY", {"yellow": True})
        return None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        has_passed = session.exitstatus == pytest.ExitCode.OK
        try:
            self._session.close()
        except LinesimError as error:
            self._unchecked = (
                f"its run could not be stored. {in_pytest_terms(error, self._plan.project.secrets)}"
            )
        else:
            if has_passed and not hasattr(session.config, "workerinput") and _runs_tests(session.config):
                self._unchecked = self._why_unchecked(session.config)
        if has_passed and self._unchecked:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for note in self._notes:
            terminalreporter.write_line(one_line(f"linesim: note: {note}"), yellow=True)
        if self._store.run_file.exists():
            run = self._store.load_run()
            for gate_note in gate_notes(run):
                terminalreporter.write_line(one_line(f"linesim: {gate_note}"), yellow=True)
            for reason, count in Counter(
                check.reason for call in run.calls for check in call.skipped_checks
            ).items():
                line = f"linesim: {pluralise(count, 'check')} skipped, since {reason}"
                terminalreporter.write_line(one_line(line), yellow=True)
            terminalreporter.write_line(f"linesim: the run is in {self._store.folder}")
        elif not self._unchecked and _runs_tests(terminalreporter.config):
            terminalreporter.write_line("linesim: no golden was run", yellow=True)
        if self._unchecked:
            terminalreporter.write_line(f"linesim: the session fails, because {self._unchecked}", red=True)

    def _why_unchecked(self, config: pytest.Config) -> str | None:
        """Say why a session in which no test failed has not checked what it was asked to."""
        if self._store.run_file.exists():
            if (run := self._store.load_run()).is_all_quarantined:
                return f"{ALL_QUARANTINED}."
            is_all_skipped = {call.verdict for call in run.calls} == {"skipped"}
            return "every golden was skipped, so nothing was checked." if is_all_skipped else None
        is_typed = any(str(each).startswith("--linesim-") for each in config.invocation_params.args)
        is_narrowed = any(config.getoption(name, None) for name in _NARROWING)
        if (is_typed or not _has_paths(config)) and not is_narrowed:
            return "no golden was run. Name the goldens among the paths, and their folder with --linesim-goldens."
        return None


def _find_goldens(session: GoldenSession, *, required: bool) -> set[Path]:
    """Return the files that `linesim test` would read, and refuse a tag that none of their goldens has."""
    try:
        files = golden_files(session.paths)
    except LinesimError as error:
        if required:
            raise LinesimError(f"{error} Say where the goldens are with --linesim-goldens.") from None
        files = []
    tags = [*session.plan.spec.tags, *session.plan.spec.exclude_tags]
    if tags and (everything := [*files, *session.named_files]):
        check_tags(load_goldens(everything), tags)
    return set(files)


def _used_by_goldens(named: list[Path], goldens: set[Path]) -> set[Path]:
    """Return those of the named files that are defaults or parts of another, as a shell's pattern may name them."""
    files = golden_files([*goldens, *named]) if named else []
    return {file.resolve() for file in named} - {file.resolve() for file in files}


def _has_paths(config: pytest.Config) -> bool:
    return config.args_source == config.ArgsSource.ARGS


def _runs_tests(config: pytest.Config) -> bool:
    return not any(config.getoption(name, None) for name in _LISTING)
