"""How many of the gaps that the whole `audio` judge finds are also found in a load test's untranscribed calls.

    python -m benchmarks.load_gaps [REPLIES [HALF]]

It takes the Asterisk prompts and the Piper replies of `benchmarks.voice`, each healthy and with planted gaps.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.voice_corpus import healthy_replies, through_codec
from linesim.audio.detector import EnergyDetector
from linesim.audio.files import StereoWriter
from linesim.audio.samples import Audio
from linesim.caller.turns import interleave
from linesim.demo.audio_faults import spoil_audio
from linesim.judges.inspection import inspect_gaps, inspect_recording
from linesim.line.codecs import CODECS
from linesim.record.call import CallRecord
from linesim.scenarios.golden import Golden
from tests.support import sounds
from tests.support.far_end import STARTED

_AMBIENCE_DBOV = -50
_VOICES = ("human:asterisk", "piper:")


def _record(audio: Audio, recording: Path) -> CallRecord:
    """Return the record of a crowded call, whose speech is found by its energy."""
    writer, detector = StereoWriter(recording, audio.rate), EnergyDetector(audio.rate)
    writer.write(np.zeros_like(audio.samples), audio.samples)
    writer.close()
    for start in range(0, len(audio.samples), audio.rate):
        detector.feed(audio.samples[start : start + audio.rate])
    detector.finish()
    golden = Golden.model_validate({"name": "a", "input": ["Hello."]})
    record = CallRecord(id="a", name="a", agent="a", seed=0, iteration=1, started=STARTED, golden=golden)
    record.answered_ms, record.speech, record.turns = 0, detector.spans, interleave([], detector.spans)
    return record


def main(count: str = "100", half: str = "held_out") -> None:
    replies = [each for each in healthy_replies(half) if each.source.voice.startswith(_VOICES)]
    random, murmur = np.random.default_rng(0), sounds.murmur(_AMBIENCE_DBOV)
    counts = Counter[tuple[str, str]]()
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "call.wav")
        for number, index in enumerate(random.permutation(len(replies))[: int(count)]):
            reply = replies[index]
            speech = reply.speech()
            for kind, audio in (
                ("healthy", speech),
                ("gaps", spoil_audio(speech, "gaps", number % 3 + 1, random)),
            ):
                samples = np.pad(audio.samples, audio.rate)
                samples += np.resize(murmur.at(audio.rate).samples, len(samples)) if reply.ambience else 0
                record = _record(through_codec(Audio(samples, audio.rate), CODECS[reply.codec]), recording)
                counts[kind, "replies"] += 1
                counts[kind, "seconds"] += round(audio.duration_s)
                for name, inspect in (("whole judge", inspect_recording), ("load test", inspect_gaps)):
                    started = time.process_time()
                    counts[kind, name] += any(each.kind == "gaps" for each in inspect(record, recording))
                    counts[kind, f"{name}, CPU us"] += (
                        round((time.process_time() - started) * 1e6) if number else 0
                    )
    for (kind, name), value in sorted(counts.items()):
        print(f"{kind:>8} {name}: {value:,}")


if __name__ == "__main__":
    main(*sys.argv[1:])
