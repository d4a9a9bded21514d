"""A conversation in text. It leaves the same turns and the same log as a spoken call."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from linesim.caller.conversation import Stopped
from linesim.caller.path import CallPath
from linesim.clock import now
from linesim.config.secrets import Secrets
from linesim.language.dialogue_acts import asks_again
from linesim.record.branches import Branch
from linesim.record.call import Stop
from linesim.record.log import AgentLog
from linesim.record.turn import Party, Turn
from linesim.scenarios.golden import Golden, HistoryMessage
from linesim.scenarios.step import Step
from linesim.transports.agent_log.parse import log_from_events
from linesim.transports.connection import CallFailed
from linesim.transports.text import AgentFailed, TextAgent, TextRequest, TextResponse


class TextConversation:
    """One conversation in text, whether a golden or a persona decides what is said."""

    def __init__(self, agent: TextAgent, call_id: str, golden: Golden, secrets: Secrets) -> None:
        self.turns: list[Turn] = []
        self.branches: list[Branch] = []
        self.hung_up: bool | None = None
        """It is None until the agent shows that it is able to hang up."""
        self._agent, self._call_id, self._secrets = agent, call_id, secrets
        self._messages, self._golden = list(golden.history or []), golden
        self._events: list[Any] = []
        self._words_only, self._shows_tools = True, False
        self._origin = now()

    @property
    def elapsed_ms(self) -> int:
        return round((now() - self._origin) * 1000)

    @property
    def ended_by(self) -> Party | None:
        return None if self.hung_up is None else "agent" if self.hung_up else "caller"

    def log(self) -> AgentLog:
        log = log_from_events([*self._events, {"type": "end"}])
        log.words_only, log.hides_tools = self._words_only, not (self._shows_tools or log.of("tool"))
        return log

    async def say(self, step: int, kind: str, text: str, audio: Path | None = None) -> TextResponse:
        """Return the reply with its secrets redacted, since a persona's model may read it, or raise `Stopped`."""
        turn = self._add_turn(step, kind, text)
        self._messages.append(HistoryMessage(role="user", content=text))
        response = await self._answer(step, audio)
        self._keep(response, {"step": step, "attempt": turn.attempt}, turn.start_ms)
        return replace(response, text=self._secrets.redact(response.text))

    def hang_up(self, step: int) -> None:
        """End the conversation. A text agent has no call to lose, so it is not told."""
        self._add_turn(step, "hangup", None)
        self.hung_up = False

    def _add_turn(self, step: int, kind: str, text: str | None) -> Turn:
        if self.hung_up:
            raise Stopped(Stop(cause="hung_up", reason=f"the agent hung up before step {step}", step=step))
        attempt = sum(turn.step == step and turn.speaker == "caller" for turn in self.turns)
        at_ms = self.elapsed_ms
        turn = Turn(speaker="caller", step=step, attempt=attempt, kind=kind, start_ms=at_ms, end_ms=at_ms)
        turn.text, turn.log_index = text, len(self._events)
        self.turns.append(turn)
        return turn

    async def _answer(self, step: int, audio: Path | None) -> TextResponse:
        golden = self._golden
        request = TextRequest(
            self._call_id,
            tuple(self._messages),
            audio,
            golden.vars,
            golden.send_as_chat,
            golden.caller_id,
            golden.parameters,
        )
        try:
            return await self._agent.answer(request)
        except CallFailed as failure:
            raise Stopped(Stop.from_failed_dial(failure, step)) from None
        except AgentFailed as failure:
            raise Stopped(
                Stop(cause="disconnected", reason=f"at step {step}, {failure}", step=step)
            ) from None

    def _keep(self, response: TextResponse, place: dict[str, Any], sent_ms: int) -> None:
        self._events += response.events or []
        self._words_only = self._words_only and response.events is None
        self._shows_tools |= response.shows_tools
        self.hung_up = self.hung_up if response.hangs_up is None else response.hangs_up
        if text := response.text.encode(errors="replace").decode().strip():
            at_ms = self.elapsed_ms
            self.turns.append(
                Turn(
                    speaker="agent",
                    start_ms=at_ms,
                    end_ms=at_ms,
                    text=text,
                    latency_ms=at_ms - sent_ms,
                    **place,
                )
            )
            self._messages.append(HistoryMessage(role="assistant", content=text))


class ScriptedTextCaller:
    """A caller that sends a golden's steps as text."""

    def __init__(self, golden: Golden, audio: dict[int, Path], conversation: TextConversation) -> None:
        """`audio` has the recordings for an agent that takes them, by their place among `all_steps`, from 1."""
        self._audio, self._conversation = audio, conversation
        self._path = CallPath(golden, conversation.branches)

    async def converse(self) -> Stop | None:
        number = 1
        while (step := self._path.step(number)) is not None:
            if step.hangup:
                self._conversation.hang_up(number)
                break
            if not step.is_audio_only:
                await self._step(number, step)
            number += 1
        return None

    async def _step(self, number: int, step: Step) -> None:
        path, golden, say = self._path, self._path.golden, self._conversation.say
        kind = "play" if step.play else "say" if step.action == "interrupt" else step.action
        repeats, audio = golden.repeats_of(step), self._audio.get(path.index(number) + 1)
        response = await say(number, kind, step.text or "", audio)
        while response.text.strip() and not response.hangs_up:
            if (branch := path.fire(response.text, number, self._conversation.turns[-1].attempt)) is not None:
                if branch.steps:
                    return
                response = await say(number, "answer", str(golden.when[branch.rule].text))
            elif repeats and asks_again(response.text):
                repeats -= 1
                response = await say(number, "repeat", step.text or "", audio)
            else:
                return
        leaves = response.hangs_up and path.is_last(number) and golden.expect.agent_leaves
        if not (response.text.strip() or response.events or leaves) and golden.owes_reply(step):
            cause = "the agent hung up with no reply" if response.hangs_up else "no reply"
            raise Stopped(Stop(cause="silent", reason=f"{cause} to {path.name(number)}", step=number))
