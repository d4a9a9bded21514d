"""The demo agent's Spanish sentences. They are recordings, because its voice speaks only English."""

from functools import cache
from pathlib import Path

from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level
from linesim.audio.samples import Audio
from linesim.demo.language import Prompt

RECORDINGS = Path(__file__).with_name("spanish_recordings")
# Each sentence is in the file with this name. `scripts/make_spanish_replies.py` writes the files.
SENTENCES = {
    "welcome": "Restaurante Dragón Dorado, ¿en qué puedo ayudarle?",
    "hours": "Abrimos a las once y cerramos a las diez.",
    "goodbye": "Gracias por llamar, hasta luego.",
    "noted": "Claro que sí, con mucho gusto. ¿Desea algo más?",
    "pardon": "Lo siento, no le he entendido. ¿Puede repetirlo?",
}
_TRANSLATED: dict[str, str] = {
    Prompt.WELCOME: "welcome",
    Prompt.HOURS: "hours",
    Prompt.GOODBYE: "goodbye",
    Prompt.PARDON: "pardon",
}


def spanish_for(sentences: tuple[str, ...]) -> tuple[str, Audio]:
    """Return the text and the audio that stand for the reply. Most replies become a general acknowledgement."""
    name = next((_TRANSLATED[sentence] for sentence in sentences if sentence in _TRANSLATED), "noted")
    return SENTENCES[name], _recording(name)


@cache
def _recording(name: str) -> Audio:
    return at_speech_level(read_audio(RECORDINGS / f"{name}.ogg"))
