"""Imports of recordings, through the command and with the real recognisers."""

import stat
from functools import cache

import numpy as np
import pytest
import soundfile

from linesim.audio.detector import Span
from linesim.results.imports import importer
from linesim.results.imports.times import with_edges_from_audio
from linesim.transcripts.utterance import Utterance
from tests.support.exported_calls import elevenlabs_call, livekit_report, spoken, vapi_call, write_recording
from tests.support.recognition import caching_recognisers

SCRIPT = (
    ("agent", "Hello, how can I help you?"),
    ("caller", "When do you close?"),
    ("agent", "We close at ten."),
)
ON_THE_LEFT = ("--caller-channel", "left")


@cache
def call():
    return spoken(*SCRIPT, latency_s=1.3)


@pytest.fixture
def judge(project, monkeypatch):
    monkeypatch.setattr(importer, "open_recognisers", lambda *_: caching_recognisers())

    def judged(samples, expect, *more, name="calls/call.wav"):
        write_recording(project.folder / name, samples)
        project.write("expect.json", expect)
        return project.judged("runs", "import", "calls", "--expect", "expect.json", "--again", *more)

    return judged


def test_a_stereo_recording_is_judged_on_the_agents_channel(project, judge):
    _, samples = call()
    run = judge(samples, {"says": "ten", "not": "when", "latency_ms": 1500}, *ON_THE_LEFT)
    assert run.status == 0, run.shown
    assert all(run.checks[name] == ["held"] for name in ("audio", "delivery", "language", "latency_ms"))
    assert run.calls[0]["timing"]["latency_worst_ms"] == pytest.approx(1300, abs=80)
    folder = project.folder / ".linesim"
    assert (folder / "runs" / run.id / run.calls[0]["recording"]).is_file()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700 and "*" in (folder / ".gitignore").read_text()
    assert [path.name for path in (project.folder / "calls").iterdir()] == ["call.wav"]
    project.write("expect.json", {"not": "ten", "latency_ms": 1000})
    done = project.run("runs", "judge", "--expect", "expect.json", "--no-transcribe")
    assert done.status == 1 and "not, in 1" in done.out and "latency_ms, in 1" in done.out


def test_the_callers_channel_is_never_guessed(project, judge):
    lines, samples = call()
    run = judge(samples[:, ::-1], {"says": "ten"})
    assert run.status == 2 and "Give --caller-channel" in run.shown
    assert not list(project.folder.rglob(".linesim/**/*.wav"))
    project.write("calls/export.json", [vapi_call(lines, "vapi-0001"), vapi_call(lines[:1], "vapi-0002")])
    (project.folder / "calls/call.wav").unlink()
    run = judge(samples[:, ::-1], {"says": "ten"}, name="calls/audio/vapi-0001-stereo.wav")
    assert (run.checks["says"], run.calls[0]["imported"]["caller_channel"]) == (["held"], "right")
    stored, _ = soundfile.read(project.folder / ".linesim/runs" / run.id / run.calls[0]["recording"])
    assert np.allclose(stored, samples, atol=1e-3)
    run = judge(samples[:, ::-1], {"says": "ten"}, *ON_THE_LEFT, name="calls/audio/vapi-0001-stereo.wav")
    assert "by its transcript the caller is on the right" in run.shown


def test_the_agents_echo_is_no_turn_of_the_callers(judge):
    samples = call()[1].copy()
    samples[1200:, 0] += 0.2 * samples[:-1200, 1]
    run = judge(samples, {"latency_ms": 1500}, *ON_THE_LEFT)
    assert [turn["speaker"] for turn in run.calls[0]["turns"]] == ["agent", "caller", "agent"]


@pytest.mark.parametrize("channels", [1, 2])
def test_a_mix_is_timed_by_its_transcript_and_its_sound_is_not_judged(project, judge, channels):
    lines, samples = call()
    mix = np.clip(samples @ [40, 1], -1, 1)  # The caller's voice is overdriven.
    mix = np.stack([mix] * channels, axis=1)
    assert "both sides in one channel" in judge(mix, {"says": "ten"}, *ON_THE_LEFT).shown
    project.write("calls/call.json", elevenlabs_call(lines))
    run = judge(mix, {"says": "ten", "latency_ms": 1500})
    assert run.status == 0 and "audio" not in run.checks
    assert run.calls[0]["timing"]["latency_worst_ms"] == pytest.approx(1300, abs=100)
    run = judge(mix, {"latency_ms": 1000, "audio": True})
    assert (run.checks["latency_ms"], run.checks["audio"]) == (["broken"], ["not_judged"])


def test_speakers_who_overlap_in_a_mix_are_not_timed():
    said = [
        Utterance(side, "words", at * 1000)
        for side, at in zip(["agent", "caller"] * 3, (0, 3, 6, 9, 12), strict=False)
    ]
    speech = [Span(200, 2500), Span(3100, 8300), Span(9400, 11_000), Span(12_200, 14_000)]
    assert [each.end_ms for each in with_edges_from_audio(said, speech)] == [2500, None, 8300, 11_000, 14_000]
    assert with_edges_from_audio(said, [Span(1500, 1900), Span(4500, 14_000)]) is None


def test_a_path_that_an_export_names_is_not_followed(project):
    lines, samples = call()
    write_recording(outside := project.folder / "elsewhere" / "audio.wav", samples[:, 1])
    project.write("calls/report.json", livekit_report(lines, audio_recording_path=str(outside)))
    assert project.judged("runs", "import", "calls").calls[0]["recording"] is None
    outside.rename(project.folder / "calls" / "audio.wav")
    (only,) = project.judged("runs", "import", "calls/report.json").calls
    assert only["imported"]["audio"] == "mono"
