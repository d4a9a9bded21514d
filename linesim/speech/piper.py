"""Piper voices: local, and the same samples for the same text every time."""

import json
import logging
import re
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import SPEECH_RATE, Audio, Samples, from_int16, silence, to_int16
from linesim.errors import LinesimError, suggest_name
from linesim.speech import hub
from linesim.speech.cache import PhraseCache, fingerprint
from linesim.speech.spoken import spell_out

if TYPE_CHECKING:
    import piper

CALLER_VOICES = ("en_US-john-medium", "en_US-ljspeech-medium")
"""In order of preference. The caller takes the first that is not the agent's."""
DEMO_VOICE = "en_US-ljspeech-medium"
TELEVISION_VOICE = "en_GB-cori-high"
DEFAULT_VOICES = {
    "en": (*CALLER_VOICES, TELEVISION_VOICE),
    "de": ("de_DE-thorsten-medium", "de_DE-kerstin-low"),
    "es": ("es_ES-davefx-medium", "es_MX-ald-medium"),
    "fr": ("fr_FR-siwis-medium", "fr_FR-tom-medium"),
    "hi": ("hi_IN-pratham-medium", "hi_IN-priyamvada-medium"),
    "it": ("it_IT-paola-medium", "it_IT-riccardo-x_low"),
    "pt": ("pt_BR-faber-medium", "pt_BR-edresson-low"),
}

_REPO = "rhasspy/piper-voices"
_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"  # of the default voices; others may be newer than it
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_RECIPE = 2  # part of the cache key: raise it when the same text would come out differently
_SENTENCE_GAP_S = 0.25
# Some voices rest 600 ms at a comma, which an agent would rightly take for the end of the turn.
_LONGEST_PAUSE_S = 0.2
_PEAK = 0.7
_EDGE_FRAME = SPEECH_RATE // 200
_EDGE_UNDER_PEAK_DB = 40


def open_piper(name: str) -> "PiperVoice":
    """`name` is one of Piper's published voices, or the path of an .onnx file."""
    if name.endswith(".onnx"):
        model = Path(name).expanduser()
        config = model.with_suffix(".onnx.json")
        for file in (model, config):
            if not file.is_file():
                raise LinesimError(f"There is no {file}. A Piper voice is NAME.onnx beside NAME.onnx.json.")
        return PiperVoice(model.stem, model, config)
    unknown = (
        f'There is no Piper voice called "{name}". {suggest_name(name, {*CALLER_VOICES, TELEVISION_VOICE})} '
        f"Others are listed at https://huggingface.co/{_REPO}; the path of an .onnx file works too."
    )
    if not (parts := _NAME.fullmatch(name)):
        raise LinesimError(unknown)
    stem = "/".join([*parts.group(2, 1, 3, 4), name])
    files = f"{stem}.onnx", f"{stem}.onnx.json"
    is_default = any(name in names for names in DEFAULT_VOICES.values())
    try:
        folder = hub.snapshot(
            _REPO,
            _REVISION if is_default else None,
            lambda folder: all((folder / file).is_file() for file in files),
            lambda revision: [hub.fetch(_REPO, file, revision) for file in files][-1].parents[
                stem.count("/")
            ],
        )
    except hub.NotOnHub:
        if is_default:
            raise
        raise LinesimError(unknown) from None
    return PiperVoice(name, folder / files[0], folder / files[1], f"{_REPO}@{folder.name}")


class PiperVoice:
    def __init__(self, name: str, model: Path, config: Path, revision: str | None = None) -> None:
        self.name, self.revision = name, revision
        self._model = model
        try:
            self._config = json.loads(config.read_bytes())
            self._language: str = self._config["espeak"]["voice"].partition("-")[0]
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise hub.damaged_file_error(config, error) from None
        self._phrases = PhraseCache(f"{name}-{_RECIPE}-{fingerprint(model, config)}")
        self._lock = threading.Lock()

    def load(self) -> None:
        """For a process that could not afford the pause later: loading holds up all its threads."""
        self._synthesise("Ready.")

    def say(self, text: str) -> Audio:
        spelled = " ".join(spell_out(text, language=self._language).split())
        samples = self._phrases.get(spelled)
        if samples is None:
            sentences = self._synthesise(spelled) if any(map(str.isalnum, spelled)) else []
            samples = to_int16(_joined([_trimmed(sentence) for sentence in sentences], text))
            self._phrases.put(spelled, samples)
        return Audio(from_int16(samples), SPEECH_RATE)

    def read(self, text: str) -> Audio:
        return Audio(_joined(self._synthesise(text), text), SPEECH_RATE)

    def _synthesise(self, text: str) -> list[Samples]:
        from piper import SynthesisConfig

        steady = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, normalize_audio=False)
        with self._lock:
            chunks = list(self._engine.synthesize(text, steady))
        return [
            Audio(chunk.audio_float_array, chunk.sample_rate).at(SPEECH_RATE).samples
            for chunk in chunks
            if any(map(str.isalpha, chunk.phonemes)) and chunk.audio_float_array.any()
        ]

    @cached_property
    def _engine(self) -> "piper.PiperVoice":
        import onnxruntime
        import piper

        logging.getLogger("piper").setLevel(logging.ERROR)  # it warns of each phoneme that a voice lacks
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # an arena keeps the longest sentence's memory for good
        options.log_severity_level = 4
        try:
            session = onnxruntime.InferenceSession(str(self._model), options, ["CPUExecutionProvider"])
            return piper.PiperVoice(session, piper.PiperConfig.from_dict(self._config))
        except Exception as error:  # onnxruntime's errors have no common base
            raise hub.damaged_file_error(self._model, error) from None


def _joined(sentences: list[Samples], text: str) -> Samples:
    if not sentences:
        raise LinesimError(f'There is nothing to pronounce in "{text}". Write it in words.')
    gap = silence(round(_SENTENCE_GAP_S * SPEECH_RATE))
    joined: Samples = np.concatenate([part for sentence in sentences for part in (gap, sentence)][1:])
    scaled: Samples = joined * (_PEAK / np.abs(joined).max())
    return scaled


def _trimmed(samples: Samples) -> Samples:
    """Without silence at the edges, and with the middle taken out of each long pause."""
    levels = envelope_dbov(samples, _EDGE_FRAME)
    loud = np.flatnonzero(levels > levels.max() - _EDGE_UNDER_PEAK_DB)
    half_pause = round(_LONGEST_PAUSE_S * SPEECH_RATE / _EDGE_FRAME / 2)
    near_sound = np.unique(loud[:, np.newaxis] + np.arange(-half_pause, half_pause + 1))
    kept = near_sound[(near_sound >= loud[0]) & (near_sound <= loud[-1])]
    frames: Samples = samples[: len(levels) * _EDGE_FRAME].reshape(-1, _EDGE_FRAME)[kept]
    return frames.ravel()
