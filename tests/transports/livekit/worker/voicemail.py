"""A voicemail agent on the unmodified `livekit-agents`. It runs in .venv-livekit, and imports nothing of linesim's.

Its recogniser, model and voice are scripted. Voice detection, turn taking, interruption, tools and the session's
events are the library's. It hangs up after the key #. statistics.json gets its own RTC statistics of the caller's
audio, the keys that it received, and the longest time for which it was held up.
"""

import asyncio
import json
import os
import time
import wave
from pathlib import Path

from livekit import rtc
from livekit.agents import (
    DEFAULT_API_CONNECT_OPTIONS,
    Agent,
    AgentServer,
    AgentSession,
    JobExecutorType,
    function_tool,
    inference,
    llm,
    stt,
    tts,
    utils,
)

GREETING = {"Hello world.": "hello-world"}
MENU = {
    "Your temporary greeting has been removed.": "vm-tempremoved",
    "Press 2 to change folders, press 3 for advanced options, press zero for mailbox options.": "vm-opts",
    "Press 1 to record your temporary greeting, or press 2 to erase your temporary greeting.": "vm-tempgreeting2",
    "Press 1 to accept this recording, press 2 to listen to it, press 3 to rerecord your message.": "vm-review",
    "Press 8 to forward the message to another user.": "vm-toforward",
}
FAREWELL = {"Thank you for your patience.": "queue-thankyou"}
GOODBYE = {"Goodbye.": "vm-goodbye"}
_PROMPT_RATE = 8000
_STATISTICS_INTERVAL_S = 0.2


class ScriptedSTT(stt.STT):
    """Gives the next line for each stretch of speech that the library's voice detector finds."""

    def __init__(self):
        super().__init__(capabilities=stt.STTCapabilities(streaming=False, interim_results=False))
        self._lines = iter(["Please remove my temporary greeting.", "Sorry, that is all I need today."])

    async def _recognize_impl(self, buffer, **options):
        heard = stt.SpeechData(language="en", text=next(self._lines, ""))
        return stt.SpeechEvent(type=stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[heard])


class ScriptedLLM(llm.LLM):
    def chat(self, *, chat_ctx, tools=None, conn_options=DEFAULT_API_CONNECT_OPTIONS, **options):
        return ScriptedReply(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options)


class ScriptedReply(llm.LLMStream):
    async def _run(self):
        last, delta = self.chat_ctx.items[-1], llm.ChoiceDelta(role="assistant")
        if last.type == "function_call_output":
            delta.content = " ".join(MENU)
        elif "remove" in last.text_content:
            arguments = json.dumps({"kind": "temporary"})
            call = llm.FunctionToolCall(
                name="remove_greeting", arguments=arguments, call_id=utils.shortuuid()
            )
            delta.tool_calls = [call]
        else:
            await asyncio.sleep(1.5)  # Without a pause, this would sound like more of the interrupted reply.
            delta.content = " ".join(FAREWELL)
        self._event_ch.send_nowait(llm.ChatChunk(id=utils.shortuuid(), delta=delta))


class RecordedTTS(tts.TTS):
    """Plays Asterisk's recording of each sentence, from the folder that PROMPTS names."""

    def __init__(self):
        capabilities = tts.TTSCapabilities(streaming=False)
        super().__init__(capabilities=capabilities, sample_rate=_PROMPT_RATE, num_channels=1)

    def synthesize(self, text, *, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        return RecordedSpeech(tts=self, input_text=text, conn_options=conn_options)


class RecordedSpeech(tts.ChunkedStream):
    async def _run(self, output_emitter):
        output_emitter.initialize(
            request_id=utils.shortuuid(), sample_rate=_PROMPT_RATE, num_channels=1, mime_type="audio/pcm"
        )
        for sentence, name in (GREETING | MENU | FAREWELL | GOODBYE).items():
            if sentence in self.input_text:
                with wave.open(f"{os.environ['PROMPTS']}/{name}.wav") as recording:
                    output_emitter.push(recording.readframes(recording.getnframes()))


class Voicemail(Agent):
    async def on_enter(self):
        self.session.say(" ".join(GREETING))

    @function_tool
    async def remove_greeting(self, kind: str):
        """Removes one of the mailbox's greetings."""
        return f"The {kind} greeting is removed."


async def write_statistics(room, track, found):
    while room.remote_participants:
        began = time.monotonic()
        for each in await track.get_stats():
            if each.HasField("inbound_rtp") and each.inbound_rtp.received.packets_received:
                counts = each.inbound_rtp.received
                found["lost"] = counts.packets_lost
        Path("statistics.part").write_text(json.dumps(found))
        Path("statistics.part").replace("statistics.json")
        await asyncio.sleep(_STATISTICS_INTERVAL_S)
        late_ms = 1000 * (time.monotonic() - began - _STATISTICS_INTERVAL_S)
        found["late_ms"] = max(found["late_ms"], late_ms)


# A job in a thread saves a second import of the library. The worker reports no load, since on a busy machine it
# would refuse the job, and livekit-server would not offer it.
server = AgentServer(
    job_executor_type=JobExecutorType.THREAD,
    load_fnc=lambda: 0.0,
    num_idle_processes=1,
    initialize_process_timeout=120,
    host="127.0.0.1",
    port=0,
)


@server.rtc_session(agent_name="voicemail")
async def answer(job):
    tasks, found = [], {"room": job.room.name, "keys": "", "late_ms": 0}

    @job.room.on("track_subscribed")
    def watch(track: rtc.Track, _, caller: rtc.RemoteParticipant):
        found.update(attributes=dict(caller.attributes), metadata=json.loads(job.job.metadata or "{}"))
        tasks.append(asyncio.create_task(write_statistics(job.room, track, found)))

    @job.room.on("sip_dtmf_received")
    def press(key: rtc.SipDTMF):
        found["keys"] += key.digit
        if key.digit == "#":
            tasks.append(asyncio.create_task(hang_up()))

    async def hang_up():
        await asyncio.sleep(1)  # The caller is still holding the key.
        await session.say(" ".join(GOODBYE))
        await asyncio.sleep(0.5)  # The last of the audio is still on its way.
        await job.delete_room()

    # The library's other ways to detect turns and interruptions may call LiveKit Cloud.
    session = AgentSession(
        stt=ScriptedSTT(),
        llm=ScriptedLLM(),
        tts=RecordedTTS(),
        vad=inference.VAD(min_silence_duration=0.8),
        turn_handling={"turn_detection": "vad", "interruption": {"mode": "vad"}},
    )
    await session.start(Voicemail(instructions="You are a voicemail system."), room=job.room, record=False)
