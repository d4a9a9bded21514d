"""Looks the names in an order up in the daemon's own project. A name is never opened as a path, or dialled."""

from collections.abc import Sequence
from pathlib import Path

from linesim.config.project import Project
from linesim.daemon.orders import Order
from linesim.errors import LinesimError, nearest
from linesim.line.conditions import SETTINGS
from linesim.line.noise import KINDS
from linesim.runs.agents import is_demo
from linesim.runs.casting import persona_folders
from linesim.scenarios.load import SUFFIXES, Found, load_goldens, select
from linesim.transports.servers import ADDRESSES


def check_agents(project: Project, names: Sequence[str]) -> None:
    config = project.config
    for name in names:
        if name in config.agents:
            continue
        if not is_demo(project, name) or name.partition(":")[2] not in ("", *ADDRESSES):
            hint = nearest(name, config.agents or ["demo"])
            raise LinesimError(
                f'The daemon dials only the agents named in its linesim.toml, not "{name}". {hint}'
            )
        if config.agents and config.default_agent != "demo":
            raise LinesimError(
                "The demo agent is called only where no agent is configured, or where it is the default_agent. "
                + nearest("", config.agents)
            )


def check_line(settings: dict[str, str]) -> None:
    for name in settings.keys() - SETTINGS.keys():
        raise LinesimError(f'A line has no setting "{name}". {nearest(name, SETTINGS)}')
    if "noise" in settings and {kind.strip().lower() for kind in settings["noise"].split(",")} - set(KINDS):
        raise LinesimError(
            f"The daemon opens no file that a request names, so --noise takes a kind: {', '.join(KINDS)}. "
            "For a recording, name a line that has it in the daemon's linesim.toml."
        )


def chosen_goldens(project: Project, order: Order) -> list[Found]:
    goldens = load_goldens([project.folder / "goldens"])
    known = {found.golden.name.casefold(): found for found in goldens}
    for name in order.goldens:
        if name.casefold() not in known:
            hint = nearest(name, [found.golden.name for found in goldens])
            raise LinesimError(f'There is no golden "{name}" in the daemon\'s goldens/. {hint}')
    if order.goldens:
        fitting = {found.golden.name for found in select(goldens, order.grep, order.tags, None)}
        goldens = [known[name] for name in dict.fromkeys(map(str.casefold, order.goldens))]
        for found in goldens:
            if found.golden.name not in fitting:
                raise LinesimError(
                    f'The golden "{found.golden.name}" is named, but "tags" or "grep" leave it out. '
                    "Remove the name, or widen the filter."
                )
        return goldens[: order.max_cases]
    return select(goldens, order.grep, order.tags, order.max_cases)


def persona_file(project: Project, name: str) -> Path:
    files = [file for folder in persona_folders(project) for file in sorted(folder.glob("*"))]
    known = {file.stem.casefold(): file for file in reversed(files) if file.suffix.lower() in SUFFIXES}
    if name.casefold() not in known:
        raise LinesimError(f'There is no persona "{name}" in the daemon\'s personas/. {nearest(name, known)}')
    return known[name.casefold()]
