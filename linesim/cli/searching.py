"""Sets a search for margins up from its flags, and shows it."""

import itertools
from dataclasses import dataclass, replace
from functools import partial

from rich.text import Text

from linesim.cli.options import LineFlags
from linesim.cli.run_flags import RunFlags
from linesim.cli.session import Session, run_session
from linesim.config.project import Project
from linesim.errors import LinesimError, suggest_name
from linesim.line.conditions import Line
from linesim.record.call import CallRecord
from linesim.record.reader import open_run_header
from linesim.record.status import HELD
from linesim.reports.console import ConsoleReport, verdict_badge
from linesim.reports.text import one_line, pluralise
from linesim.runs.call import Planned
from linesim.runs.cases import check_size, line_for
from linesim.runs.modes.margin.mode import Margins, Subject
from linesim.runs.modes.margin.scales import SCALES, Scale, requirements
from linesim.runs.modes.margin.search import SearchSpec
from linesim.runs.settings import resolve_lines
from linesim.runs.stage import Stage
from linesim.scenarios.load import LoadedGolden

_USUAL_PASS_RATE, _LEAST_PASS_RATE, _MOST_PASS_RATE = 0.8, 0.5, 0.95
_ANY_LEVEL = {"background_noise": "20", "packet_loss": "1%"}
_NOT_FOR_A_MARGIN = {
    "iterations": "Give --max-calls.",
    "recognise": "Each of its calls must be judged whole.",
    "daemon": "Run it here, or with --cluster.",
    "explain": "Afterwards, give `linesim runs explain` the id of a call.",
    "baseline": "Give --require.",
}


@dataclass(frozen=True)
class Asked:
    vary: list[str]
    require: list[str]
    calls: int
    dry_run: bool


def search_margins(
    project: Project, goldens: list[LoadedGolden], asked: Asked, run: RunFlags, line: LineFlags
) -> int:
    """Returns the exit status."""
    run.refuse(_NOT_FOR_A_MARGIN, "a margin")
    quests = _quests(asked, line, _pass_rate(project, run))
    varied = {quest.scale.setting: _ANY_LEVEL[quest.scale.setting] for quest in quests}
    bases = [
        _base(each, project, line, quests)
        for each in resolve_lines(project, line.names, line.values | varied)
    ]
    run = replace(run, voice=True)
    session = Session(run.request(project, bases), run.output())
    subjects = len(goldens) * len(session.request.names) * len(bases)
    most = subjects * sum(quest.most_calls for quest in quests)
    check_size(most)
    searches = " and ".join(f"{quest.most_calls} for {quest.scale.vary}" for quest in quests)
    session.say("Cap", f"{pluralise(most, 'call')} at most: for each golden, {searches}")
    return HELD if asked.dry_run else run_session(_search(session, goldens, quests, subjects * len(quests)))


def _pass_rate(project: Project, run: RunFlags) -> float:
    rate = project.config.run.pass_rate
    if _LEAST_PASS_RATE <= rate <= _MOST_PASS_RATE:
        return rate
    if run.pass_rate is not None:
        raise LinesimError(
            "For a margin, give --pass-rate from 50% to 95%. No few calls can show that all would hold."
        )
    return _USUAL_PASS_RATE


def _quests(asked: Asked, line: LineFlags, pass_rate: float) -> list[SearchSpec]:
    required = requirements(asked.require)
    names = [part.strip().lower().replace("_", "-") for each in asked.vary for part in each.split(",")]
    if unknown := [name for name in names if name not in SCALES]:
        raise LinesimError(f'--vary cannot be "{unknown[0]}". {suggest_name(unknown[0], SCALES)}')
    unfixed = [name for name, scale in SCALES.items() if scale.setting not in line.values]
    scales: list[Scale] = [scale for name, scale in SCALES.items() if name in (names or required or unfixed)]
    for scale in scales or SCALES.values():
        if scale.setting in line.values:
            raise LinesimError(f"--{scale.vary} fixes what the margin is to vary. Leave it out.")
    if strays := required.keys() - {scale.vary for scale in scales}:
        raise LinesimError(f"--require names {strays.pop()}, which --vary leaves out.")
    return [SearchSpec(scale, pass_rate, asked.calls, required.get(scale.vary)) for scale in scales]


def _base(line: Line, project: Project, flags: LineFlags, quests: list[SearchSpec]) -> Line:
    """Without the levels that stood in for the varied ones, so that such flags as --noise were accepted."""
    names = [name.strip() for each in flags.names for name in each.split(",")]
    named = (each for each in map(project.line, names) if (line.name or "").partition(", ")[0] == each.name)
    own = next(named, Line())
    return line.changed(**{quest.scale.field: getattr(own, quest.scale.field) for quest in quests})


async def _search(
    session: Session, goldens: list[LoadedGolden], quests: list[SearchSpec], searches: int
) -> int:
    request, console = session.request, session.console
    async with session.staged(goldens) as (stage, jury):
        with console.status("Preparing the calls"):
            stage.plan(goldens)
        session.name_agents(stage)
        concurrency = session.concurrency(stage, searches)
        session.say("Calls", f"{concurrency} at a time, from seed {request.project.config.run.seed}")
        console.print()
        subjects = []
        for found, (number, agent), line in itertools.product(
            goldens, enumerate(request.names), request.lines
        ):
            name, base = request.project.secrets.redact(agent), line_for(request.project, found, line)
            subjects.append(Subject(found.golden.name, name, base, partial(_planned, stage, found, number)))

        def on_call(call: CallRecord) -> None:
            console.print(
                Text.assemble(verdict_badge(call.verdict), one_line(f"{call.name}: {call.line.label}")),
                soft_wrap=True,
            )

        async with session.calling(jury) as desk:
            await Margins(session.blank_run("margin"), desk, quests, on_call).find(subjects, concurrency)
        ConsoleReport(console, session.store.folder, []).summary(open_run_header(session.store.folder))
        return session.publish()


def _planned(stage: Stage, found: LoadedGolden, agent: int, line: Line) -> Planned:
    """With a name, a clean line does not give way to the golden's own."""
    return stage.plan([found], lines=[line.changed(name="clean") if line.is_unnamed_and_clean else line])[
        agent
    ]
