"""Runs the Realtime server of Hugging Face's speech-to-speech, with a stub in place of each model.

Its argument is a JSON file of what is heard and replied, and it prints its port and then each tool result that it gets.
"""

import json
import socket
import sys
import threading
from pathlib import Path
from queue import Queue

import numpy as np
import uvicorn
from openai.types.realtime import RealtimeConversationItemFunctionCall
from openai.types.responses import ResponseFunctionToolCall
from speech_to_speech.api.openai_realtime.pipeline_unit import PipelineUnit
from speech_to_speech.api.openai_realtime.service import RealtimeService
from speech_to_speech.api.openai_realtime.websocket_router import create_app
from speech_to_speech.baseHandler import BaseHandler
from speech_to_speech.LLM.lm_output_processor import LMOutputProcessor
from speech_to_speech.pipeline.cancel_scope import CancelScope
from speech_to_speech.pipeline.events import SpeechStartedEvent, SpeechStoppedEvent
from speech_to_speech.pipeline.history import ResponseHistory
from speech_to_speech.pipeline.messages import (
    AUDIO_RESPONSE_DONE,
    EndOfResponse,
    LLMResponseChunk,
    Transcription,
)
from speech_to_speech.pipeline.speculative_turns import SpeculativeTurnTracker
from speech_to_speech.STT.transcription_notifier import TranscriptionNotifier

SCRIPT = json.loads(Path(sys.argv[1]).read_text())
SAMPLES_PER_MS, PAUSE_MS = 16, 600
stop, listening, cancel_scope, turns = (
    threading.Event(),
    threading.Event(),
    CancelScope(),
    SpeculativeTurnTracker(),
)
audio_in, transcripts, prompts, replies, sentences, audio_out, events = (Queue() for _ in range(7))


class Listener(BaseHandler):
    """Finds each turn by its level, and hears the script's next line in it."""

    def setup(self):
        self.at_ms, self.loud_ms, self.turn = 0, 0, None

    def process(self, chunk):
        samples = np.frombuffer(chunk[0], np.int16)
        self.at_ms += len(samples) // SAMPLES_PER_MS
        if np.abs(samples).max() > 500:
            self.loud_ms = self.at_ms
            if self.turn is None:
                turn_id, revision, _ = turns.speech_started(self.at_ms)
                self.turn = {"turn_id": turn_id, "turn_revision": revision}
                events.put(SpeechStartedEvent(audio_start_ms=self.at_ms, **self.turn))
        elif self.turn and self.at_ms - self.loud_ms > PAUSE_MS:
            turn, self.turn = self.turn, None
            events.put(SpeechStoppedEvent(duration_s=1, audio_end_ms=self.at_ms, **turn))
            turns.segment_finalized(self.at_ms)
            yield Transcription(text=SCRIPT["heard"].pop(0), **turn)


class Model(BaseHandler):
    """Gives the script's next reply, which is a sentence or a list of tool calls."""

    def process(self, request):
        chat, reply = request.runtime_config.chat, SCRIPT["replies"].pop(0)
        context = chat.to_responses_api_chat()
        print(json.dumps([item["output"] for item in context if "output" in item]), flush=True)
        place = {
            "turn_id": request.turn_id,
            "turn_revision": request.turn_revision,
            "response_key": request.response_key,
            "cancel_generation": cancel_scope.generation,
        }
        anchor, items = chat.history_anchor_id(), []
        if isinstance(reply, str):
            yield LLMResponseChunk(text=reply, prefetch_transaction=request.prefetch_transaction, **place)
        for name in [] if isinstance(reply, str) else reply:
            call = {"type": "function_call", "id": f"fc_{name}", "call_id": f"call_{name}", "name": name}
            items.append(RealtimeConversationItemFunctionCall(arguments="{}", **call))
            history = ResponseHistory.capture(chat, items, after_item_id=anchor)
            yield LLMResponseChunk(
                tools=[ResponseFunctionToolCall(arguments="{}", **call)], history=history, **place
            )
        history = ResponseHistory.capture(chat, items, after_item_id=anchor, complete=True)
        yield EndOfResponse(history=history, **place)


class Voice(BaseHandler):
    """Plays the script's recording of each sentence, which is 16 kHz PCM."""

    def process(self, sentence):
        if isinstance(sentence, EndOfResponse):
            yield AUDIO_RESPONSE_DONE
        elif turns.wait_for_gate(sentence.turn_id, sentence.turn_revision, commit=True):
            samples = np.fromfile(SCRIPT["recordings"][sentence.text], np.int16)
            yield from np.pad(samples, (0, -len(samples) % 512)).reshape(-1, 512)


handlers = [
    Listener(stop, audio_in, transcripts),
    TranscriptionNotifier(stop, transcripts, prompts, setup_args=(events, listening)),
    Model(stop, prompts, replies),
    LMOutputProcessor(stop, replies, sentences, setup_args=(turns, events)),
    Voice(stop, sentences, audio_out),
]
unit = PipelineUnit(
    index=0,
    service=RealtimeService(text_prompt_queue=prompts, should_listen=listening, speculative_turns=turns),
    cancel_scope=cancel_scope,
    should_listen=listening,
    response_playing=threading.Event(),
    input_queue=audio_in,
    output_queue=audio_out,
    text_output_queue=events,
    text_prompt_queue=prompts,
    handlers=handlers,
)
for handler in handlers:
    threading.Thread(target=handler.run, daemon=True).start()
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(create_app(pool=[unit], stop_event=stop), log_level="warning")).run([listener])
