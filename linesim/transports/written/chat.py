"""An agent behind a chat API: the user's own endpoint, or a system prompt on a model."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from linesim.llm.model import Answer, Message, Model, ModelError, Question
from linesim.transports.connection import CALL_ID_HEADER, CallFailed
from linesim.transports.written.correspondent import AgentFailed, Letter, Response

_MOST_ROUNDS = 8
_USUAL_RESULT = {"ok": True}


class ChatAgent:
    """No tool is ever run: each call of one gets the result that the settings give for it."""

    takes_audio = False

    def __init__(
        self,
        model: Model,
        prompt: str | None,
        tools: Sequence[dict[str, Any]],
        results: dict[str, Any],
        extra_body: dict[str, Any],
    ) -> None:
        self._model, self._prompt, self._tools, self._results = model, prompt, tools, results
        self._extra_body = extra_body

    async def answer(self, letter: Letter) -> Response:
        system = [
            *filter(None, [self._prompt]),
            *(each.content for each in letter.messages if each.role == "system"),
        ]
        messages = [Message(each.role, each.content) for each in letter.messages if each.role != "system"]
        texts: list[str] = []
        events: list[Any] = []
        for _ in range(_MOST_ROUNDS):
            answer = await self._ask("\n\n".join(system) or None, messages, letter.call_id)
            texts += filter(None, [answer.text.strip()])
            if not answer.tool_uses:
                events += _outcome(answer.text)
                return Response(
                    " ".join(texts), events if events or self._tools else None, shows_tools=bool(self._tools)
                )
            events += [{"type": "tool", "name": use.name, "args": use.args} for use in answer.tool_uses]
            messages.append(Message("assistant", answer.text, answer.tool_uses))
            for use in answer.tool_uses:
                messages.append(
                    Message("tool", json.dumps(self._results.get(use.name, _USUAL_RESULT)), (use,))
                )
        raise AgentFailed(f"the agent called tools {_MOST_ROUNDS} times over without replying")

    async def close(self) -> None:
        await self._model.close()

    async def _ask(self, system: str | None, messages: list[Message], call_id: str) -> Answer:
        try:
            answer = await self._model.ask(
                Question(
                    system,
                    messages,
                    tools=self._tools,
                    headers={CALL_ID_HEADER: call_id},
                    extra_body=self._extra_body,
                )
            )
        except ModelError as error:
            raise CallFailed(str(error), "answer") from None
        if answer.stop == "cut_off":
            raise CallFailed("the agent's reply was cut off at the limit of tokens", "answer")
        return answer


def _outcome(text: str) -> list[Any]:
    """A reply that is one JSON object is the agent's structured result."""
    with contextlib.suppress(ValueError, RecursionError):
        data = json.loads(re.sub(r"\A\s*```(?:json)?|```\s*\Z", "", text))
        if isinstance(data, dict):
            return [{"type": "outcome", "data": data}]
    return []
