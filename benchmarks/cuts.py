"""How many replies the `audio` judge must hear to catch cut words without the agent's log.

    python -m benchmarks.cuts [--half held_out] [--trials N]

Each trial is a recording of several replies in one voice, from the corpus of `benchmarks.voice`. No call is placed.
"""

import argparse
import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.voice_corpus import HALVES, Reply, healthy_replies, through_codec
from linesim.audio.files import StereoWriter
from linesim.audio.samples import Audio
from linesim.caller.turns import interleave
from linesim.demo.audio_faults import spoil_audio
from linesim.demo.faults import STRENGTHS
from linesim.judges.audio import AudioInspector
from linesim.judges.inspection import read_segments
from linesim.line.codecs import CODECS
from linesim.line.seeding import SeededRandom
from linesim.record.call import CallRecord
from linesim.record.turn import Turn
from linesim.runs.transcription import detect_speech
from linesim.scenarios.golden import Golden
from tests.support.far_end import STARTED

_REPLIES, _REPLY_WORDS = 4, range(5, 15)
_CODECS = ("pcmu", "opus")
_QUESTION_MS, _MARGIN_S = (300, 500), 0.8


def recorded_call(recording: Path, replies: Sequence[tuple[Audio, str]], codec: str) -> CallRecord:
    """Write a recording in which each reply follows a question, and return its record with the replies' texts."""
    rate = replies[0][0].rate
    parts = [np.pad(audio.samples, round(_MARGIN_S * rate)) for audio, _ in replies]
    heard = through_codec(Audio(np.concatenate(parts), rate), CODECS[codec])
    writer = StereoWriter(recording, heard.rate)
    writer.write(np.zeros_like(heard.samples), heard.samples)
    writer.close()
    golden = Golden.model_validate({"name": "cuts", "input": ["Hello."] * len(parts), "greeting": False})
    record = CallRecord(
        id="cuts", name="cuts", agent="corpus", seed=0, iteration=1, started=STARTED, golden=golden
    )
    record.answered_ms, record.duration_ms, record.ended_by = 0, round(heard.duration_s * 1000), "caller"
    record.speech = detect_speech(record, recording)
    starts_ms = np.cumsum([0, *map(len, parts[:-1])]) * 1000 // rate
    first_ms, last_ms = _QUESTION_MS
    questions = [
        Turn(
            speaker="caller",
            kind="say",
            step=step,
            start_ms=at + first_ms,
            end_ms=at + last_ms,
            text="Hello.",
        )
        for step, at in enumerate(starts_ms.tolist(), 1)
    ]
    record.turns = interleave(questions, record.speech)
    for turn in record.turns_of("agent"):
        turn.text = replies[turn.step - 1][1]
        for phrase in turn.phrases or []:
            phrase.text = turn.text
    return record


def _replies_until_caught(replies: Sequence[tuple[Audio, str]], codec: str) -> float:
    """Return the number of the reply at which a cut is first reported, or infinity."""
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "call.wav")
        record = recorded_call(recording, replies, codec)
        inspector = AudioInspector(record)
        for segment in read_segments(record, recording):
            if any(finding.kind == "cut_off" for finding in inspector.inspect(segment)):
                return segment.step
    return np.inf


def _draw_call(replies: Sequence[Reply], random: np.random.Generator) -> list[Reply]:
    while True:
        voice = replies[random.integers(len(replies))].source.voice
        if len(own := [reply for reply in replies if reply.source.voice == voice]) >= _REPLIES:
            return [own[index] for index in random.choice(len(own), _REPLIES, replace=False)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--half", choices=HALVES, default="tuning")
    parser.add_argument("--trials", type=int, default=7, help="for each fault, strength and codec")
    options = parser.parse_args()
    corpus = [each for each in healthy_replies(options.half) if len(each.source.text.split()) in _REPLY_WORDS]
    counts = range(1, _REPLIES + 1)
    print(f"| fault | {' | '.join(f'by reply {count}' for count in counts)} |")
    print("| --- " * (_REPLIES + 1) + "|")
    for fault in ("cut-start", "cut-end", "none"):
        results = []
        for seed, (_, strength, codec) in enumerate(
            itertools.product(range(options.trials), STRENGTHS, _CODECS)
        ):
            random = SeededRandom(seed, options.half).of(fault, "cuts")
            replies = [(reply.speech(), reply.source.text) for reply in _draw_call(corpus, random)]
            if fault != "none":
                replies = [(spoil_audio(audio, fault, strength, random), text) for audio, text in replies]
            results.append(_replies_until_caught(replies, codec))
        cells = (f"{sum(result <= count for result in results)}/{len(results)}" for count in counts)
        print(f"| {fault} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
