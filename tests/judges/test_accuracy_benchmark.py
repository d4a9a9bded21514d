"""The benchmarks on words have well-formed cases, and count errors rightly. A failure never shows a held-out case."""

import asyncio
import re

import pytest

from benchmarks.words import error_rates
from benchmarks.words_calls import UNRELATED_TERMS, RecordedReply
from benchmarks.words_clips import HALVES, Clip, clip_audio, read_clips, recording_paths
from benchmarks.words_outputs import cache_outputs
from benchmarks.words_text import read_pairs
from linesim.audio.samples import Audio, silence
from linesim.runs.transcription import Transcriber
from linesim.speech.recognisers import Recognisers
from tests.support.outside import human_speech, installed

BUSY = Clip(
    "plain", "human:asterisk", "All circuits are [busy] now.", "busy", "working", "all-circuits-busy-now"
)


class FixedRecogniser:
    name = "fixed"

    def __init__(self, text):
        self.text, self.requests = text, 0

    def transcribe(self, audio, *, language="en", vocabulary=None, effort="usual"):
        self.requests += 1
        return self.text


def is_well_formed(clip):
    return (
        re.fullmatch(r"[^\[\]\d]*\[[^\[\]\d]+\][^\[\]\d]*", clip.sentence)
        and re.fullmatch(r"(human:\w+ .+|(piper|kokoro):\S+ )", f"{clip.voice} {clip.recordings}")
        and clip.said
        and clip.unsaid not in ("", clip.said)
        and not any(term.lower() in clip.written_with(clip.said).lower() for term in UNRELATED_TERMS["en"])
    )


@pytest.mark.parametrize("half", HALVES)
def test_each_clip_is_written_as_spoken_and_has_two_terms(half):
    faulty_lines = [line for line, clip in enumerate(read_clips(half), 2) if not is_well_formed(clip)]
    assert faulty_lines == []


@pytest.mark.parametrize("half", HALVES)
def test_over_forty_clips_are_human_and_their_recordings_exist(half):
    human_speech("activated")
    installed("/usr/share/pocketsphinx/test/data", "pocketsphinx-testdata")
    clips = read_clips(half)
    found = [all(path.is_file() for path in recording_paths(clip)) for clip in clips if clip.recordings]
    assert all(found) and len(found) > 40


def test_the_held_out_half_has_its_own_sentences_and_voices():
    tuning, held_out = map(read_clips, HALVES)
    repeated = len(tuning + held_out) - len({clip.spoken for clip in tuning + held_out})
    new_voices = {clip.voice for clip in held_out} - {clip.voice for clip in tuning}
    assert repeated == 0 and len(new_voices) >= 2


def test_no_pair_is_repeated():
    pairs = [(pair.term, pair.text) for half in HALVES for pair in read_pairs(half)]
    repeated = len(pairs) - len(set(pairs))
    assert repeated == 0


@pytest.mark.parametrize(
    ("heard", "counts"), [("busy", ["0/2", "0/2", "0/4"]), ("working", ["2/2", "2/2", "0/4"])]
)
def test_a_recogniser_that_hears_the_near_term_is_counted_as_wrong(tmp_path, heard, counts):
    human_speech(BUSY.recordings)
    reply = RecordedReply(BUSY, clip_audio(BUSY, tmp_path, None), tmp_path / "call.wav")
    transcriber = Transcriber(Recognisers(FixedRecogniser(BUSY.written_with(heard))), None)
    outcomes = asyncio.run(reply.judge(transcriber, "fixed", "none"))
    rates = error_rates([each for each in outcomes if not each.is_unrelated])
    assert [rate.partition(",")[0] for rate in rates] == counts


def test_an_output_is_reused_only_for_the_same_audio_and_request(tmp_path):
    recogniser, short, long = FixedRecogniser("Hello."), Audio(silence(80), 8000), Audio(silence(160), 8000)
    cache_outputs(recogniser, tmp_path)
    for audio, effort in [(short, "usual"), (long, "usual"), (short, "careful"), (short, "usual")]:
        assert recogniser.transcribe(audio, effort=effort) == "Hello."
    assert recogniser.requests == 3
