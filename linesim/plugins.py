"""Registries of named implementations, which other packages extend through entry points."""

import pkgutil
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from linesim.errors import LinesimError, suggest_name

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps names to objects that are imported on first use.

    `builtin` gives each of linesim's own as "module:attribute". Plugins add to them through the entry point group
    `group`. Reading entry points is slow, so it waits until a name is not built in or all names are wanted.
    """

    def __init__(self, group: str, builtin: Mapping[str, str]) -> None:
        self._group, self._builtin = group, builtin
        self._loaded: dict[str, T] = {}

    def names(self) -> list[str]:
        """Return the built-in names in their given order, and then the plugins' names in alphabetical order."""
        return [*self._builtin, *sorted(self._plugins)]

    def is_builtin(self, name: str) -> bool:
        return name in self._builtin

    def __contains__(self, name: object) -> bool:
        return name in self._builtin or name in self._plugins

    def __getitem__(self, name: str) -> T:
        """Return the object of this name. Raise `LinesimError` if there is none, or if its plugin fails to load."""
        if name not in self._loaded:
            builtin = self._builtin.get(name)
            self._loaded[name] = pkgutil.resolve_name(builtin) if builtin else self._load_plugin(name)
        return self._loaded[name]

    def plugin_error(self, name: str, problem: str) -> LinesimError:
        """Return an error that names the package behind a faulty plugin. `problem` follows "but"."""
        return self._error(self._plugins[name], problem)

    @cached_property
    def _plugins(self) -> dict[str, "EntryPoint"]:
        from importlib.metadata import entry_points

        plugins: dict[str, EntryPoint] = {}
        for entry in entry_points(group=self._group):
            if entry.name in self._builtin:
                raise self._error(entry, "that name is built into linesim")
            if entry.name in plugins:
                raise self._error(entry, f"so does the package {_package_name(plugins[entry.name])}")
            plugins[entry.name] = entry
        return plugins

    def _load_plugin(self, name: str) -> T:
        if name not in self._plugins:
            raise LinesimError(f'There is no "{name}" in {self._group}. {suggest_name(name, self.names())}')
        try:
            loaded: T = self._plugins[name].load()
        except Exception as error:
            raise self.plugin_error(name, f"it failed to load ({type(error).__name__}: {error})") from None
        return loaded

    def _error(self, entry: "EntryPoint", problem: str) -> LinesimError:
        return LinesimError(
            f'The package {_package_name(entry)} adds "{entry.name}" to {self._group}, but {problem}. '
            "Update or uninstall that package."
        )


def _package_name(entry: "EntryPoint") -> str:
    return entry.dist.name if entry.dist else entry.module
