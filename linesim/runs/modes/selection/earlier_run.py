"""Rebuilds the spec and the goldens of a stored run, under the options that may be given with `--failed`."""

from collections.abc import Sequence
from pathlib import Path

from linesim.config.options import SETTINGS, flag
from linesim.config.project import Project
from linesim.config.secrets import REDACTED
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.line.acoustics import NOISE_KINDS
from linesim.record.reader import open_call
from linesim.record.run import Run
from linesim.record.store import call_folder
from linesim.runs.agents import is_demo
from linesim.runs.settings import stored_settings
from linesim.scenarios.load import LoadedGolden, load_goldens

_KEPT_SETTINGS = {
    "seed",
    "iterations",
    "today",
    "fail_flaky",
    *(each.target for each in SETTINGS.values() if each.replay),
}
_INSTEAD = {
    "soak": "Its failures have their replay commands in `linesim runs show`.",
    "margin": "A margin search breaks calls on purpose.",
    "simulate": "Run `linesim simulate` again with its seed.",
    "import": "Make a call a golden with `linesim runs promote`.",
}


def check_repeatable(run: Run) -> None:
    if run.menu is not None:
        raise LinesimError(
            f"The run {run.id} explored a menu, and has no goldens. Give --failed another run's id."
        )
    if run.kind != "test":
        raise LinesimError(
            f"--failed repeats a run of `linesim test`, and {run.id} is of the kind {run.kind}. "
            f"{_INSTEAD[run.kind]} For another run, give --failed its id."
        )
    if run.finished is None:
        raise LinesimError(
            f"The run {run.id} has not finished. Wait for it, or give --failed another run's id."
        )
    if run.interrupted and run.setup.shard is not None:
        raise LinesimError(
            f"The run {run.id} is shard {run.setup.shard}, and was interrupted. Run that shard again."
        )
    if run.interrupted and run.setup.failures_of is not None:
        raise LinesimError(
            f"The run {run.id} was interrupted while it repeated another's failures. "
            f"Give --failed {run.setup.failures_of} to repeat them all."
        )


def with_asked_agents(project: Project, run: Run, asked: Sequence[str]) -> Run:
    """Return the run with only the agents that are asked for. One agent may stand in for the run's only one."""
    names = list(map(project.secrets.redact, asked))
    had = list(
        dict.fromkeys([*map(project.secrets.redact, run.setup.agents), *(each.agent for each in run.results)])
    )
    if not names:
        return run
    if len(names) == 1 and len(had) <= 1:
        results = [each.model_copy(update={"agent": names[0]}) for each in run.results]
        calls = [each.model_copy(update={"agent": names[0]}) for each in run.calls]
        return run.model_copy(update={"results": results, "calls": calls})
    for name in (name for name in names if name not in had):
        raise LinesimError(f'The run {run.id} did not call "{name}". Give --agent one of: {", ".join(had)}.')
    return run.model_copy(update={"results": [each for each in run.results if each.agent in names]})


def repeated_spec(project: Project, run: Run, asked: RunSpec, goldens: Sequence[LoadedGolden]) -> RunSpec:
    """Return the run's spec under the asked one. Settings that do not shape a call come from today's linesim.toml."""
    setup = run.setup
    if asked.voice and not setup.voice:
        raise LinesimError(f"The run {run.id} was in text, and so is its repeat. Leave out --voice.")
    has_providers = not setup.voice and any(loaded.providers for loaded in goldens)
    called = [] if has_providers else list(dict.fromkeys(result.agent for result in run.results))
    agents = asked.agents or setup.agents or called
    kept = {name: value for name, value in stored_settings(project, run).items() if name in _KEPT_SETTINGS}
    if (
        kept.get("iterations") == project.config.run.iterations != 1
    ):  # It was no flag, so a golden's own comes first.
        del kept["iterations"]
    spec = setup.changed(settings=kept | {"recognise": 1, "pass_rate": 1})
    spec = spec if setup.voice else spec.without_call_settings()
    spec = spec.changed(
        label=asked.label,
        paths=[str(project.folder / path) for path in setup.paths],
        agents=agents,
        agent_log=asked.agent_log or setup.agent_log,
        faults=asked.faults or (setup.faults if any(is_demo(project, name) for name in agents) else []),
        prompt=asked.prompt or (setup.prompt and str(project.folder / setup.prompt)),
        line={name: _with_paths(project, name, value) for name, value in setup.line.items()},
        settings=spec.settings | asked.settings,
        cluster=asked.cluster,
    )
    for name, value in {"agent": spec.agents, "agent_log": spec.agent_log, **spec.settings}.items():
        if REDACTED in str(value):
            raise LinesimError(
                f"A secret was redacted from that run's {flag(name)}. Give {flag(name)} again."
            )
    return spec


def load_current_goldens(project: Project, run: Run, folder: Path) -> list[LoadedGolden]:
    """Load what is now in the run's files and folders, and in the files of its failed calls.

    A merged run was written on other machines, so only its paths inside the project are opened.
    """
    failed = {call.name: call for call in run.calls if call.verdict in ("broken", "not_judged")}
    sources = dict.fromkeys(
        filter(None, (open_call(call_folder(folder, call.id)).source for call in failed.values()))
    )
    paths: list[Path] = []
    for path in (project.folder / each for each in [*(run.setup.paths or ["goldens"]), *sources]):
        is_allowed = not run.merged or path.resolve().is_relative_to(project.folder.resolve())
        if (
            is_allowed
            and path.exists()
            and not any(path.resolve().is_relative_to(each.resolve()) for each in paths)
        ):
            paths.append(path)
    return load_goldens(paths) if paths else []


def _with_paths(project: Project, setting: str, value: str) -> str:
    """A run's record has only the name of a noise recording or a capture."""

    def find(name: str) -> str:
        if setting == "noise" and name.strip().lower() in NOISE_KINDS:
            return name
        for path in (project.folder / "fixtures" / Path(name).name, project.folder / Path(name).name):
            if path.is_file():
                return str(path)
        raise LinesimError(f'The {setting} of that run, "{name}", cannot be found. Put it in fixtures/.')

    return ",".join(map(find, value.split(","))) if setting in ("noise", "capture") else value
