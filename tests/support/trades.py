"""Text agents of several trades, each a list of prompts with the answers that it accepts, and a way to call one."""

import asyncio
import re
from pathlib import Path

import yaml

from linesim.caller.persona import PersonaTextCaller
from linesim.caller.policies import Utterance
from linesim.caller.text import TextConversation
from linesim.config.secrets import Secrets
from linesim.judges.evaluator import apply_rules
from linesim.record.call import CallRecord
from linesim.runs.personas import PersonaConfig
from linesim.scenarios.persona import Persona
from linesim.transports.text import TextResponse
from tests.support.records import STARTED

TRADES = yaml.safe_load((Path(__file__).parents[1] / "caller" / "trades.yaml").read_text())
JOB = {"type": "tool", "name": "job", "args": {}}


class TradeAgent:
    """Says each prompt until the answer matches its pattern. The job is done at the prompt that starts with "*"."""

    takes_audio = False

    def __init__(self, prompts, does_job=True):
        self._prompts, self._does_job, self._at = prompts, does_job, -1
        self.refused = []

    async def answer(self, request):
        line = request.messages[-1].content
        if 0 <= self._at < len(self._prompts):
            prompt, pattern = self._prompts[self._at]
            if not re.search(pattern, line, re.IGNORECASE):
                self.refused.append((prompt, line))
                return TextResponse(prompt.removeprefix("*"), [], shows_tools=True)
        self._at += 1
        prompt = self._prompts[self._at][0] if self._at < len(self._prompts) else "Goodbye."
        events = [JOB] if prompt.startswith("*") and self._does_job else []
        return TextResponse(prompt.removeprefix("*"), events, shows_tools=True)


class FixedLines:
    """Stands for a model that plays the persona, and hangs up after a line with "bye"."""

    def __init__(self, lines):
        self._lines = iter(lines)

    async def reply(self, heard, **_):
        line = next(self._lines)
        return Utterance(line, last="bye" in line)


def call_in_text(agent, goal, facts=None, *, turns=15, lines=None, expect=None):
    persona = Persona(name="p", goal=goal, facts=facts or {}, expect=expect or {"tools": "job"})
    config = PersonaConfig(persona, Path("p.yaml"), None, turns, judge_goal=False)
    state = config.begin_call(lambda who, text: asyncio.sleep(0))
    state.policy = FixedLines(lines) if lines else state.policy
    golden = config.loaded.golden
    record = CallRecord(
        id="id", name="p", agent="agent", mode="written", seed=0, iteration=1, started=STARTED, golden=golden
    )

    async def converse():
        conversation = TextConversation(agent, record.id, golden, Secrets({}))
        record.stopped = await PersonaTextCaller(state, conversation).converse()
        record.turns, record.log = conversation.turns, conversation.log()
        record.ended_by = conversation.ended_by

    asyncio.run(converse())
    config.end_call(state, record)
    apply_rules(record)
    return record


def transcript(record):
    turns = [f"{turn.speaker}: {turn.text}" for turn in record.turns]
    return "\n".join([*turns, *(f"{each.judge} {each.verdict}: {each.reason}" for each in record.checks)])
