"""How well speech is told from music and tones, and how exact its edges are with them around it.

    python -m benchmarks.timing_music

It needs what benchmarks.timing does, and Debian's asterisk-moh-opsound-wav.
"""

import math
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.timing_clips import PROMPTS, RATE, Clip, draw, prompts, read, summary
from linesim.audio.detector import Span, SpeechDetector
from linesim.audio.levels import SPEECH_DBOV, gain
from linesim.audio.samples import Audio, Samples
from linesim.caller.synthesis import key_tones
from linesim.line.codecs import OPUS

MUSIC = Path("/usr/share/asterisk/moh")
LEAD_S, _TAIL_S = 2.5, 1.0
_TRIALS = 60
_SIGNALS_HZ = ((440, 480), (400, 450), (425,), (350, 440), (480, 620), (1000,), (1400,))
_BEEPS = ("beep", "beeperr", "ascending-2tone", "descending-2tone")

Chance = np.random.Generator
Scene = Callable[[Chance, Samples, slice], Samples]
"""Adds something to a stream, whose speech lies in the slice."""


def found(samples: Samples, block_ms: int = 200) -> list[Span]:
    finder, block = SpeechDetector(RATE), RATE * block_ms // 1000
    for start in range(0, len(samples), block):
        finder.feed(samples[start : start + block].astype(np.float32))
    finder.finish()
    return finder.spans


@cache
def tunes() -> list[Samples]:
    return [read(path) for path in sorted(MUSIC.glob("*.wav"))]


def music(chance: Chance, length: int, under_db: float = 0) -> Samples:
    tune = tunes()[chance.integers(len(tunes()))]
    start = chance.integers(len(tune) - length)
    piece = tune[start : start + length]
    return piece / piece.std() * gain(SPEECH_DBOV - under_db)


