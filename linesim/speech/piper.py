"""The Piper voices, which run locally and always give the same samples for the same text."""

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
from linesim.language.spoken import spell_out
from linesim.language.tables import base_language
from linesim.speech import hub
from linesim.speech.cache import PhraseCache, fingerprint
from linesim.speech.engines import DEFAULT_VOICE, DEMO_VOICE, TELEVISION_VOICE, VoiceEngine

if TYPE_CHECKING:
    import piper

# The caller takes the first voice that is not the agent's, and the next for what is not understood in that one.
# A bystander takes the last that is free.
_DEFAULT_VOICES = {
    "en": (DEFAULT_VOICE, DEMO_VOICE, "en_US-kristin-medium", TELEVISION_VOICE),
    "de": ("de_DE-thorsten-medium", "de_DE-kerstin-low"),
    "es": ("es_ES-davefx-medium", "es_MX-ald-medium"),
    "fr": ("fr_FR-siwis-medium", "fr_FR-tom-medium"),
    "hi": ("hi_IN-pratham-medium", "hi_IN-priyamvada-medium"),
    "it": ("it_IT-paola-medium", "it_IT-riccardo-x_low"),
    "pt": ("pt_BR-faber-medium", "pt_BR-edresson-low"),
}

_REPO = "rhasspy/piper-voices"
# Only the default voices are pinned; others may be newer.
_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_CACHE_VERSION = 2  # Raise this whenever the same spelled-out text would sound different.
# eSpeak takes a lone "A" for the article, unless punctuation follows it. The article is a capital only at the start
# of a sentence or among other capitals.
_LETTER_A = re.compile(
    r"(?:(?<=[a-z] )|(?<=[a-z], )|(?<=\b[A-Z] )|(?<=\b[A-Z], ))A(?= (?![A-Z]\w))|\bA(?= [A-Z]\b)"
)
# This American voice was trained on British phonemes, in which a final "a" and a final "er" are the same, so it says
# "Anna" as "Anner". It says "Anna" if it is given the vowel of "cup".
_FINAL_A_VOWELS = {"en_US-ljspeech-medium": "ʌ"}
_ENDS_IN_A = re.compile(r"\b[A-Za-z][a-z]+a\b")
_SENTENCE_GAP_S = 0.25
# Some voices rest 600 ms at a comma, which an agent would rightly take for the end of the turn.
_LONGEST_PAUSE_S = 0.2
_PEAK = 0.7
_EDGE_FRAME = SPEECH_RATE // 200
_EDGE_UNDER_PEAK_DB = 40


def open_piper(name: str) -> "PiperVoice":
    """Open one of Piper's published voices by its name, or any voice by the path of its .onnx file."""
    if name.endswith(".onnx"):
        model = Path(name).expanduser()
        config = model.with_suffix(".onnx.json")
        for file in (model, config):
            if not file.is_file():
                raise LinesimError(f"There is no {file}. A Piper voice is NAME.onnx beside NAME.onnx.json.")
        return PiperVoice(model.stem, model, config)
    unknown = (
        f'There is no Piper voice called "{name}". {suggest_name(name, _DEFAULT_VOICES["en"])} '
        f"Others are listed at https://huggingface.co/{_REPO}; the path of an .onnx file works too."
    )
    if not (parts := _NAME.fullmatch(name)):
        raise LinesimError(unknown)
    stem = "/".join([*parts.group(2, 1, 3, 4), name])
    files = f"{stem}.onnx", f"{stem}.onnx.json"
    is_default = any(name in names for names in _DEFAULT_VOICES.values())

    def is_complete(folder: Path) -> bool:
        return all((folder / file).is_file() for file in files)

    def download(revision: str) -> Path:
        return [hub.fetch(_REPO, file, revision) for file in files][-1].parents[stem.count("/")]

    try:
        folder = hub.snapshot(_REPO, _REVISION if is_default else None, is_complete, download)
    except hub.NotOnHub:
        if is_default:
            raise
        raise LinesimError(unknown) from None
    return PiperVoice(name, folder / files[0], folder / files[1], f"{_REPO}@{folder.name}")


