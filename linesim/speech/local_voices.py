"""What Piper's and Kokoro's voices share: the spelling of text, the model's session, and the cutting of pauses."""

import re
import threading
from pathlib import Path
from typing import Any

import numpy as np

from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import SPEECH_RATE, Samples, silence
from linesim.errors import LinesimError
from linesim.language.spoken import spell_out
from linesim.speech import hub

ESPEAK_LOCK = threading.Lock()
"""eSpeak has one current language for the whole process, so only one thread may use it at a time."""

# eSpeak takes a lone "A" for the article, unless punctuation follows it. The article is a capital only at the start
# of a sentence or among other capitals.
_LETTER_A = re.compile(
    r"(?:(?<=[a-z] )|(?<=[a-z], )|(?<=\b[A-Z] )|(?<=\b[A-Z], ))A(?= (?![A-Z]\w))|\bA(?= [A-Z]\b)"
)
_SENTENCE_GAP_S = 0.25
# Some voices rest 600 ms at a comma, which an agent would rightly take for the end of the turn.
_LONGEST_PAUSE_S = 0.2
_PEAK = 0.7
_EDGE_FRAME = SPEECH_RATE // 200
_EDGE_UNDER_PEAK_DB = 40


def spell_for_espeak(text: str, language: str) -> str:
    """Return the words to say, written so that eSpeak reads them as a person would. The language has no region."""
    spelled = " ".join(spell_out(text, language=language).split())
    return _LETTER_A.sub("eigh", spelled) if language == "en" else spelled


def open_session(model: Path) -> Any:
    """Load a model for one thread of the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # An arena never frees the longest sentence's memory.
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no common base class.
        raise hub.damaged_file_error(model, error) from None


def join_sentences(sentences: list[Samples], text: str) -> Samples:
    """Join the sentences of the text with a short pause, at the usual level."""
    if not sentences:
        raise LinesimError(f'There is nothing to pronounce in "{text}". Write it in words.')
    gap = silence(round(_SENTENCE_GAP_S * SPEECH_RATE))
    joined: Samples = np.concatenate([part for sentence in sentences for part in (gap, sentence)][1:])
    scaled: Samples = joined * (_PEAK / np.abs(joined).max())
    return scaled


def trim_pauses(samples: Samples) -> Samples:
    """Remove the silence at both ends, and shorten each long pause."""
    levels = envelope_dbov(samples, _EDGE_FRAME)
    loud = np.flatnonzero(levels > levels.max() - _EDGE_UNDER_PEAK_DB)
    half_pause = round(_LONGEST_PAUSE_S * SPEECH_RATE / _EDGE_FRAME / 2)
    near_sound = np.unique(loud[:, np.newaxis] + np.arange(-half_pause, half_pause + 1))
    kept = near_sound[(near_sound >= loud[0]) & (near_sound <= loud[-1])]
    frames: Samples = samples[: len(levels) * _EDGE_FRAME].reshape(-1, _EDGE_FRAME)[kept]
    return frames.ravel()
