"""Tests turn-taking on each transport by sound alone, with real voices and sockets but no recogniser."""

import numpy as np
import pytest

from linesim.audio.samples import Audio
from linesim.caller.synthesis import StepSynthesiser, pitch_hz
from linesim.demo.server import serve_demo_agent
from linesim.line.conditions import PRESETS, Line
from linesim.scenarios.step import Step
from linesim.speech.engines import DEMO_VOICE
from linesim.transports.connection import Target
from linesim.transports.servers import DEMO_ADDRESSES
from tests.demo.phone import ScriptedRecogniser
from tests.support import virtual
from tests.support.far_end import case_of, place, runner_of, voice

ECHO = Line(echo_db=20, echo_delay_ms=150)
SPECIALS, INTERRUPTION = "What are your specials?", {"interrupt": "No, wait.", "after": 300}
EVERYTHING = [
    "Could you tell me [pause 500ms] what the specials are today?",
    {"backchannel": "mm-hm"},
    "cough",
    {"aside": "Did you feed the dog?", "after": 1000},
    {"interrupt": "No, wait.", "after": 1200},
    {"aside": "Did you feed the dog?"},
    {"dtmf": "42#"},
    "That's all, goodbye.",
]
JUDGES = {"talk_over_ms", "false_stops", "yield_ms", "aside_replies", "dead_air_ms", "clipped_ms"}


class DurationRecogniser:
    """Tells the lines of `EVERYTHING` apart. How many of its small sounds are transcribed depends on the line."""

    name = "by length"

    def __init__(self):
        self._lines = [SPECIALS, "No, wait.", "Goodbye."]

    def transcribe(self, audio, **_):
        return self._lines.pop(0) if audio.duration_s > 1.55 else ""


def call(folder, steps, recogniser, transport, faults=(), line=None, **expect):
    async def scenario():
        ports = {DEMO_ADDRESSES[transport][0]: 0}
        async with serve_demo_agent(
            "127.0.0.1", ports, folder / "logs", faults, voice(DEMO_VOICE), recogniser
        ) as served:
            case = case_of(Target(served.addresses[transport], ""), {"input": steps, "expect": expect}, line)
            return await place(case, runner_of(folder))

    return virtual.run(scenario())


def judges_with_verdict(record, verdict):
    return {check.judge for check in record.checks if check.verdict == verdict and check.decides}


@pytest.mark.parametrize(
    ("transport", "line"),
    [
        *((transport, Line()) for transport in ("webrtc", "twilio", "pcm")),
        ("sip", Line(handset="quiet")),
        ("sip", PRESETS["bad-mobile"]),
        ("sip", ECHO),
    ],
    ids=lambda each: getattr(each, "label", each),
)
def test_the_healthy_agent_breaks_no_judge(tmp_path, transport, line):
    record = call(
        tmp_path, EVERYTHING, DurationRecogniser(), transport, line=line, ended_by="agent", dead_air_ms=1700
    )
    assert record.verdict == "held", [check for check in record.checks if check.verdict != "held"]
    assert judges_with_verdict(record, "held") >= JUDGES | ({"echo_stops"} if line is ECHO else set())
    assert '"heard", "text": "42#"' in (tmp_path / "logs" / f"{record.id}.jsonl").read_text()
    assert (record.received.unplayed_ms > 1000) == (transport not in ("sip", "webrtc"))


@pytest.mark.parametrize("transport", ["sip", "twilio"])
@pytest.mark.parametrize(
    ("fault", "steps", "line", "judge"),
    [
        ("no-barge-in", [SPECIALS, INTERRUPTION], None, "yield_ms"),
        ("self-interrupts", [SPECIALS], ECHO, "echo_stops"),
    ],
)
def test_a_fault_breaks_its_judge_alone(tmp_path, fault, steps, line, judge, transport):
    record = call(tmp_path, steps, ScriptedRecogniser(SPECIALS, "No, wait."), transport, [fault], line)
    assert judges_with_verdict(record, "broken") == {judge}


def test_cut_off_closes_a_websocket_with_its_goodbye_still_queued(tmp_path):
    record = call(tmp_path, ["Goodbye."], ScriptedRecogniser("Bye."), "twilio", ["cut-off"], ended_by="agent")
    assert judges_with_verdict(record, "broken") == {"clipped_ms"} and record.received.unplayed_ms > 500


def test_the_callers_mm_hm_is_hummed_in_its_own_voice_and_not_spelt():
    hummed = Audio(StepSynthesiser(voice(), voice, 16_000).step(Step(backchannel="Mhm.")).samples, 16_000)
    power = np.abs(np.fft.rfft(hummed.samples, 16_000)) ** 2
    assert hummed.duration_s < 0.6 and power[:500].sum() > 0.9 * power.sum()  # a vowel has more above 500 Hz
    assert pitch_hz(hummed) == pytest.approx(pitch_hz(voice().say(SPECIALS)), rel=0.4)
