"""Places one call for `linesim doctor`, and reports how far it gets, stage by stage."""

import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

from linesim.audio.files import read_channel
from linesim.caller.conversation import Conversation, Stopped
from linesim.language.tables import table_for
from linesim.line.acoustics import PreparedSpeech
from linesim.line.conditions import Line
from linesim.media.protocol import Cue, ListenWindow, PhoneSummary
from linesim.runs.cases import SpokenPlanner
from linesim.runs.runner import Runner
from linesim.runs.transcription import AGENT
from linesim.scenarios.step import Step
from linesim.speech.engines import Recogniser
from linesim.transports.agent_log.parse import log_from_events
from linesim.transports.agent_log.sources import read_log
from linesim.transports.connection import CallFailed

STAGES = ("resolve", "connect", "authenticate", "answer", "media in", "speech")
_WAIT_MS, _GAP_MS, _MARGIN_MS, _MAX_SHOWN_MS = 6000, 1000, 200, 10_000


@dataclass(frozen=True)
class ProbeResult:
    """The outcome of one stage."""

    stage: str
    ok: bool | None
    """It is None for a stage that was not reached."""
    detail: str = ""


async def probe(runner: Runner, planner: SpokenPlanner, recogniser: Recogniser) -> list[ProbeResult]:
    """Call the planner's agent on a clean line, and say hello if it does not. Nothing is stored."""
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "call.wav")
        async with runner.open_call(planner.unscripted_case("doctor", Line(), 0), recording) as session:
            synthesiser = session.setup.synthesiser
            hello = synthesiser.step(Step(say=table_for(synthesiser.language).hello))
            try:
                async with session.conversation() as conversation:
                    greeted = await _listen(conversation, hello)
            except CallFailed as failure:
                passed = [ProbeResult(stage, True) for stage in STAGES[: STAGES.index(failure.stage)]]
                return _with_unreached([*passed, ProbeResult(failure.stage, False, failure.reason)])
        summary = session.summary
        assert summary is not None
        results = [
            *(ProbeResult(stage, True) for stage in STAGES[:3]),
            ProbeResult("answer", True, f"after {summary.answered_ms} ms, with {summary.delivered.codec}"),
            _check_media(summary),
        ]
        if results[-1].ok:
            results.append(_check_speech(summary, recording, recogniser, greeted=greeted))
    results = _with_unreached(results)
    log = None if summary.log is None else log_from_events(summary.log)
    if (source := session.setup.agent.log) is not None:
        log = await read_log(
            source, summary.to_finished_call(session.call.record.id), source.default_timeout_s
        )
    if log is not None and (source is not None or log.ended):
        detail = f"{len(log.events)} events" if log.ended else log.incomplete_reason
        results.append(ProbeResult("log", log.ended, detail))
    return results


async def _listen(conversation: Conversation, hello: PreparedSpeech) -> bool:
    """Return whether the agent spoke first."""
    first = await conversation.listen(ListenWindow(0, await conversation.dial() + _WAIT_MS, _GAP_MS))
    if first.heard not in ("nothing", "no_media") or first.ending is not None:
        return True
    with contextlib.suppress(Stopped):
        turn = await conversation.say(Cue(0), hello, "during our hello", over_agent=False)
        await conversation.listen(ListenWindow(turn.end_ms, _WAIT_MS, _GAP_MS))
    return False


def _with_unreached(results: list[ProbeResult]) -> list[ProbeResult]:
    return [*results, *(ProbeResult(stage, None) for stage in STAGES[len(results) :])]


def _check_media(summary: PhoneSummary) -> ProbeResult:
    received = summary.received
    if received.packets:
        return ProbeResult("media in", True, f"{received.packets} packets, {received.packets_lost} lost")
    if summary.ended_by != "caller":
        return ProbeResult(
            "media in", False, "the agent ended the call before any audio. Its own log may say why."
        )
    return ProbeResult("media in", False, f"not one audio packet came. {summary.no_media_advice}.")


def _check_speech(
    summary: PhoneSummary, recording: Path, recogniser: Recogniser, *, greeted: bool
) -> ProbeResult:
    advice = "Check the agent's voice and its codec."
    if not summary.speech:
        return ProbeResult("speech", False, f"audio came, but no speech, even after a hello. {advice}")
    start_ms = summary.speech[0].start_ms
    end_ms = min(summary.speech[-1].end_ms, start_ms + _MAX_SHOWN_MS)
    text = recogniser.transcribe(read_channel(recording, AGENT, start_ms - _MARGIN_MS, end_ms + _MARGIN_MS))
    if not text.strip():
        return ProbeResult("speech", False, f"a sound came, but no words. {advice}")
    note = "" if greeted else ", after our hello. Its goldens need `greeting: false`."
    return ProbeResult("speech", True, f'"{text}"{note}')
