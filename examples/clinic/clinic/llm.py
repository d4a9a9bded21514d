"""Puts the rule-based dialogue in the place of a Pipecat LLM service."""

import json
from dataclasses import fields
from uuid import uuid4

from pipecat.frames.frames import (
    Frame,
    FunctionCallFromLLM,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
)
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings

from clinic.dialogue import Action, Dialogue


class RuleLLMService(LLMService):
    """Answers the last message of the context, which is the caller's words or a tool's result."""

    def __init__(self, caller_id: str | None) -> None:
        unused = {each.name: None for each in fields(LLMSettings) if each.name != "extra"}
        super().__init__(settings=LLMSettings(**unused))
        self._dialogue = Dialogue(caller_id)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if not isinstance(frame, LLMContextFrame):
            await self.push_frame(frame, direction)
            return
        action = self._decide(frame.context)
        await self.push_frame(LLMFullResponseStartFrame())
        if action.text:
            await self.push_frame(LLMTextFrame(action.text))
        if action.tool:
            call = FunctionCallFromLLM(action.tool, uuid4().hex, action.arguments, frame.context)
            await self.run_function_calls([call])
        await self.push_frame(LLMFullResponseEndFrame())

    def _decide(self, context: LLMContext) -> Action:
        message = next(each for each in reversed(context.get_messages()) if each["role"] != "assistant")
        if message["role"] == "tool":
            return self._dialogue.take_result(json.loads(message["content"]))
        # Pipecat adds a developer message when the caller spoke and no words were recognised.
        return self._dialogue.hear(message["content"] if message["role"] == "user" else "")
