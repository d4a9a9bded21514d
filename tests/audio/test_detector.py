import numpy as np
import pytest

from benchmarks import timing_music as scenes
from benchmarks.timing_clips import clip_of
from linesim.audio.detector import SpeechDetector
from linesim.audio.edges import sound_edges
from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level, gain
from linesim.audio.samples import Audio
from tests.support.outside import human_speech, installed
from tests.support.sounds import murmur


def detected_spans(samples, block=1600):
    finder = SpeechDetector(8000)
    for start in range(0, len(samples), block):
        finder.feed(samples[start : start + block])
    finder.finish()
    return finder.spans


@pytest.mark.parametrize(
    "prompt", ["hello-world", "vm-goodbye", "digits/6", "please-try-again", "tt-weasels"]
)
@pytest.mark.parametrize("block", [160, 1600])
def test_the_edges_of_human_speech_are_those_of_its_energy(prompt, block):
    samples = np.pad(at_speech_level(read_audio(human_speech(prompt), 8000)).samples, 8000)
    start, end = sound_edges(Audio(samples, 8000))
    spans = detected_spans(samples, block)
    assert (spans[0].start_ms, spans[-1].end_ms) == pytest.approx((start / 8, end / 8), abs=4)


def test_a_noisy_floor_is_not_part_of_the_speech():
    samples = np.pad(at_speech_level(read_audio(human_speech("hello-world"), 8000)).samples, 16_000)
    start, end = sound_edges(Audio(samples, 8000))
    spans = detected_spans(
        samples + np.random.default_rng(0).normal(0, 0.006, len(samples)).astype(np.float32)
    )
    assert (spans[0].start_ms, spans[-1].end_ms) == pytest.approx((start / 8, end / 8), abs=120)


@pytest.mark.parametrize("talkers", [3, 6])
def test_a_murmur_that_began_with_the_speech_is_not_part_of_it(talkers):
    samples = np.pad(at_speech_level(read_audio(human_speech("hello-world"), 8000)).samples, (2000, 64_000))
    start, end = sound_edges(Audio(samples, 8000))
    spans = detected_spans(np.pad(samples + murmur(-40, talkers).samples[: len(samples)], (8000, 0)))
    assert (spans[0].start_ms - 1000, spans[-1].end_ms - 1000) == pytest.approx((start / 8, end / 8), abs=250)


@pytest.mark.parametrize("prompt", ["vm-newuser", "conf-invalidpin", "vm-then-pound", "vm-options"])
def test_one_quiet_and_even_voice_is_no_ambience(prompt):
    path = installed(
        f"/usr/share/asterisk/sounds/es_MX_f_Allison/{prompt}.wav", "asterisk-core-sounds-es-wav"
    )
    samples = np.pad(at_speech_level(read_audio(path, 8000)).samples, 4000)
    loud, quiet = (
        sum(span.end_ms - span.start_ms for span in detected_spans(samples * each)) for each in (1, gain(-9))
    )
    assert quiet > 0.85 * loud


@pytest.fixture
def rng():
    installed(scenes.MUSIC, "asterisk-moh-opsound-wav")
    human_speech("beep")
    return np.random.default_rng(0)


def test_tones_and_music_alone_are_not_speech(rng):
    for sound in [*scenes.tones(), *(tune[: 10 * 8000] for tune in scenes.tunes())]:
        assert scenes.found(np.pad(sound, 4000)) == []


@pytest.mark.parametrize(
    "word", ["vm-no", "digits/oh", "digits/8", "letters/a", "letters/s", "hours", "vm-press"]
)
def test_a_short_word_is_found(rng, word):
    stream, start_ms, _ = scenes.staged(scenes.SCENES["nothing"], rng, clip_of(human_speech(word)))
    assert [span.start_ms for span in scenes.found(stream)] == [pytest.approx(start_ms, abs=20)]


@pytest.mark.parametrize("under_db", [10, 15, 20])
def test_replies_over_music_are_found_with_the_pause_between_them(rng, under_db):
    first, second = (clip_of(human_speech(name)) for name in ("one-moment-please", "vm-goodbye"))
    stream = np.concatenate([np.pad(first.samples, (16_000, 8000)), np.pad(second.samples, (0, 12_000))])
    later_s = 3 + len(first.samples) / 8000
    wanted_s = [2 + first.start_s, 2 + first.end_s, later_s + second.start_s, later_s + second.end_s]
    spans = scenes.found(stream + scenes.music(rng, len(stream), under_db))
    edges_s = [edge / 1000 for span in spans for edge in (span.start_ms, span.end_ms)]
    assert edges_s == pytest.approx(wanted_s, abs=0.4)  # a last "s" is lost under the music
    assert not any(span.abrupt for span in spans)


@pytest.mark.parametrize("scene", ["nothing", "Opus", "noise 20 dB under", "music 20 dB under"])
def test_speech_cut_at_full_voice_ends_there_abruptly(rng, scene):
    clip = clip_of(human_speech("tt-weasels"))
    cut_s = np.abs(clip.samples[8000:]).argmax() / 8000 + 1.004
    stream, _, end_ms = scenes.staged(scenes.SCENES[scene], rng, clip, cut_s)
    last = scenes.found(stream)[-1]
    assert (last.end_ms, last.abrupt) == (pytest.approx(end_ms, abs=20), True)


@pytest.mark.parametrize("gap_ms", [30, 150])
@pytest.mark.parametrize("before", ["beep", "jingle"])
def test_a_sound_just_before_speech_is_not_its_start(rng, before, gap_ms):
    clip = clip_of(human_speech("vm-goodbye"))
    sound = scenes.read(human_speech("beep")) if before == "beep" else scenes.music(rng, 12_000)
    lead = np.pad(sound, (8000, gap_ms * 8))
    (span,) = scenes.found(np.concatenate([lead, clip.samples[clip.speech[0] :]]))
    assert span.start_ms == pytest.approx(len(lead) / 8, abs=20)


def test_a_scrap_of_a_word_after_a_pause_is_where_the_speech_ends(rng):
    clip = clip_of(human_speech("vm-goodbye"))
    loudest = np.abs(clip.samples).argmax()
    stream = np.concatenate(
        [np.pad(clip.samples[: clip.speech[-1]], 4000), clip.samples[loudest - 480 : loudest]]
    )
    assert scenes.found(stream)[-1].end_ms == pytest.approx(len(stream) / 8, abs=4)


def test_a_beep_after_speech_is_not_its_end(rng):
    clip = clip_of(human_speech("vm-goodbye"))
    for tone in scenes.tones()[::3]:
        spans = scenes.found(np.concatenate([np.pad(clip.samples[: clip.speech[-1]], 3600), tone]))
        assert spans[-1].end_ms == pytest.approx(450 + clip.end_s * 1000, abs=20)


def test_the_size_of_the_blocks_changes_nothing(rng):
    clip, some = clip_of(human_speech("hello-world")), list(scenes.SCENES.values())[::3]
    stream = np.concatenate([scenes.staged(scene, rng, clip)[0] for scene in some])
    spans = scenes.found(stream, 200)
    assert len(spans) >= len(some)
    assert scenes.found(stream, 40) == scenes.found(stream, 73) == spans
