"""Gathers clean speech in as many voices as can be had from Debian, Piper and Kokoro, one folder for each voice.

It leaves out the speakers whom only the held-out half of `benchmarks.words` has.
"""

import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.words_clips import read_clips
from benchmarks.words_kokoro import KokoroVoice
from linesim.audio.files import read_audio, wav_bytes
from linesim.audio.samples import Audio
from linesim.line.codecs import G722
from linesim.speech.piper import open_piper

# Wide-band prompts are preferred. Narrowband speech that is played slowly lacks its upper band, which gives it away.
_PROMPTS = {
    "en_US_f_Allison": "g722",
    "es_MX_f_Allison": "g722",
    "fr_CA_f_June": "g722",
    "it_IT_m_Carlo": "g722",
    "ru_RU_f_IvrvoiceRU": "g722",
    "it_IT_f_Menardi": "wav",
}
_PROMPT_S = (1.5, 12.5)
_PROMPTS_PER_VOICE = 60
_CODEC2 = ("big_dog", "hts1a", "hts2a", "morig", "forig", "vk5qi", "ve9qrp", "wia_16kHz")
_PIPER = ("en_US-john-medium", "en_US-ljspeech-medium", "en_GB-cori-high")
_FLITE = ("kal16", "awb", "rms", "slt")
_ESPEAK = ("en-us", "en-gb+m3", "es+m1", "fr+m7", "en-us+f2", "de+f4", "en-us+klatt", "en-gb+f5")
_KOKORO = (
    *("am_adam", "am_echo", "am_eric", "am_liam", "am_michael", "am_onyx", "am_puck"),
    *(
        "am_santa",
        "bm_daniel",
        "bm_george",
        "bm_lewis",
        "af_alloy",
        "af_aoede",
        "af_nova",
        "af_river",
        "af_sarah",
    ),
    *("af_heart", "af_jessica", "af_kore", "af_nicole", "af_sky", "bf_alice", "bf_emma", "bf_lily"),
)

_Source = Callable[[], Audio]


def gather_voices(folder: Path, share: Path, kokoro_voices: Path) -> dict[str, list[Audio]]:
    """Return the clips of each voice. They are made once, and then read from `folder`."""
    voices: dict[str, list[Audio]] = {}
    for name, sources in (*_recorded(share), *_synthesised(kokoro_voices)):
        for number, source in enumerate(sources):
            path = folder / name / f"{number}.wav"
            if not path.is_file():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(wav_bytes(source().at(16_000)))
            voices.setdefault(name, []).append(read_audio(path))
    return voices


def _recorded(share: Path) -> Iterator[tuple[str, list[_Source]]]:
    for name, suffix in _PROMPTS.items():
        read, bytes_per_s = (_read_g722, 8000) if suffix == "g722" else (read_audio, 16_000)
        files = sorted((share / "asterisk/sounds" / name).glob(f"vm-*.{suffix}"))
        if not files:
            raise SystemExit(f"Asterisk's {suffix} prompts of {name} are not installed.")
        sentences = [
            path for path in files if _PROMPT_S[0] < path.stat().st_size / bytes_per_s < _PROMPT_S[1]
        ]
        yield f"human-{name}", [partial(read, path) for path in sentences[:_PROMPTS_PER_VOICE]]
    for name in _CODEC2:
        yield f"codec2-{name}", [partial(read_audio, share / "codec2/wav" / f"{name}.wav")]
    cards = sorted((share / "pocketsphinx/test/data/cards").glob("*.wav"))
    yield "sphinx-cards", [partial(read_audio, path) for path in cards]


def _read_g722(path: Path) -> Audio:
    return Audio(G722.decoder().decode(path.read_bytes()), G722.rate)


def _synthesised(kokoro_voices: Path) -> Iterator[tuple[str, list[_Source]]]:
    sentences = [clip.spoken for clip in read_clips("tuning")]

    def reading(name: str, read: Callable[[str], Audio], count: int) -> tuple[str, list[_Source]]:
        chance = random.Random(name)
        return name, [partial(read, " ".join(chance.sample(sentences, 2))) for _ in range(count)]

    for name in _FLITE:
        yield reading(f"flite-{name}", partial(_run, ["flite", "-voice", name, "-o"], ["-t"]), 10)
    for name in _ESPEAK:
        for pitch in ("10", "50", "85"):
            command = ["espeak-ng", "-v", name, "-p", pitch, "-s", "160", "-w"]
            yield reading(f"espeak-{name}-{pitch}", partial(_run, command, []), 2)
    for name in _PIPER:
        yield reading(f"piper-{name}", open_piper(name).say, 3 if name.endswith("high") else 12)
    for name in _KOKORO:
        yield reading(f"kokoro-{name}", KokoroVoice(name, kokoro_voices).read, 1)


def _run(before_file: list[str], before_text: list[str], text: str) -> Audio:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "speech.wav"
        subprocess.run([*before_file, path, *before_text, text], check=True)
        return read_audio(path)
