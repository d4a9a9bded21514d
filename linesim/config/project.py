"""Finds and opens the project, which is the nearest folder with a linesim.toml, or else the current folder."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.config.model import Config
from linesim.config.schedule import Schedule
from linesim.config.secrets import Secrets, UnsetVariable
from linesim.errors import LinesimError, suggest_name
from linesim.line.conditions import (
    LINE_SETTINGS,
    PRESETS,
    Line,
    is_capture,
    missing_prerequisite,
    parse_setting,
)
from linesim.userfiles.loaders import load_toml
from linesim.userfiles.validation import Document, KeyPath, ModelT, normalise_key

CONFIG_FILE_NAME = "linesim.toml"


@dataclass(frozen=True)
class Project:
    """A project's folder, its configuration and its secrets."""

    folder: Path
    config: Config
    secrets: Secrets
    document: Document

    @classmethod
    def find(cls, files: Iterable[Path] = (), agents: Collection[str] = ()) -> "Project":
        """Find the project above the current folder, or above `files`, which are a run's goldens or personas.

        If there are several, take the one that has the `agents` that were asked for, or else the only one
        that configures an agent.
        """
        starts = dict.fromkeys([Path(), *(file.parent for file in files)])
        projects = [cls.open(folder) for folder in dict.fromkeys(map(_nearest_folder, starts)) if folder]
        matching = [
            each for each in projects if any(not agents or name in agents for name in each.config.agents)
        ]
        if len(matching) > 1 and not agents:
            first, second = (each.document.path for each in matching[:2])
            raise LinesimError(
                f"Both {first} and {second} apply to this run, and each configures an agent. "
                "Run one project's files from its own folder, or name the agent with --agent."
            )
        return next(iter(matching or projects), None) or cls.open(Path())

    @classmethod
    def open(cls, folder: Path) -> "Project":
        path = folder / CONFIG_FILE_NAME
        document = load_toml(path) if path.is_file() else Document(path, {}, {})
        config = document.read(Config, document.data)
        if config.default_agent not in (None, "demo", *config.agents):
            hint = suggest_name(str(config.default_agent), config.agents)
            raise document.error(("default_agent",), f"there is no [agents.{config.default_agent}]. {hint}")
        project = cls(folder, config, Secrets.from_environment(folder / ".env"), document)
        for name in config.lines:
            project.line(name)
        for name, schedule in config.schedules.items():
            project._check_schedule(name, schedule)
        return project

    def line(self, name: str, folder: Path = Path()) -> Line:
        """Return the line of this name from linesim.toml, or else the preset, or the capture at this path."""
        if (own := {each.lower(): each for each in self.config.lines}.get(name.lower())) is not None:
            try:
                return _parse_line(self.config.lines[own], own, self.folder)
            except _BadSetting as error:
                raise self.document.error(("lines", own, error.key), str(error)) from None
        if is_capture(name):
            try:
                return Line(name=name, capture=parse_setting("capture", name, folder))
            except ValueError as error:
                raise LinesimError(f"The line {name}: {error}") from None
        if name.lower() not in PRESETS:
            hint = suggest_name(name, [*PRESETS, *self.config.lines])
            raise LinesimError(f'There is no line "{name}". {hint}')
        return PRESETS[name.lower()]

    def resolve_line(self, line: str | dict[str, Any], folder: Path) -> Line:
        """Return the line that a golden or a persona gives, by name or as settings."""
        return self.line(line, folder) if isinstance(line, str) else _parse_line(line, None, folder)

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def webhook_url(self, schedule: str) -> str:
        """Return a schedule's `notify` URL. Anyone who has the URL can post to it, so all of it is a secret."""
        place = ("schedules", schedule, "notify")
        url = str(self._expand(self.config.schedules[schedule].notify, place)).strip()
        self.secrets.register(url)
        if not re.match(r"(?i)https?://[^/\s]", url):
            raise self.document.error(place, '"notify": its variable should hold an http or https URL.')
        return url

    def expand_variables(self, part: ModelT, place: KeyPath) -> ModelT:
        """Return the part with each ${NAME} expanded. Only the parts that a run uses need their variables set."""
        return self.document.read(type(part), self._expand(part.model_dump(exclude_unset=True), place), place)

    def _check_schedule(self, name: str, schedule: Schedule) -> None:
        def error(key: str, cause: str) -> LinesimError:
            # The file may have the key in the singular, such as "line" for "lines".
            typed = key if ("schedules", normalise_key(name), key) in self.document.lines else key[:-1]
            return self.document.error(("schedules", name, typed), cause)

        if not re.fullmatch(r"\w[\w .-]{0,63}", name):
            raise error("", "a schedule's name is up to 64 letters, digits, spaces, dots and dashes.")
        for agent in schedule.agents:
            if agent not in self.config.agents and agent.partition(":")[0] != "demo":
                hint = suggest_name(agent, self.config.agents)
                raise error("agents", f"there is no [agents.{self.secrets.redact(agent)}]. {hint}")
        for line in schedule.lines:
            if is_capture(line):
                raise error("lines", f'name a line that has the capture: [lines.NAME] capture = "{line}"')
            try:
                self.line(line)
            except LinesimError as failure:
                raise error("lines", str(failure)) from None

    def _expand(self, value: Any, place: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: self._expand(inner, (*place, key)) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._expand(inner, place) for inner in value]
        try:
            return self.secrets.expand(value) if isinstance(value, str) else value
        except UnsetVariable as error:
            raise self.document.error(place, str(error)) from None


def _nearest_folder(start: Path) -> Path | None:
    """Return the first folder from `start` upward that has a linesim.toml, relative to the current one."""
    start = Path(os.path.normpath(start.absolute()))
    for folder in (start, *start.parents):
        if (folder / CONFIG_FILE_NAME).is_file():
            return Path(os.path.relpath(folder))
    return None


class _BadSetting(LinesimError):
    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def _parse_line(settings: dict[str, Any], name: str | None, folder: Path) -> Line:
    typed, line = {str(normalise_key(key)): value for key, value in settings.items()}, Line(name=name)
    for key, value in typed.items():
        if key not in LINE_SETTINGS:
            raise _BadSetting(key, f'unknown key "{key}". {suggest_name(key, LINE_SETTINGS)}')
        try:
            line = line.changed(**{LINE_SETTINGS[key]: parse_setting(key, value, folder)})
        except (ValueError, LinesimError) as error:
            raise _BadSetting(key, f'"{key}": {error}') from None
    for key in typed:
        if needed := missing_prerequisite(key, line):
            raise _BadSetting(key, f'"{key}": it does nothing by itself. Add "{needed}".')
    return line
