"""`runs promote` on stereo recordings of human speech, and the calls that its goldens then place."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level, gain
from linesim.audio.samples import Audio
from linesim.audio.sides import find_speech
from linesim.caller.synthesis import hum
from linesim.results.promotion import sources
from tests.caller.test_steps import ASK, GREETING, LONG, cut_at_full_voice, placed, talking_at_length
from tests.results.test_promoted_transcripts import VAPI
from tests.results.test_promotion import confirmed
from tests.support import outside
from tests.support.far_end import agent_speech, verdicts

RATE = 16_000


def human(name, language="en"):
    return at_speech_level(read_audio(outside.human_speech(name, language))).samples


def channel(seconds, *sounds):
    samples = np.random.default_rng(0).normal(0, 1e-4, seconds * RATE).astype(np.float32)
    for at_s, sound in sounds:
        samples[round(at_s * RATE) :][: len(sound)] += sound
    return samples


def test_every_turn_is_kept_with_its_pauses_and_its_time_over_the_agent(project, monkeypatch):
    monkeypatch.setattr(
        sources, "open_recogniser", lambda *_, **__: SimpleNamespace(transcribe=lambda *_, **__: "")
    )
    long, line, soft = human("vm-intro"), human("vm-nobodyavail"), human("digits/6") * gain(-30)
    agent = channel(26, (0.5, human("vm-password")), (9, long), (17, long))
    caller = channel(26, (2.5, soft), (5, line), (11, hum(120).samples * 0.2), (20, line), (24.5, soft))
    soundfile.write(project.folder / "a.wav", np.stack([agent, caller + np.roll(agent, 2000) * 0.1], 1), RATE)
    refused = project.run("runs", "promote", "a.wav")
    assert refused.status == 2 and "--caller NAME" in refused.err and "\n  right: (" in refused.err
    assert project.run("runs", "promote", "a.wav", "--caller", "right").status == 0
    found = confirmed(project, "goldens/a.yaml")
    assert [(step.action, step.after) for step in found.golden.input] == [
        ("play", None),
        ("backchannel", pytest.approx(2000, abs=200)),
        ("interrupt", pytest.approx(8500, abs=250)),
    ]
    seconds = [soundfile.info(found.path_of(step.play)).duration for step in found.golden.input]
    assert seconds == pytest.approx(
        [2.5 + len(line) / RATE + 0.4, 1.1, 4.5 + len(soft) / RATE + 0.4], abs=0.35
    )
    assert {each.stat().st_mode & 0o777 for each in (project.folder / "fixtures").glob("*.wav")} == {0o600}
    assert "/a-3.wav" in (project.folder / "fixtures/.gitignore").read_text()


def test_a_noise_is_named_and_not_made_a_step():
    thud = np.random.default_rng(1).normal(0, 0.05, RATE // 4).astype(np.float32)
    found = find_speech(Audio(channel(6, (0.5, human("digits/2")), (4, thud)), RATE), Audio(channel(6), RATE))
    assert len(found.speech) == 1 and [round(each.start_ms, -2) for each in found.other_sounds] == [4000]


def test_a_mono_recording_saved_as_stereo_is_refused(project):
    soundfile.write(project.folder / "a.wav", np.stack([human("vm-password")] * 2, 1), RATE)
    assert "hold the same sound" in project.run("runs", "promote", "a.wav", "--caller", "left").err


@pytest.mark.parametrize(("stops_after_s", "verdict"), [(0.5, "held"), (None, "broken")])
def test_a_recording_with_after_is_judged_as_an_interruption(tmp_path, stops_after_s, verdict):
    step = {"play": str(outside.human_speech("vm-nobodyavail")), "after": "1.2s"}
    record = placed(tmp_path, talking_at_length(stops_after_s), ASK, step)
    assert record.turn("caller", 2).start_ms - record.turn("agent", 1).start_ms == pytest.approx(1200, abs=12)
    assert (verdicts(record, "yield_ms"), record.verdict) == ([verdict], verdict)


@pytest.mark.parametrize(("stops_at_s", "verdict"), [(None, "held"), (1.4, "broken")])
def test_a_recording_with_backchannel_is_judged_as_one(tmp_path, stops_at_s, verdict):
    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(0.8)
        await far.play(agent_speech(LONG) if stops_at_s is None else cut_at_full_voice(LONG, stops_at_s))

    step = {"play": str(outside.human_speech("digits/oh")), "backchannel": "oh", "after": "1s"}
    record = placed(tmp_path, behave, ASK, step)
    assert (verdicts(record, "false_stops"), record.verdict) == ([verdict], verdict)


def test_an_imported_stereo_call_is_played_except_for_its_masked_card(project):
    project.write("export.json", VAPI)
    assert project.judged("runs", "import", "export.json").calls
    (file,) = project.folder.glob(".linesim/runs/*/calls/*/call.json")
    record = json.loads(file.read_text())
    record["imported"]["audio"], record["recording"] = "stereo", "call.wav"
    file.write_text(json.dumps(record))
    caller = channel(24, *((at_s, human("digits/2")[: RATE // 2]) for at_s in (4, 8, 12, 19)))
    soundfile.write(file.with_name("call.wav"), np.stack([caller, np.zeros_like(caller)], 1), RATE)
    assert project.run("runs", "promote", record["id"], "--out", "new.yaml").status == 0
    assert [(step.action, bool(step.play)) for step in confirmed(project).golden.input] == [
        ("play", True),
        ("backchannel", True),
        ("interrupt", True),
        ("say", False),
    ]
