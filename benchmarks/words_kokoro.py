"""Kokoro's voices for the clips that the judges are measured and trained on, and for the demo agent's recordings.

These clips must stay as they were labelled, whatever changes in the caller's voice. So the quantised model is given
eSpeak's own phonemes for the whole text at once, and its pauses are not cut.
"""

from pathlib import Path

from linesim.audio.samples import Audio
from linesim.speech.kokoro_model import find_file, named_folder, open_model, read_styles
from linesim.speech.kokoro_phonemes import espeak_sentences

_MODEL_FILE = "onnx/model_quantized.onnx"
# The first letter of a voice's name gives its language and accent.
_ESPEAK_VOICES = {"a": "en-us", "b": "en-gb-x-rp", "e": "es"}


class KokoroVoice:
    """One Kokoro voice. Its file, NAME.bin, comes from `folder`, or else from where the caller's voices do."""

    def __init__(self, name: str, folder: Path | None) -> None:
        self._styles = read_styles(find_file(f"voices/{name}.bin", folder or named_folder()).path)
        self._espeak_voice = _ESPEAK_VOICES[name[0]]

    def read(self, text: str) -> Audio:
        phonemes = " ".join(espeak_sentences(self._espeak_voice, text))
        return open_model(named_folder(), _MODEL_FILE).synthesise(phonemes, self._styles)
