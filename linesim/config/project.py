"""The project: the nearest folder with a linesim.toml, or else the current one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.config.model import Config
from linesim.config.secrets import Secrets, UnsetVariable
from linesim.errors import LinesimError, nearest
from linesim.line.conditions import SETTINGS, Line, idle_setting, parse_setting
from linesim.line.presets import PRESETS
from linesim.userfiles.document import Document, ModelT, Place, plain_key
from linesim.userfiles.toml import load_toml

FILE_NAME = "linesim.toml"


@dataclass(frozen=True)
class Project:
    folder: Path
    config: Config
    secrets: Secrets
    document: Document

    @classmethod
    def find(cls) -> "Project":
        upward = (Path(*[".."] * steps) for steps in range(len(Path.cwd().parents) + 1))
        return cls.open(next((folder for folder in upward if (folder / FILE_NAME).is_file()), Path()))

    @classmethod
    def open(cls, folder: Path) -> "Project":
        path = folder / FILE_NAME
        document = load_toml(path) if path.is_file() else Document(path, {}, {})
        config = document.read(Config, document.data)
        if config.default_agent not in (None, "demo", *config.agents):
            hint = nearest(str(config.default_agent), config.agents)
            raise document.error(("default_agent",), f"there is no [agents.{config.default_agent}]. {hint}")
        project = cls(folder, config, Secrets.from_environment(folder / ".env"), document)
        for name in config.lines:
            project.line(name)
        return project

    def line(self, name: str) -> Line:
        """One from linesim.toml, or else a preset."""
        own = {each.lower(): each for each in self.config.lines}
        if name.lower() in own:
            return self._own_line(own[name.lower()])
        if name.lower() not in PRESETS:
            raise LinesimError(f'There is no line "{name}". {nearest(name, [*PRESETS, *self.config.lines])}')
        return PRESETS[name.lower()]

    def _own_line(self, name: str) -> Line:
        written = {str(plain_key(key)): value for key, value in self.config.lines[name].items()}
        line = Line(name=name)
        key = ""
        try:
            for key, value in written.items():
                if key not in SETTINGS:
                    raise LinesimError(f'unknown key "{key}". {nearest(key, SETTINGS)}')
                line = line.changed(**{SETTINGS[key]: parse_setting(key, value, self.folder)})
            for key in written:
                if needed := idle_setting(key, line):
                    raise ValueError(f'it does nothing by itself. Add "{needed}".')
        except (ValueError, LinesimError) as error:
            cause = f'"{key}": {error}' if isinstance(error, ValueError) else str(error)
            raise self.document.error(("lines", name, key), cause) from None
        return line

    def filled(self, part: ModelT, place: Place) -> ModelT:
        """The part with each ${NAME} filled in. Only parts that are used need their variables set."""
        return self.document.read(type(part), self._fill(part.model_dump(exclude_unset=True), place), place)

    def _fill(self, value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return {key: self._fill(inner, (*place, key)) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._fill(inner, place) for inner in value]
        try:
            return self.secrets.fill(value) if isinstance(value, str) else value
        except UnsetVariable as error:
            raise self.document.error(place, str(error)) from None
