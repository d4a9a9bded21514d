"""The doctor's checks, printed as they are made."""

import asyncio
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.codecs import CODECS
from linesim.media.remote import media_process
from linesim.record.events import Event
from linesim.reports.text import one_line, printable
from linesim.runs.agents import Reaching, find_agent, reach_agents
from linesim.runs.probe import ProbeResult, probe
from linesim.runs.written import find_text_agent
from linesim.speech.engines import Recogniser, Voice, VoicePicker, open_recogniser
from linesim.speech.words import contains

_MARKS = {True: ("ok", "green"), False: ("failed", "bold red"), None: ("not reached", "dim")}
_OPTIONAL_KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "ELEVENLABS_API_KEY")
_PROBE, _PROBE_TERM = "We close at ten.", "10"


def examine(project: Project, name: str | None, log: str | None) -> bool:
    """Whether all is well."""
    doctor = _Doctor(project)
    reaching = None if name is None else reach_agents(project, [name], log, [])
    engines = doctor.speech()
    doctor.show(ProbeResult("codecs", True, _codecs()))
    keys = [
        f"{key} is {'set' if project.secrets.variables.get(key) else 'not set'}" for key in _OPTIONAL_KEYS
    ]
    doctor.show(ProbeResult("keys", True, f"{', '.join(keys)}. None is needed until it is used."))
    for finding in _configured(project, [name] if name else list(project.config.agents)):
        doctor.show(finding)
    if reaching is not None and engines is not None:
        asyncio.run(doctor.call(reaching, *engines))
    return doctor.well


def _codecs() -> str:
    """One that is missing is no failure, until it is asked for."""
    present, advice = [], []
    for name, codec in CODECS.items():
        try:
            codec.encoder()
            present.append(name)
        except LinesimError as error:
            advice.append(str(error))
    return " ".join([f"{', '.join(present)}.", *advice])


def _configured(project: Project, names: list[str]) -> Iterator[ProbeResult]:
    """Whether each agent's address and settings are sound, and its keys are set."""
    for name in names:
        if name in project.config.agents:
            try:
                config = project.config.agents[name]
                found = (
                    [find_agent(project, name).target.address] if config.spoken or not config.written else []
                )
                found += [find_text_agent(project, name, None, [], None).address] if config.written else []
                yield ProbeResult(f"agent {name}", True, ", ".join(found))
            except LinesimError as error:
                yield ProbeResult(f"agent {name}", False, str(error))


class _Doctor:
    def __init__(self, project: Project) -> None:
        self.well = True
        self._project, self._console = project, Console(highlight=False)

    def show(self, finding: ProbeResult) -> None:
        self.well = self.well and finding.ok is not False
        mark, style = _MARKS[finding.ok]
        detail = one_line(self._project.secrets.redact(finding.detail))
        rest = f"{one_line(finding.stage):<13} {detail}".rstrip()
        self._console.print(Text.assemble((f"{mark:<12}", style), rest), soft_wrap=True)

    def speech(self) -> tuple[Voice, Recogniser] | None:
        run = self._project.config.run
        try:
            voice = VoicePicker(run.tts, run.caller_voice, [], self._project.secrets).caller()
            recogniser = open_recogniser(run.stt, self._project.secrets)
            heard = recogniser.transcribe(voice.say(_PROBE))
        except LinesimError as error:
            self.show(ProbeResult("models", False, str(error)))
            return None
        detail = f'{voice.name} said "{_PROBE}" and {recogniser.name} heard "{heard}"'
        self.show(ProbeResult("models", contains(heard, _PROBE_TERM), detail))
        return voice, recogniser

    async def call(self, reaching: Reaching, voice: Voice, listener: Recogniser) -> None:
        async with media_process() as exchange, reaching as (agent,):
            self._print(f"\nCalling {agent.target.address}")
            for finding in await probe(agent, exchange, voice, listener, self._event):
                self.show(finding)

    def _event(self, event: Event) -> None:
        if event.type == "trace":
            self._print(
                f"--- {event.facts['direction']} at {event.at_ms} ms\n{event.facts['text']}".replace("\r", "")
            )
        elif event.type == "warning":
            self._print(f"warning: {event.facts['text']}")

    def _print(self, text: str) -> None:
        self._console.print(Text(printable(self._project.secrets.redact(text))), soft_wrap=True)