@cache
def tones() -> list[Samples]:
    """Ringback, dial and busy tones, beeps and keys."""
    plain = [
        sum(0.05 * np.sin(2 * np.pi * f * np.arange(length) / RATE) for f in hertz)
        for hertz in _SIGNALS_HZ
        for length in (RATE // 5, RATE // 2, 2 * RATE)
    ]
    keys = [np.trim_zeros(key_tones(keys).at(RATE).samples) for keys in ("5", "0123456789*#")]
    return [*plain, *keys, *(read(PROMPTS / f"{name}.wav") for name in _BEEPS)]


def under(under_db: float, chance: Chance, stream: Samples, speech: slice) -> Samples:
    return stream + music(chance, len(stream), under_db)


def partly_under(under_db: float, chance: Chance, stream: Samples, speech: slice) -> Samples:
    """The music starts or stops within half a second of one of the speech's edges."""
    turn = chance.choice([speech.start, speech.stop]) + chance.integers(-RATE // 2, RATE // 2)
    playing = (np.arange(len(stream)) < turn) ^ (chance.random() < 0.5)
    return stream + music(chance, len(stream), under_db) * playing


def after_beep(chance: Chance, stream: Samples, speech: slice) -> Samples:
    return _before(tones()[chance.integers(len(tones()))], chance, stream, speech)


def after_jingle(chance: Chance, stream: Samples, speech: slice) -> Samples:
    return _before(music(chance, chance.integers(RATE // 2, 2 * RATE)), chance, stream, speech)


def _before(sound: Samples, chance: Chance, stream: Samples, speech: slice) -> Samples:
    stop = speech.start - chance.integers(RATE * 3 // 10)
    return stream + np.pad(sound, (stop, len(stream) - stop))[len(sound) :]


def in_noise(chance: Chance, stream: Samples, speech: slice) -> Samples:
    return stream + chance.normal(0, gain(SPEECH_DBOV - 20), len(stream))


def in_murmur(under_db: float, chance: Chance, stream: Samples, speech: slice) -> Samples:
    """Five people talk at once, whom a voice activity detector takes for speech."""
    talk = _long_prompt()
    voices = sum(
        talk[start : start + len(stream)] for start in chance.integers(len(talk) - len(stream), size=5)
    )
    return stream + voices / np.std(voices) * gain(SPEECH_DBOV - under_db)


@cache
def _long_prompt() -> Samples:
    return read(PROMPTS / "demo-instruct.wav")


def through_opus(chance: Chance, stream: Samples, speech: slice) -> Samples:
    wide = Audio(stream, RATE).at(OPUS.rate).samples
    decoder, payloads = (
        OPUS.decoder(),
        OPUS.encoder().encode(np.pad(wide, (0, -len(wide) % OPUS.packet_samples))),
    )
    decoded = np.concatenate([decoder.decode(payload) for payload in payloads])
    return Audio(decoded[round(OPUS.delay_s * OPUS.rate) :], OPUS.rate).at(RATE).samples


SCENES: dict[str, Scene] = {
    "nothing": lambda chance, stream, speech: stream,
    "Opus": through_opus,
    "noise 20 dB under": in_noise,
    "a murmur 14 dB under": partial(in_murmur, 14),
    **{f"music {db} dB under": partial(under, db) for db in (20, 15, 10)},
    **{f"music {db} dB under, starting or stopping": partial(partly_under, db) for db in (20, 15, 10)},
    "a tone 0-300 ms before": after_beep,
    "a jingle 0-300 ms before": after_jingle,
}


def staged(
    scene: Scene, chance: Chance, clip: Clip, cut_s: float | None = None
) -> tuple[Samples, float, float]:
    """The stream, and where its speech starts and ends in milliseconds."""
    lead = round(LEAD_S * RATE) + chance.integers(RATE // 5)
    stream = np.pad(clip.samples[: cut_s and round(cut_s * RATE)], (lead, round(_TAIL_S * RATE)))
    start, end = lead + clip.start_s * RATE, lead + (clip.end_if_cut_s(cut_s) if cut_s else clip.end_s) * RATE
    return scene(chance, stream, slice(round(start), round(end))), start * 1000 / RATE, end * 1000 / RATE


def at_full_voice_s(chance: Chance, clip: Clip) -> float:
    """A moment whose last 20 ms are at the nominal level or over, 0.3 s or more into the speech if there is one."""
    size = RATE // 50
    power = np.square(clip.samples[: len(clip.samples) // size * size]).reshape(-1, size).mean(1)
    moments = (np.flatnonzero(power >= min(gain(SPEECH_DBOV) ** 2, power.max())) + 1) * size / RATE
    return float(chance.choice(moments[moments >= min(clip.start_s + 0.3, moments[-1])]))


def _edges(errors_ms: list[float]) -> str:
    return "{:+.0f} / {:.0f}".format(*summary(errors_ms))


def _row(name: str, scene: Scene) -> str:
    chance, starts, ends, cuts, wrongly_abrupt, abrupt = np.random.default_rng(0), [], [], [], 0, 0
    for _ in range(_TRIALS):
        clip = draw(chance, longest_s=4)
        stream, start_ms, end_ms = staged(scene, chance, clip)
        spans = found(stream)
        starts.append(spans[0].start_ms - start_ms if spans else math.inf)
        ends.append(spans[-1].end_ms - end_ms if spans else math.inf)
        wrongly_abrupt += bool(spans) and spans[-1].abrupt
        stream, _, end_ms = staged(scene, chance, clip, at_full_voice_s(chance, clip))
        spans = found(stream)
        cuts.append(spans[-1].end_ms - end_ms if spans else math.inf)
        abrupt += bool(spans) and spans[-1].abrupt
    words = [clip for clip in prompts() if clip.length_s < 0.5]
    heard = sum(bool(found(staged(scene, chance, clip)[0])) for clip in words)
    figures = [np.isfinite(starts).sum(), f"{heard} of {len(words)}", *map(_edges, (starts, ends, cuts))]
    return f"| {' | '.join(map(str, [name, *figures, abrupt, wrongly_abrupt]))} |"


def _without_speech() -> Iterator[str]:
    chance, started = np.random.default_rng(0), time.process_time()
    spans, seconds = sum(len(found(tune)) for tune in tunes()), sum(map(len, tunes())) / RATE
    share = (time.process_time() - started) / seconds
    yield f"{seconds:.0f} s of music: {spans} taken for speech, on {share:.1%} of a core"
    pieces = [music(chance, chance.integers(RATE // 4, 3 * RATE), chance.uniform(0, 20)) for _ in range(500)]
    for name, sounds in (("pieces of music", pieces), ("tones", tones())):
        yield f"{len(sounds)} {name} out of silence: {sum(bool(found(np.pad(each, RATE))) for each in sounds)}"


def main() -> None:
    tunes()
    print(*_without_speech(), sep="\n")
    print(
        f"| with the speech | found of {_TRIALS} | short words | start | end | cut | cuts `abrupt` | ends `abrupt` |"
    )
    print("| --- " * 8 + "|")
    for name, scene in SCENES.items():
        print(_row(name, scene), flush=True)


if __name__ == "__main__":
    main()
