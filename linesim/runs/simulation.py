"""A persona's call, spoken or written. Its golden is made of what it turns out to say."""

from dataclasses import dataclass
from functools import partial

from linesim.caller.persona import OnLine, PersonaCaller, PersonaTextCaller, Role, Senses
from linesim.caller.policies import LlmPolicy, RulePolicy
from linesim.caller.text import TextConversation
from linesim.llm.model import LanguageModel
from linesim.media.protocol import Phone
from linesim.record.call import CallRecord, TokenUsage
from linesim.record.events import Event, OnEvent
from linesim.runs.call import Call, Desk
from linesim.runs.cases import Case
from linesim.runs.spoken import Caller, Phones, SpokenCall
from linesim.runs.written import Writer, WrittenCall, WrittenCase
from linesim.scenarios.golden import Golden, Step
from linesim.scenarios.persona import Persona
from linesim.transports.agent_log.sources import FinishedCall

_QUICK_LOG_S = 10  # a source that is more patient than this is a hosted one, with nothing to show mid-call


@dataclass(frozen=True)
class PersonaConfig:
    """A persona, and how it is to be played."""

    persona: Persona
    model: LanguageModel | None
    most_turns: int
    judge_goal: bool

    @property
    def golden(self) -> Golden:
        """Until it has said anything."""
        return self.persona.as_golden([], judge_goal=self.judge_goal)


class _Playing:
    def __init__(self, part: PersonaConfig, record: CallRecord, on_line: OnLine) -> None:
        self._part, self._record = part, record
        self._mind = RulePolicy(part.persona) if part.model is None else LlmPolicy(part.persona, part.model)
        self.role = Role(self._mind, part.persona.behaviour, part.most_turns, on_line)
        self.steps: list[Step] = []

    def finish(self) -> None:
        record, part = self._record, self._part
        record.golden = record.golden.model_copy(update={"input": self.steps or record.golden.input})
        record.persona = part.persona.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        if isinstance(self._mind, LlmPolicy):
            record.persona_tokens = TokenUsage(input=self._mind.input_tokens, output=self._mind.output_tokens)


async def _say(tell: OnEvent, call_id: str, who: str, text: str) -> None:
    tell(Event(call_id, "line", None, {"who": who, "text": text}))


class _Simulation(Call):
    _playing: _Playing

    async def place(self) -> None:
        await super().place()
        self._playing.finish()


class WrittenSimulation(_Simulation, WrittenCall):
    def __init__(self, part: PersonaConfig, case: WrittenCase, desk: Desk) -> None:
        super().__init__(case, desk)
        self._playing = _Playing(part, self._record, partial(_say, self._tell, self._record.id))

    def _writer(self, correspondence: TextConversation) -> Writer:
        writer = PersonaTextCaller(self._playing.role, correspondence)
        self._playing.steps = writer.steps
        return writer


class SpokenSimulation(_Simulation, SpokenCall):
    def __init__(self, part: PersonaConfig, case: Case, phones: Phones, desk: Desk) -> None:
        super().__init__(case, phones, desk)
        self._playing = _Playing(part, self._record, self._on_line)
        self._heard_shown = 0

    def _caller(self, phone: Phone) -> Caller:
        case, script, worker = self._case, self._case.script, self._phones.transcriber.worker
        senses = Senses(
            self._understand,
            case.rehearsal.step,
            worker,
            case.line.randomness,
            script.reply_timeout_ms,
            script.reply_gap_ms,
        )
        caller = PersonaCaller(self._playing.role, phone, senses)
        self._playing.steps = caller.steps
        return caller

    async def _on_line(self, who: str, text: str) -> None:
        """Before the agent's reply comes what its log says that it heard."""
        source = self._case.agent.log
        if who == "agent" and source is not None and source.default_timeout_s <= _QUICK_LOG_S:
            heard = (await source.fetch(FinishedCall(self._record.id))).of("heard")
            if new := " ".join(event.text or "" for event in heard[self._heard_shown :]):
                await _say(self._tell, self._record.id, "heard as", new)
            self._heard_shown = max(self._heard_shown, len(heard))
        await _say(self._tell, self._record.id, who, text)
