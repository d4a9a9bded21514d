"""The project: the nearest folder with a linesim.toml, or else the current one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.config.model import Config
from linesim.config.secrets import Secrets, UnsetVariable
from linesim.errors import nearest
from linesim.userfiles.document import Document, ModelT, Place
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
        return cls(folder, config, Secrets.from_environment(folder / ".env"), document)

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
