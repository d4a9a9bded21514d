"""How far a call to an agent gets, stage by stage."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from linesim.audio.files import read_channel
from linesim.caller.conversation import NO_MEDIA_ADVICE
from linesim.caller.synthesis import OPENINGS
from linesim.line.acoustics import PreparedSpeech, prepare_speech
from linesim.line.conditions import Line
from linesim.line.renderer import LinePlan
from linesim.line.seeding import SeededRandom
from linesim.media.phone import PhoneFactory
from linesim.media.protocol import CallPlan, Cue, ListenWindow, Phone, PhoneSummary
from linesim.record.events import OnEvent
from linesim.record.store import new_call_id
from linesim.runs.agents import Agent
from linesim.runs.transcription import AGENT
from linesim.speech.engines import Recogniser, Voice
from linesim.transports.agent_log.sources import FinishedCall, read_log
from linesim.transports.connection import CallFailed

STAGES = ("resolve", "connect", "authenticate", "answer", "media in", "speech")

_WAIT_MS, _GAP_MS, _MARGIN_MS, _MOST_SHOWN_MS = 6000, 1000, 200, 10_000


@dataclass(frozen=True)
class ProbeResult:
    stage: str
    ok: bool | None
    """None for a stage that was not reached."""
    detail: str = ""


async def probe(
    agent: Agent, exchange: PhoneFactory, voice: Voice, listener: Recogniser, on_event: OnEvent
) -> list[ProbeResult]:
    """Places one call on a clean line. It says hello if the agent does not."""
    rate, target = agent.transport.rate, replace(agent.target, call_id=new_call_id("doctor", 1))
    hello = prepare_speech(voice.say(OPENINGS["hello"]), rate, "hello")
    with tempfile.TemporaryDirectory() as folder:
        plan = CallPlan(target, LinePlan.of(Line(), SeededRandom(), rate), Path(folder, "call.wav"))
        phone = await exchange.phone(plan, on_event)
        try:
            greeted = await _listen(phone, hello)
        except CallFailed as failure:
            passed = [ProbeResult(stage, True) for stage in STAGES[: STAGES.index(failure.stage)]]
            return _completed([*passed, ProbeResult(failure.stage, False, failure.reason)])
        finally:
            summary = await phone.hang_up()
        answer = f"after {summary.answered_ms} ms, with {summary.delivered.codec}"
        findings = [
            *(ProbeResult(stage, True) for stage in STAGES[:3]),
            ProbeResult("answer", True, answer),
            _media(summary),
        ]
        if findings[-1].ok:
            findings.append(_speech(summary, plan.recording, listener, greeted=greeted))
    return [*_completed(findings), *await _log(agent, summary.to_finished_call(target.call_id))]


async def _listen(phone: Phone, hello: PreparedSpeech) -> bool:
    """Whether the agent spoke first."""
    first = await phone.listen(ListenWindow(0, await phone.dial() + _WAIT_MS, _GAP_MS))
    if first.heard in ("nothing", "no_media") and first.ending is None:
        await phone.listen(ListenWindow((await phone.say(Cue(0), hello)).end_ms, _WAIT_MS, _GAP_MS))
        return False
    return True


def _completed(findings: list[ProbeResult]) -> list[ProbeResult]:
    return [*findings, *(ProbeResult(stage, None) for stage in STAGES[len(findings) :])]


def _media(summary: PhoneSummary) -> ProbeResult:
    received = summary.received
    if received.packets:
        return ProbeResult("media in", True, f"{received.packets} packets, {received.packets_lost} lost")
    if summary.ended_by != "caller":
        return ProbeResult(
            "media in", False, "the agent ended the call before any audio. Its own log may say why."
        )
    return ProbeResult("media in", False, f"not one audio packet came. {NO_MEDIA_ADVICE}.")


def _speech(summary: PhoneSummary, recording: Path, listener: Recogniser, *, greeted: bool) -> ProbeResult:
    if not summary.speech:
        return ProbeResult(
            "speech",
            False,
            "audio came, but no speech, even after a hello. Check the agent's voice and its codec.",
        )
    start_ms = summary.speech[0].start_ms
    end_ms = min(summary.speech[-1].end_ms, start_ms + _MOST_SHOWN_MS)
    text = listener.transcribe(read_channel(recording, AGENT, start_ms - _MARGIN_MS, end_ms + _MARGIN_MS))
    if not text.strip():
        return ProbeResult(
            "speech", False, "a sound came, but no words. Check the agent's voice and its codec."
        )
    return ProbeResult(
        "speech",
        True,
        f'"{text}"' + ("" if greeted else ", after our hello. Its goldens need `greeting: false`."),
    )


async def _log(agent: Agent, call: FinishedCall) -> list[ProbeResult]:
    if agent.log is None:
        return []
    log = await read_log(agent.log, call, agent.log.default_timeout_s)
    return [
        ProbeResult("log", log.ended, f"{len(log.events)} events" if log.ended else log.incomplete_reason)
    ]
