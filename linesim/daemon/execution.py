"""Turns an order into a run's settings, as the command line does its flags, within the daemon's limits."""

import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path

from linesim.config.options import CALL_FLAGS, flag
from linesim.config.project import Project
from linesim.config.soak import SoakSettings
from linesim.daemon.requests import (
    RUN_SETTINGS,
    RunRequest,
    check_agents,
    check_line,
    chosen_goldens,
    persona_file,
)
from linesim.daemon.store import Job
from linesim.demo.faults import parse_faults
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.call import CallRecord
from linesim.record.reader import open_call
from linesim.record.store import HOME
from linesim.runs.cases import check_recordings
from linesim.runs.persona_lines import persona_lines
from linesim.runs.personas import USUAL_TURNS, PersonaOptions, load_persona, played_by
from linesim.runs.replay import recorded_line
from linesim.runs.settings import resolve_lines, with_settings
from linesim.runs.simulation import PersonaConfig
from linesim.runs.soak_setup import reasons_for_voice, with_their_voice
from linesim.runs.stage import Request
from linesim.scenarios.load import LoadedGolden

_KEPT_IN_A_RERUN = {
    "faults",
    "turns",
    "judge",
    "llm",
    "sip_stack",
    "model_judge",
    "allow_missing_credentials",
    "black_box",
}


@dataclass(frozen=True)
class RequestLimits:
    """The limits are for requests. A schedule is its owner's own, and has only its own cap."""

    max_calls: int = 10_000
    max_concurrency: int = 200
    cluster: str | None = None

    def check(self, job: Job, calls: int, concurrency: int) -> None:
        for asked, most, what, option in (
            (calls, self.max_calls, "calls in a run", "--max-calls"),
            (concurrency, self.max_concurrency, "calls at once", "--max-concurrency"),
        ):
            if job.schedule is None and asked > most:
                raise LinesimError(
                    f"That is {asked:,} {what}, and this daemon allows {most:,}. `linesim serve {option}` sets that."
                )


@dataclass
class Work:
    request: Request
    goldens: list[LoadedGolden]
    parts: list[tuple[LoadedGolden, PersonaConfig]]
    notes: list[str] = field(default_factory=list)
    soak: SoakSettings | None = None
    repeats: CallRecord | None = None

    @property
    def everything(self) -> list[LoadedGolden]:
        return [*self.goldens, *(found for found, _ in self.parts)]

    async def aclose(self) -> None:
        for _, part in self.parts:
            if part.model is not None:
                await part.model.close()


def work_of(project: Project, job: Job, terms: RequestLimits) -> Work:
    """Starts nothing and sends nothing."""
    order = job.order
    check_agents(project, order.agents)
    check_line(order.line)
    parse_faults(order.faults)
    project = with_settings(project, order.model_dump(include=RUN_SETTINGS, exclude_none=True))
    direction = PersonaOptions(order.turns or USUAL_TURNS, order.judge, order.llm)
    files = dict.fromkeys(persona_file(project, name) for name in order.personas)
    wants_goldens = not files or order.goldens or order.tags or order.grep
    work = Work(
        Request(project, order.voice, order.agents, faults=order.faults),
        chosen_goldens(project, order) if wants_goldens else [],
        [load_persona(project, str(file), direction) for file in files],
    )
    {"test": _as_test, "simulate": _as_simulation, "soak": _as_soak}[order.kind](work, order)
    if job.repeats is not None:
        _as_repeat(work, *job.repeats)
    work.request = replace(work.request, cluster=terms.cluster if work.request.voice else None)
    _check(work, job, terms)
    return work


def rerun_request(record: CallRecord, first: RunRequest) -> RunRequest:
    """The order that places a call again. Its line is read from the record when its turn comes."""
    if record.source is None:
        raise LinesimError("That call was placed from Python, and no file holds its steps.")
    kept = first.model_dump(include=_KEPT_IN_A_RERUN)
    if record.persona is None:
        kept |= {"goldens": [record.name[:200]], "turns": None, "judge": False, "llm": None}
    else:
        kept |= {"kind": "simulate", "personas": [Path(record.source).stem[:200]]}
    kept |= {
        "agents": [record.agent[:200]],
        "seed": record.seed,
        "iterations": record.iteration,
        "recognise": "1",
    }
    return RunRequest(voice=record.mode == "spoken", label=f"{record.id} again", **kept)


def _as_test(work: Work, order: RunRequest) -> None:
    work.request = replace(work.request, lines=resolve_lines(work.request.project, order.lines, order.line))


def _as_simulation(work: Work, order: RunRequest) -> None:
    ((found, part),), lines = work.parts, [Line()]
    project = with_their_voice(work.request.project, [part], work.notes, alone=True)
    if order.voice:
        lines, work.notes = persona_lines(project, found, part, order.lines, order.line)
    work.notes.append(f"{played_by(part)}. Its goal: {part.persona.goal}")
    work.request = replace(work.request, project=project, lines=lines)


def _as_soak(work: Work, order: RunRequest) -> None:
    settings = work.soak = order.soak or SoakSettings()
    seed = secrets.randbelow(10**9) if order.seed is None else order.seed
    project = with_settings(work.request.project, {"seed": seed, "iterations": 1})
    if settings.concurrency or (settings.rate is not None and project.config.run.concurrency is None):
        project = with_settings(project, {"concurrency": min(settings.most_at_once, settings.cap)})
    work.notes += [] if order.voice else reasons_for_voice(project, order.agents, order.faults)[:1]
    if voice := order.voice or bool(work.notes):
        project = with_their_voice(
            project, [part for _, part in work.parts], work.notes, alone=not work.goldens
        )
    elif order.lines or order.line:
        raise LinesimError("A line spoils a real call. Add --voice to place one.")
    work.notes += [played_by(part) for _, part in work.parts]
    lines = resolve_lines(project, order.lines, order.line)
    work.request = replace(work.request, project=project, voice=voice, lines=lines)


def _as_repeat(work: Work, run_id: str, call_id: str) -> None:
    project = work.request.project
    record = work.repeats = open_call(project.folder / HOME / "runs" / run_id / "calls" / call_id)
    if project.relative(work.everything[0].document.path) != record.source:
        raise LinesimError(f"That call came from {record.source}, which is not among the daemon's own files.")
    if work.request.voice:
        work.request = replace(work.request, lines=[recorded_line(project, record)])


def _check(work: Work, job: Job, terms: RequestLimits) -> None:
    request, run = work.request, work.request.project.config.run
    for name in () if request.voice or work.repeats else CALL_FLAGS:
        if getattr(job.order, name, None):
            raise LinesimError(f"{flag(name)} applies only to a real call. Add --voice to place one.")
    check_recordings(work.everything)
    for found in filter(request.uses_providers, work.goldens):
        cause = "the daemon dials only the agents in its linesim.toml, and not these. Name one with --agent."
        raise found.document.error(("providers",), cause)
    cells = len(work.everything) * len(request.names) * len(request.lines)
    calls = work.soak.cap if work.soak else 1 if work.repeats else cells * run.iterations
    terms.check(job, max(calls, cells), min(run.concurrency or 1, calls))
