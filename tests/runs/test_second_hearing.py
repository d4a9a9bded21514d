"""Words are judged from a recording, with the real recognisers."""

import asyncio

import numpy as np
import pytest

from linesim.audio.files import StereoWriter
from linesim.audio.samples import silence
from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import LinesimError
from linesim.results import retranscription
from linesim.runs.evaluation import transcribe_and_judge
from linesim.runs.transcription import Transcriber
from linesim.speech.recognisers import Recognisers, open_recognisers
from tests.support.far_end import agent_speech, verdicts
from tests.support.records import END, heard, judged, said

REPLY_START_MS = 13_000


def recorded_call(folder, spoken, expect, logged=None, **facts):
    audio = agent_speech(spoken).at(8000)
    agent = np.concatenate([silence(REPLY_START_MS * 8), audio.samples, silence(8000)])
    writer = StereoWriter(folder / "call.wav", 8000)
    writer.write(silence(len(agent)), agent)
    writer.close()
    end_ms = REPLY_START_MS + round(audio.duration_s * 1000)
    reply = {
        "text": "As stored.",
        "phrases": [{"start_ms": REPLY_START_MS, "end_ms": end_ms, "text": "As stored."}],
    }
    log = logged and [heard("Hello."), said(logged), END]
    return judged(
        [{"say": "Hello.", "expect": expect}],
        replies=[reply],
        log=log,
        golden={"greeting": False},
        recording="call.wav",
        **facts,
    )


def judge(folder, *arguments):
    record = recorded_call(folder, *arguments)
    asyncio.run(transcribe_and_judge(record, folder / "call.wav", Transcriber(open_recognisers(), None)))
    return record


def test_a_value_is_told_from_its_neighbour_and_the_evidence_is_kept(tmp_path):
    record = judge(
        tmp_path, "The fee is forty dollars.", {"says": ["$40", "$14"], "not": ["$40", "$14", "refund"]}
    )
    assert verdicts(record, "says") == ["held", "broken"]
    assert verdicts(record, "not") == ["broken", "held", "held"]
    reply = record.turn("agent", 1)
    assert [(each.language, each.transcripts[0].recogniser) for each in reply.phrases] == [
        ("en", "moonshine")
    ]
    assert {(score.term, score.recogniser) for score in reply.scores} == {
        ("$14", "whisper"),
        ("$14", "moonshine"),
    }
    assert list(record.other_recognisers) == ["moonshine"]


@pytest.mark.parametrize("spoken", ["The wait is about fifty minutes.", "The wait is about"])
def test_a_log_does_not_pass_what_the_caller_never_heard(tmp_path, spoken):
    record = judge(tmp_path, spoken, {"says": "15 minutes"}, "The wait is about 15 minutes.")
    assert verdicts(record, "says") != ["held"]


class Fixed:
    def __init__(self, name):
        self.name = name

    def transcribe(self, audio, **_):
        return f"Heard by {self.name}."


def transcribe_again(monkeypatch, folder, record, stt=None, missing=False):
    def careful(language):
        if missing:
            raise LinesimError("The model cannot be downloaded.")
        return Fixed("larger")

    def opened(name, secrets):
        return Recognisers(Fixed("whisper" if name == "careful" else name), careful=careful)

    monkeypatch.setattr(retranscription, "open_recognisers", opened)
    notes = []
    asyncio.run(retranscription.transcribe_again([record], folder, stt, Secrets({}), notes.append))
    reply = record.turn("agent", 1)
    return reply.text, reply.second_text, " ".join(notes)


@pytest.mark.parametrize(
    ("stored_by", "stt", "first"),
    [
        ("whisper", None, "Heard by whisper."),
        ("acme", None, "As stored."),
        ("acme", "other", "Heard by other."),
    ],
)
def test_a_stored_call_is_transcribed_again(monkeypatch, tmp_path, stored_by, stt, first):
    record = recorded_call(tmp_path, "The wait is about", {"says": "wait"}, recogniser=stored_by)
    assert transcribe_again(monkeypatch, tmp_path, record, stt)[:2] == (first, "Heard by larger.")
    assert record.recogniser == (stt or stored_by)


@pytest.mark.parametrize("obstacle", ["is gone", "cannot be transcribed", "redacted secret", "not available"])
def test_the_stored_transcript_stays_when_no_new_one_can_be_made(monkeypatch, tmp_path, obstacle):
    logged = f"Your code is {REDACTED}." if obstacle == "redacted secret" else None
    record = recorded_call(tmp_path, "The wait is about", {"says": "wait"}, logged, recogniser="whisper")
    if obstacle == "is gone":
        (tmp_path / "call.wav").unlink()
    elif obstacle == "cannot be transcribed":
        (tmp_path / "call.wav").write_bytes(b"This is not audio.")
    text, second_text, notes = transcribe_again(
        monkeypatch, tmp_path, record, missing=obstacle == "not available"
    )
    assert (text, second_text) == ("As stored.", None)
    assert obstacle in notes


def test_a_recogniser_that_was_named_must_be_available(monkeypatch, tmp_path):
    record = recorded_call(tmp_path, "The wait is about", {"says": "wait"}, recogniser="whisper")
    with pytest.raises(LinesimError, match="cannot be downloaded"):
        transcribe_again(monkeypatch, tmp_path, record, "careful", missing=True)
