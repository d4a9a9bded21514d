"""Sets a soak up from its flags, and shows it."""

import contextlib
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from linesim.cli.line_flags import LineFlags
from linesim.cli.run_flags import RunFlags
from linesim.cli.running import Session, run_session
from linesim.config.project import Project
from linesim.config.soak import SoakSettings
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.stored import open_head
from linesim.reports.console import ConsoleReport
from linesim.reports.soak_notes import cap_in_words, pace_in_words
from linesim.reports.soak_progress import SoakProgress
from linesim.runs.agents import is_demo
from linesim.runs.casting import Direction, cast, own_line, played_by
from linesim.runs.flags import flag
from linesim.runs.replay import Unrecorded
from linesim.runs.rig import agent_names
from linesim.runs.settings import lines_of, with_run_flags
from linesim.runs.simulation import Part
from linesim.runs.soak import replayer, soak
from linesim.scenarios.load import Found, load_goldens, select
from linesim.transports.written.addresses import is_written
from linesim.userfiles.document import cause_of

_NOT_FOR_A_SOAK = {
    "iterations": "Give --max-calls or --duration.",
    "pass_rate": "Give --max-failures.",
    "listen": "Add --tui, and listen to the call that you choose.",
}
_KEPT_IN_A_REPLAY = (
    *("agent_log", "prompt", "sip_stack", "tts", "caller_voice", "stt"),
    *("judge_model", "no_model_judge", "allow_missing_credentials"),
)


@dataclass(frozen=True)
class Choice:
    """What is to be called."""

    paths: list[Path]
    grep: str | None
    tags: list[str]
    max_cases: int | None
    personas: list[str]
    playing: dict[str, Any]

    def goldens(self, project: Project) -> list[Found]:
        if self.personas and not (self.paths or self.grep or self.tags):
            return []
        paths = self.paths or [project.folder / "goldens"]
        return select(load_goldens(paths), self.grep, self.tags, self.max_cases)


def soak_agents(choice: Choice, asked: dict[str, Any], run: RunFlags, line: LineFlags) -> int:
    """Returns the exit status."""
    _refuse_strays(choice, run)
    settings = _settings(asked)
    project = run.project(seed=secrets.randbelow(10**9), iterations=1)
    notes = [] if run.voice else _reasons_for_voice(project, run)[:1]
    run = replace(run, voice=run.voice or bool(notes))
    line.require_voice(run.voice)
    if settings.rate is not None and project.config.run.concurrency is None:
        project = with_run_flags(project, {"concurrency": min(settings.most_at_once, settings.cap)})
    lines, goldens = lines_of(project, line.names, line.values), choice.goldens(project)
    parts = [cast(project, name, Direction(**choice.playing)) for name in choice.personas]
    if run.voice:
        project = _with_their_voice(project, run, [part for _, part in parts], notes, alone=not goldens)
    session = Session(
        run.request(project, lines), run.output(*notes, *(played_by(part) for _, part in parts))
    )
    given = Unrecorded(
        lines,
        _words({name: getattr(run, name) for name in _KEPT_IN_A_REPLAY}),
        _words(choice.playing),
        run.fault or [],
        default_agent=not run.agent,
    )
    return run_session(_soak(session, settings, goldens, parts, given))


async def _soak(
    session: Session,
    settings: SoakSettings,
    goldens: list[Found],
    parts: list[tuple[Found, Part]],
    given: Unrecorded,
) -> int:
    console, request, project = session.console, session.request, session.request.project
    session.say("Cap", cap_in_words(settings))
    everything = [*goldens, *(found for found, _ in parts)]
    async with session.staged(everything, [part for _, part in parts]) as (stage, jury):
        with console.status("Preparing the calls"):
            planned = stage.plan(goldens) if goldens else []
            for found, part in parts:
                asked = request.voice and list(request.lines) != [Line()]
                planned += stage.plan([found], part, None if asked else [own_line(project, found, part)])
        session.name_agents(stage)
        settings = settings.model_copy(update={"concurrency": session.concurrency(stage, settings.cap)})
        session.say("Calls", f"{pace_in_words(settings)}, seed {project.config.run.seed}")
        console.print()
        progress = SoakProgress(console)
        async with session.calling(jury, progress.event) as desk:
            with (
                progress.live if console.is_terminal and not session.output.tui else contextlib.nullcontext()
            ):
                run = session.blank_run("soak")
                await soak(run, planned, desk, settings, progress.call, replayer(project, given))
        ConsoleReport(console, session.store.folder, []).summary(open_head(session.store.folder))
        return session.publish()


def _refuse_strays(choice: Choice, run: RunFlags) -> None:
    for name, cure in _NOT_FOR_A_SOAK.items():
        if getattr(run, name) not in (None, False):
            raise LinesimError(f"{flag(name)} does not apply to a soak. {cure}")
    if choice.playing and not choice.personas:
        raise LinesimError(f"{flag(next(iter(choice.playing)))} is for personas. Add --persona.")


def _settings(asked: dict[str, Any]) -> SoakSettings:
    try:
        return SoakSettings.model_validate(asked)
    except ValidationError as failure:
        error = failure.errors()[0]
        name = str(error["loc"][0]) if error["loc"] else "ramp"
        raise LinesimError(f"{flag(name)} {str(asked[name])[:40]}: {cause_of(error)}") from None


def _reasons_for_voice(project: Project, run: RunFlags) -> list[str]:
    """Where a written soak could not be meant."""

    def only_speaks(name: str) -> bool:
        if name in project.config.agents:
            return project.config.agents[name].written is None
        return ":" in name and not is_written(name)

    names = agent_names(project, run.agent or [])
    reasons = ["the agent takes only real calls"] * all(map(only_speaks, names))
    if any(fault.startswith("flaky") for fault in run.fault or []) and all(
        is_demo(project, n) for n in names
    ):
        reasons.append("the fault flaky shows only in real calls")
    return [f"{reason}, so --voice is on" for reason in reasons]


def _with_their_voice(
    project: Project, run: RunFlags, parts: list[Part], notes: list[str], *, alone: bool
) -> Project:
    """All the calls of a run have one voice."""
    wishes = {(part.persona.tts, part.persona.voice) for part in parts}
    if wishes <= {(None, None)} or run.caller_voice or run.tts:
        return project
    if len(wishes) > 1 or not alone:
        notes.append("a soak has one caller's voice, so the personas' own are not used")
        return project
    ((tts, voice),) = wishes
    return with_run_flags(
        project, {name: own for name, own in (("tts", tts), ("caller_voice", voice)) if own}
    )


def _words(values: dict[str, Any]) -> list[str]:
    pairs = ([flag(name)] + [str(value)] * (value is not True) for name, value in values.items() if value)
    return [word for pair in pairs for word in pair]
