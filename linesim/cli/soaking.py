"""Sets a soak up from its flags, and shows it."""

import contextlib
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from linesim.cli.options import LineFlags, given
from linesim.cli.run_flags import RunFlags
from linesim.cli.session import Session, run_session
from linesim.config.options import as_typed, flag
from linesim.config.project import Project
from linesim.config.soak import SoakSettings
from linesim.errors import LinesimError
from linesim.record.reader import open_run_header
from linesim.reports.console import ConsoleReport, SoakProgress
from linesim.reports.soak import describe_cap, describe_pace
from linesim.runs.modes.soak import replayer, soak
from linesim.runs.modes.soak.verdict import reasons_it_cannot_hold, with_concurrency
from linesim.runs.personas import PersonaOptions, load_persona, persona_files, played_by
from linesim.runs.replay import Unrecorded
from linesim.runs.settings import resolve_lines, with_settings
from linesim.runs.simulation import PersonaConfig
from linesim.runs.soak_setup import plan_mix, reasons_for_voice, with_their_voice
from linesim.scenarios.load import LoadedGolden, load_goldens, select_goldens
from linesim.userfiles.validation import validation_message

_NOT_FOR_A_SOAK = {
    "iterations": "Give --max-calls or --duration.",
    "pass_rate": "Give --max-failures.",
    "listen": "Add --tui, and listen to the call that you choose.",
    "explain": "Afterwards, run `linesim runs explain`.",
}
_KEPT_IN_A_REPLAY = (
    *("agent_log", "prompt", "sip_stack", "tts", "caller_voice", "stt"),
    *("judge_model", "no_model_judge", "allow_missing_credentials", "black_box"),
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

    def project_and_goldens(self, run: RunFlags, **defaults: Any) -> tuple[Project, list[LoadedGolden]]:
        goldens = load_goldens(self.paths) if self.paths else []
        files = [*(found.document.path for found in goldens), *persona_files(self.personas)]
        project = run.project(files, **defaults)
        if self.personas and not (self.paths or self.grep or self.tags):
            return project, []
        goldens = goldens or load_goldens([project.folder / "goldens"])
        return project, select_goldens(goldens, self.grep, self.tags, self.max_cases)


def soak_agents(choice: Choice, asked: dict[str, Any], run: RunFlags, line: LineFlags) -> int:
    """Returns the exit status."""
    _refuse_strays(choice, run)
    settings = _settings(asked | given(concurrency=run.concurrency))
    if run.daemon is not None:
        return _submit(choice, settings, run, line)
    project, goldens = choice.project_and_goldens(run, seed=secrets.randbelow(10**9), iterations=1)
    notes = [] if run.voice else reasons_for_voice(project, run.agent or [], run.fault or [])[:1]
    run = replace(run, voice=run.voice or bool(notes))
    run.require_voice(line)
    if settings.rate is not None and project.config.run.concurrency is None:
        project = with_settings(project, {"concurrency": min(settings.most_at_once, settings.cap)})
    lines = resolve_lines(project, line.names, line.values)
    parts = [load_persona(project, name, PersonaOptions(**choice.playing)) for name in choice.personas]
    if run.voice and not (run.caller_voice or run.tts):
        project = with_their_voice(project, [part for _, part in parts], notes, alone=not goldens)
    session = Session(
        run.request(project, lines), run.output(*notes, *(played_by(part) for _, part in parts))
    )
    unrecorded = Unrecorded(
        lines,
        as_typed({name: getattr(run, name) for name in _KEPT_IN_A_REPLAY}),
        as_typed(choice.playing),
        run.fault or [],
        default_agent=not run.agent,
    )
    return run_session(_soak(session, settings, goldens, parts, unrecorded))


def _submit(choice: Choice, settings: SoakSettings, run: RunFlags, line: LineFlags) -> int:
    from linesim.cli.remote import submit

    chosen = {
        "paths": choice.paths,
        "grep": choice.grep or None,
        "tags": choice.tags,
        "max_cases": choice.max_cases,
    }
    run = replace(run, concurrency=None)  # which travels with the soak's settings
    return submit("soak", run, line, soak=settings, personas=choice.personas, **chosen, **choice.playing)


async def _soak(
    session: Session,
    settings: SoakSettings,
    goldens: list[LoadedGolden],
    parts: list[tuple[LoadedGolden, PersonaConfig]],
    unrecorded: Unrecorded,
) -> int:
    console, request, project = session.console, session.request, session.request.project
    session.say("Cap", describe_cap(settings))
    everything = [*goldens, *(found for found, _ in parts)]
    async with session.staged(everything, [part for _, part in parts]) as (stage, jury):
        with console.status("Preparing the calls"):
            planned = plan_mix(request, stage, goldens, parts)
        session.name_agents(stage)
        settings = with_concurrency(settings, session.concurrency(stage, settings.cap))
        for reason in reasons_it_cannot_hold(settings, planned):
            session.say("Note", reason)
        session.say("Calls", f"{describe_pace(settings)}, seed {project.config.run.seed}")
        console.print()
        progress = SoakProgress(console)
        async with session.calling(jury, progress.event) as desk:
            with (
                progress.live if console.is_terminal and not session.output.tui else contextlib.nullcontext()
            ):
                run = session.blank_run("soak")
                await soak(run, planned, desk, settings, progress.call, replayer(project, unrecorded))
        session.compare()
        ConsoleReport(console, session.store.folder, []).summary(open_run_header(session.store.folder))
        return session.publish()


def _refuse_strays(choice: Choice, run: RunFlags) -> None:
    run.refuse(_NOT_FOR_A_SOAK, "a soak")
    if choice.playing and not choice.personas:
        raise LinesimError(f"{flag(next(iter(choice.playing)))} is for personas. Add --persona.")


def _settings(asked: dict[str, Any]) -> SoakSettings:
    try:
        return SoakSettings.model_validate(asked)
    except ValidationError as failure:
        error = failure.errors()[0]
        name = str(error["loc"][0]) if error["loc"] else "ramp"
        raise LinesimError(f"{flag(name)} {str(asked[name])[:40]}: {validation_message(error)}") from None