class PiperVoice:
    """One Piper voice. Its model is loaded by the thread that first uses it."""

    def __init__(self, name: str, model: Path, config: Path, revision: str | None = None) -> None:
        self.name, self.revision = name, revision
        self._model = model
        try:
            self._config = json.loads(config.read_bytes())
            self._language: str = self._config["espeak"]["voice"].partition("-")[0]
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise hub.damaged_file_error(config, error) from None
        self._phrases = PhraseCache(f"{name}-{_CACHE_VERSION}-{fingerprint(model, config)}")
        self._final_a = _FINAL_A_VOWELS.get(name)
        self._lock = threading.Lock()

    def load(self) -> None:
        """Load the model now. Loading blocks every thread, which a process cannot afford during a call."""
        self._synthesise("Ready.")

    def say(self, text: str) -> Audio:
        spelled = " ".join(spell_out(text, language=self._language).split())
        if self._language == "en":
            spelled = _LETTER_A.sub("eigh", spelled)
        key = f"{spelled} [{self._final_a}]" if self._final_a and _ENDS_IN_A.search(spelled) else spelled
        samples = self._phrases.get(key)
        if samples is None:
            sentences = self._synthesise(spelled) if any(map(str.isalnum, spelled)) else []
            samples = to_int16(_joined([_trimmed(sentence) for sentence in sentences], text))
            self._phrases.put(key, samples)
        return Audio(from_int16(samples), SPEECH_RATE)

    def read(self, text: str) -> Audio:
        return Audio(_joined(self._synthesise(text), text), SPEECH_RATE)

    def _synthesise(self, text: str) -> list[Samples]:
        from piper import SynthesisConfig

        steady = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, normalize_audio=False)
        with self._lock:
            engine = self._engine
            sentences = [
                engine.phoneme_ids_to_audio(engine.phonemes_to_ids(list(phonemes)), steady)
                for phonemes in self._phonemes(text)
                if any(map(str.isalpha, phonemes))
            ]
        clipped = (np.asarray(each, np.float32).clip(-1, 1) for each in sentences)
        return [
            Audio(each, engine.config.sample_rate).at(SPEECH_RATE).samples for each in clipped if each.any()
        ]

    def _phonemes(self, text: str) -> list[str]:
        """Return the phonemes of each sentence."""
        sentences = ["".join(each) for each in self._engine.phonemize(text)]
        for word in dict.fromkeys(_ENDS_IN_A.findall(text)) if self._final_a else ():
            usual = "".join(self._engine.phonemize(word)[0])
            if usual.endswith("ə"):
                # Before a vowel, eSpeak adds a linking "r".
                whole_word = re.compile(rf"(?<!\S){re.escape(usual)}ɹ?(?!\w)")
                sentences = [whole_word.sub(f"{usual[:-1]}{self._final_a}", each) for each in sentences]
        return sentences

    @cached_property
    def _engine(self) -> "piper.PiperVoice":
        import onnxruntime
        import piper

        logging.getLogger("piper").setLevel(logging.ERROR)  # It warns of each phoneme that a voice lacks.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # An arena never frees the longest sentence's memory.
        options.log_severity_level = 4
        try:
            session = onnxruntime.InferenceSession(str(self._model), options, ["CPUExecutionProvider"])
            return piper.PiperVoice(session, piper.PiperConfig.from_dict(self._config))
        except Exception as error:  # onnxruntime's errors have no common base class.
            raise hub.damaged_file_error(self._model, error) from None


def _joined(sentences: list[Samples], text: str) -> Samples:
    if not sentences:
        raise LinesimError(f'There is nothing to pronounce in "{text}". Write it in words.')
    gap = silence(round(_SENTENCE_GAP_S * SPEECH_RATE))
    joined: Samples = np.concatenate([part for sentence in sentences for part in (gap, sentence)][1:])
    scaled: Samples = joined * (_PEAK / np.abs(joined).max())
    return scaled


def _trimmed(samples: Samples) -> Samples:
    """Remove the silence at both ends, and shorten each long pause."""
    levels = envelope_dbov(samples, _EDGE_FRAME)
    loud = np.flatnonzero(levels > levels.max() - _EDGE_UNDER_PEAK_DB)
    half_pause = round(_LONGEST_PAUSE_S * SPEECH_RATE / _EDGE_FRAME / 2)
    near_sound = np.unique(loud[:, np.newaxis] + np.arange(-half_pause, half_pause + 1))
    kept = near_sound[(near_sound >= loud[0]) & (near_sound <= loud[-1])]
    frames: Samples = samples[: len(levels) * _EDGE_FRAME].reshape(-1, _EDGE_FRAME)[kept]
    return frames.ravel()


VOICE_ENGINE = VoiceEngine(
    open=lambda options: open_piper(options.argument),
    voices=lambda language, secrets: _DEFAULT_VOICES.get(base_language(language), ()),
    bystander_voices=lambda language, secrets: _DEFAULT_VOICES.get(base_language(language), ())[::-1],
    is_local=True,
    is_paid=False,
)
