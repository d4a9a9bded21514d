"""What the local recognisers share: preparing audio, keeping encoder outputs, and guards on decoded text."""

import hashlib
import math
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.levels import envelope_dbov, gain
from linesim.audio.samples import SPEECH_RATE, Audio, Samples
from linesim.cores import usable_cores
from linesim.speech import hub

_MAX_THREADS = 8  # Each has working memory of its own, and all share one interpreter.
_LONGEST_SCORED_S = 28.5

_HOP = SPEECH_RATE // 100
_PAUSE_FRAMES = 30

_FRAME = SPEECH_RATE // 50
_SILENT_DBOV = -60.0
_STEADY_DB = 6.0
_LOUDEST_DBOV = -16.0

_KEPT_ENCODER_OUTPUTS = 16  # One takes from 0.1 MB to 4.6 MB, by the model and the window.

_TAG = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♩♪♫♬]")
_LOOP = re.compile(r"(.+?)\1{2,}", re.DOTALL)
_REPEATED_PHRASE = re.compile(r"\b(\w+(?: \w+){2,}) \1\b")


def recognition_threads() -> int:
    """Return how many phrases a local model may work on at once. Its threads share one copy of the weights."""
    return min(usable_cores(), _MAX_THREADS)


class Decoded(NamedTuple):
    """A decoder's raw text, whether the limit on tokens ended it, and the mean log probability of its tokens."""

    text: str = ""
    hit_limit: bool = False
    token_count: int = 0
    mean_log_prob: float = -math.inf

    @property
    def transcript(self) -> str:
        return without_tags(without_loop(self.text) if self.hit_limit else self.text)


class EncoderCache:
    """Keeps an encoder's latest outputs, so that transcribing and scoring one phrase encode it once."""

    def __init__(self, encode: Callable[..., Any]) -> None:
        self._encode = encode
        self._outputs: OrderedDict[tuple[object, ...], Any] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, samples: Samples, *settings: object) -> Any:
        key = (hashlib.sha256(samples.tobytes()).digest(), *settings)
        try:
            output = self._outputs[key]
        except KeyError:
            output = self._encode(samples, *settings)
        with self._lock:
            self._outputs[key] = output
            self._outputs.move_to_end(key)
            if len(self._outputs) > _KEPT_ENCODER_OUTPUTS:
                self._outputs.popitem(last=False)
        return output


def load_tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # The library raises nothing narrower.
        raise hub.damaged_file_error(folder / "tokenizer.json", error) from None
    tokenizer.encode_special_tokens = True  # A text that spells a control token stays text.
    return tokenizer


def audible_pieces(audio: Audio, longest_s: float) -> list[Samples]:
    """Return the pieces of the audio that may hold speech, at the speech rate."""
    return list(filter(_may_be_speech, cut_at_pauses(audio.at(SPEECH_RATE).samples, longest_s)))


def scorable_piece(audio: Audio) -> Samples | None:
    """Return the audio at the speech rate, or None if it holds no speech or is too long to score at once."""
    samples = audio.at(SPEECH_RATE).samples
    return samples if len(samples) <= _LONGEST_SCORED_S * SPEECH_RATE and _may_be_speech(samples) else None


def levelled_and_padded(samples: Samples, *, lead_s: float = 0, tail_s: float = 0) -> Samples:
    """Bring the loudest 20 ms to a fixed level, and add silence at the ends."""
    samples = samples * gain(_LOUDEST_DBOV - float(envelope_dbov(samples, _FRAME).max()))
    return np.pad(samples, (round(lead_s * SPEECH_RATE), round(tail_s * SPEECH_RATE)))


def cut_at_pauses(samples: Samples, longest_s: float) -> Iterator[Samples]:
    """Yield pieces of at most `longest_s`. Each cut falls in the quietest 300 ms of a piece's second half."""
    longest = round(longest_s * SPEECH_RATE)
    while len(samples) > longest:
        levels = envelope_dbov(samples[longest // 2 : longest], _HOP)
        quietest = int(sliding_window_view(levels, _PAUSE_FRAMES).mean(axis=1).argmin())
        cut = longest // 2 + (quietest + _PAUSE_FRAMES // 2) * _HOP
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def _may_be_speech(samples: Samples) -> bool:
    """Return whether the level rises and falls, as that of silence, hiss or a steady tone does not."""
    levels = envelope_dbov(samples, _FRAME)
    return len(levels) > 2 and bool(levels.max() > _SILENT_DBOV and np.ptp(levels) > _STEADY_DB)


def repeats_a_phrase(text: str) -> bool:
    """Return whether three or more words come twice in a row."""
    return bool(_REPEATED_PHRASE.search(" ".join(re.findall(r"\w+", text.lower()))))


def without_loop(text: str) -> str:
    """Cut text that looped until the token limit, after the first round of its loop."""
    loops = [loop for loop in _LOOP.finditer(text) if loop[1].startswith(text[loop.end() :].rstrip("\ufffd"))]
    return text[: loops[0].end(1)] if loops else text


def without_tags(text: str) -> str:
    """Remove tags such as "[music]". Return an empty string if no word is left."""
    text = " ".join(_TAG.sub(" ", text).split())
    return text if any(map(str.isalnum, text)) else ""
