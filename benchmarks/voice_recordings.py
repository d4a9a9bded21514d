"""Judges one reply as the recording of a call, for `benchmarks.voice`. No call is placed."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from linesim.audio.files import StereoWriter
from linesim.audio.samples import Audio
from linesim.caller.turns import interleave
from linesim.judges.evaluator import apply_rules
from linesim.judges.inspection import inspect_recording
from linesim.record.call import CallRecord
from linesim.record.turn import Turn
from linesim.runs.transcription import Transcriber, detect_speech
from linesim.scenarios.golden import Golden
from tests.support import virtual
from tests.support.far_end import STARTED
from tests.support.recognition import caching_recognisers

MARGIN_S = 3.0  # The audio has this much of the line before the reply, and again after it.
_QUESTION, _QUESTION_MS = "Can you help me?", (500, 2000)


@dataclass(frozen=True)
class Judged:
    """The judged record, and the CPU time that inspecting the recording and applying every rule took."""

    record: CallRecord
    cpu_s: float

    @property
    def speech_s(self) -> float:
        return sum(span.end_ms - span.start_ms for span in self.record.speech) / 1000


def judge_reply(audio: Audio, language: str, text: str | None) -> Judged:
    """`text` stands in for the transcript. If it is None, the default recogniser transcribes the reply."""
    golden = Golden.model_validate(
        {"name": "reply", "input": [_QUESTION], "language": language, "greeting": False}
    )
    record = CallRecord(
        id="reply", name="reply", agent="corpus", seed=0, iteration=1, started=STARTED, golden=golden
    )
    record.answered_ms, record.duration_ms = 0, round(audio.duration_s * 1000)
    record.ended_by = "agent"  # A caller that left after a prompt such as "please hold" would not be judged.
    start_ms, end_ms = _QUESTION_MS
    question = Turn(speaker="caller", kind="say", step=1, start_ms=start_ms, end_ms=end_ms, text=_QUESTION)
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "call.wav")
        writer = StereoWriter(recording, audio.rate)
        writer.write(np.zeros_like(audio.samples), audio.samples)
        writer.close()
        record.speech = detect_speech(record, recording)
        record.turns = interleave([question], record.speech)
        if text is None:
            virtual.run(_transcribe(record, recording))
        else:
            _share_out(text, record)
        started = time.process_time()
        record.audio_findings = inspect_recording(record, recording)
    apply_rules(record)
    return Judged(record, time.process_time() - started)


async def _transcribe(record: CallRecord, recording: Path) -> None:
    transcriber = Transcriber(caching_recognisers(), None)
    await transcriber.transcribe_agent(record, recording)
    await transcriber.retranscribe(record, recording)


def _share_out(text: str, record: CallRecord) -> None:
    """Give each phrase of the reply its share of the words, and drop what is left with none, as a run does."""
    words, turns = text.split(), record.turns_of("caller")
    for turn in record.turns_of("agent"):
        ends = np.cumsum([phrase.end_ms - phrase.start_ms for phrase in turn.phrases])
        shares = np.split(np.array(words), np.round(ends[:-1] / ends[-1] * len(words)).astype(int))
        for phrase, share in zip(turn.phrases, shares, strict=True):
            phrase.text = " ".join(share)
        turn.phrases, turn.text = [phrase for phrase in turn.phrases if phrase.text], text
        if turn.phrases and turn.step:
            turns.append(turn)
    record.turns = turns
