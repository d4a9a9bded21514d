"""The flags that the run commands share, declared once."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from linesim.cli import options
from linesim.cli.options import LineFlags, given
from linesim.config.options import CALL_FLAGS, flag
from linesim.errors import LinesimError

if TYPE_CHECKING:
    from linesim.cli.session import Output
    from linesim.config.project import Project
    from linesim.line.conditions import Line
    from linesim.runs.stage import Request
    from linesim.scenarios.load import LoadedGolden

_SETTINGS = (
    "iterations",
    "pass_rate",
    "concurrency",
    "seed",
    "tts",
    "caller_voice",
    "stt",
    "recognise",
    "sip_stack",
    "judge_model",
)


@dataclass(frozen=True)
class RunFlags:
    voice: Annotated[
        bool, typer.Option("--voice", help="Place real calls. Without it the run is written.")
    ] = False
    listen: options.Listen = False
    agent: options.Agents = None
    agent_log: options.AgentLog = None
    prompt: options.Prompt = None
    fault: options.Faults = None
    sip_stack: options.SipStack = None
    trace: options.Trace = False
    iterations: options.Iterations = None
    pass_rate: options.PassRate = None
    concurrency: options.Concurrency = None
    seed: options.Seed = None
    tts: options.Tts = None
    caller_voice: options.CallerVoice = None
    stt: options.Stt = None
    recognise: options.Recognise = None
    judge_model: options.JudgeModel = None
    no_model_judge: options.NoModelJudge = False
    allow_missing_credentials: options.AllowMissing = False
    black_box: options.BlackBox = False
    label: options.Label = None
    out: options.Out = None
    json: options.Json = False
    junit: options.Junit = None
    tui: options.Tui = False
    daemon: options.Daemon = None
    cluster: options.Cluster = None
    explain: options.Explain = False
    baseline: options.Baseline = None

    @property
    def spoken(self) -> bool:
        return self.voice or self.listen

    def refuse(self, cures: dict[str, str], where: str) -> None:
        """Those of these flags that were given."""
        for name, cure in cures.items():
            if getattr(self, name) != getattr(RunFlags(), name):
                raise LinesimError(f"{flag(name)} does not apply to {where}. {cure}")

    def require_voice(self, line: LineFlags) -> None:
        """Refuses the flags that a written run would ignore."""
        line.require_voice(self.spoken)
        for name in () if self.spoken else CALL_FLAGS:
            if getattr(self, name) not in (None, False):
                raise LinesimError(f"{flag(name)} applies only to a real call. Add --voice to place one.")

    def project(self, files: Iterable[Path] = (), **defaults: Any) -> "Project":
        """`files` are the run's goldens or personas. `defaults` stand over linesim.toml, and under the flags."""
        from linesim.config.project import Project
        from linesim.runs.settings import with_settings

        flags = given(**{name: getattr(self, name) for name in _SETTINGS})
        flags |= given(trace=self.trace or None, black_box=self.black_box or None)
        flags |= options.judge_flags(self.no_model_judge, self.allow_missing_credentials)
        return with_settings(Project.find(files, self.agent or []), given(**defaults) | flags)

    def project_and_goldens(
        self, paths: list[Path] | None, **defaults: Any
    ) -> "tuple[Project, list[LoadedGolden]]":
        """With no `paths`, the goldens are those of the current folder's project."""
        from linesim.scenarios.load import load_goldens

        if not paths:
            project = self.project(**defaults)
            return project, load_goldens([project.folder / "goldens"])
        goldens = load_goldens(paths)
        return self.project([found.document.path for found in goldens], **defaults), goldens

    def request(self, project: "Project", lines: "list[Line]") -> "Request":
        from linesim.runs.stage import Request

        agents, faults = self.agent or [], self.fault or []
        return Request(project, self.spoken, agents, lines, self.agent_log, faults, self.prompt, self.cluster)

    def output(self, *notes: str) -> "Output":
        from linesim.cli.session import Output

        implied = ["--listen turns --voice on"] if self.listen and not self.voice else []
        shown = self.label, self.out, self.json, self.junit, self.listen, (*implied, *notes)
        return Output(*shown, tui=self.tui, explain=self.explain, baseline=self.baseline)


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the flags in the place of the command's parameter `run`, which gets them as one `RunFlags`."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        command(
            run=RunFlags(**{field.name: arguments.pop(field.name) for field in fields(RunFlags)}), **arguments
        )

    return options.spliced(gathering, command, "run", list(inspect.signature(RunFlags).parameters.values()))
