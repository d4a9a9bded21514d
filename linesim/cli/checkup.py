"""The checks of `linesim doctor`, each printed as it is made."""

import asyncio

from rich.console import Console
from rich.text import Text

from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.language.tables import base_language
from linesim.language.words import contains
from linesim.line.codecs import CODECS
from linesim.record.events import Event
from linesim.record.status import exit_status
from linesim.reports.text import one_line, printable
from linesim.runs.agents import find_agent, find_text_agent
from linesim.runs.callers import resolve_callers
from linesim.runs.plan import RunPlan, plan_run
from linesim.runs.probe import ProbeResult, probe
from linesim.runs.runner import Runner
from linesim.runs.runtime import Runtime, recognisers_for
from linesim.runs.settings import SINGLE_CALL_SETTINGS, with_settings
from linesim.scenarios.load import load_goldens
from linesim.speech.engines import Recogniser, VoicePicker

_MARKS = {True: ("ok", "green"), False: ("failed", "bold red"), None: ("not reached", "dim")}
_OPTIONAL_KEYS = (
    *("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "ELEVENLABS_API_KEY", "DEEPGRAM_API_KEY"),
    *("CARTESIA_API_KEY", "VAPI_API_KEY", "LIVEKIT_API_KEY", "DISCORD_TOKEN"),
)
_SENTENCE, _SENTENCE_TERM = "We close at ten.", "10"


def run_checks(spec: RunSpec) -> int:
    """Check this machine, and call the spec's agent if it names one. Return the exit status."""
    project = with_settings(Project.find(), spec.settings | SINGLE_CALL_SETTINGS)
    plan = plan_run(spec, project) if spec.agents else None
    checkup = _Checkup(project)
    recogniser = checkup.check_speech()
    checkup.show(ProbeResult("codecs", True, _describe_codecs()))
    keys = [f"{key} is set" for key in _OPTIONAL_KEYS if project.secrets.variables.get(key)]
    listed = ", ".join(keys) or "no service's key is set"
    checkup.show(ProbeResult("keys", True, f"{listed}. None is needed until it is used."))
    for name in project.config.agents:
        if name in spec.agents or not spec.agents:
            checkup.show(_check_agent(project, name))
    if plan is not None and recogniser is not None:
        asyncio.run(checkup.call(plan, recogniser))
    return exit_status(["not_judged" if checkup.failed else "held"])


class _Checkup:
    def __init__(self, project: Project) -> None:
        self.failed = False
        self._project, self._console = project, Console(highlight=False)

    def show(self, result: ProbeResult) -> None:
        self.failed |= result.ok is False
        mark, style = _MARKS[result.ok]
        rest = f"{one_line(result.stage):<13} {one_line(self._project.secrets.redact(result.detail))}"
        self._console.print(Text.assemble((f"{mark:<12}", style), rest.rstrip()), soft_wrap=True)

    def check_speech(self) -> Recogniser | None:
        run = self._project.config.run
        languages, warnings = _project_languages(self._project)
        try:
            names = resolve_callers(self._project, []).voices()
            voice, *_ = [
                VoicePicker(run.tts, name, [], self._project.secrets).caller() for name in names or (None,)
            ]
            recognisers, speech = recognisers_for(self._project), voice.say(_SENTENCE)
            warnings += recognisers.prepare(["en", *languages])
            for recogniser in (recognisers.first, *recognisers.others("en")):
                heard = recogniser.transcribe(speech)
                detail = f'{voice.name} said "{_SENTENCE}" and {recogniser.name} heard "{heard}"'
                self.show(ProbeResult("models", contains(heard, _SENTENCE_TERM), detail))
            for language in languages:
                if (larger := recognisers.for_call([language])) is not recognisers:
                    self.show(ProbeResult("models", True, f'{larger.id.name} is downloaded for "{language}"'))
        except LinesimError as error:
            self.show(ProbeResult("models", False, str(error)))
            return None
        for warning in warnings:
            self.show(ProbeResult("models", None, warning))
        return recognisers.first

    async def call(self, plan: RunPlan, recogniser: Recogniser) -> None:
        async with Runtime() as runtime, Runner(plan, runtime, self._show_event) as runner:
            planner = await runner.start_agents(plan.agent_names)
            self._print(f"\nCalling {planner.agents[0].target.address}")
            for result in await probe(runner, planner, recogniser):
                self.show(result)

    def _show_event(self, event: Event) -> None:
        if event.type == "trace":
            self._print(
                f"--- {event.facts['direction']} at {event.at_ms} ms\n{event.facts['text']}".replace("\r", "")
            )
        elif event.type == "warning":
            self._print(f"warning: {event.facts['text']}")

    def _print(self, text: str) -> None:
        self._console.print(Text(printable(self._project.secrets.redact(text))), soft_wrap=True)


def _project_languages(project: Project) -> tuple[list[str], list[str]]:
    """Return the languages of the project's agents and goldens, and a warning if the goldens cannot be read."""
    languages = [agent.language for agent in project.config.agents.values() if agent.language]
    folder, warnings = project.folder / "goldens", []
    try:
        goldens = load_goldens([folder]) if folder.is_dir() and any(folder.iterdir()) else []
        languages += [language for loaded in goldens for language in loaded.golden.language or ()]
    except (LinesimError, OSError) as error:
        warnings.append(f"The models for the goldens' languages were not downloaded. {error}")
    return sorted(set(map(base_language, languages))), warnings


def _describe_codecs() -> str:
    """A codec that is missing is no failure until it is asked for."""
    present, advice = [], []
    for name, codec in CODECS.items():
        try:
            codec.encoder()
            present.append(name)
        except LinesimError as error:
            advice.append(str(error))
    return " ".join([f"{', '.join(present)}.", *advice])


def _check_agent(project: Project, name: str) -> ProbeResult:
    """Check that a configured agent's addresses and settings are sound, and that its keys are set."""
    config = project.config.agents[name]
    try:
        addresses = [find_agent(project, name).target.address] if config.spoken or not config.written else []
        addresses += [find_text_agent(project, name).address] if config.written else []
    except LinesimError as error:
        return ProbeResult(f"agent {name}", False, str(error))
    return ProbeResult(f"agent {name}", True, ", ".join(addresses))
