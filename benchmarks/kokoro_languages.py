"""Checks that Kokoro is given the right phonemes in each language, by having whisper-small transcribe its voices.

    python -m benchmarks.kokoro_languages [LANGUAGE ...]

The first two default voices of a language take turns to read its lines, which a model wrote, through a clean G.711
line. The figure is the share of characters that are wrong, without spaces, punctuation and letter case. It includes
the recogniser's own errors, and its other spellings of the same sounds. Japanese and Chinese need their extras.
"""

import itertools
import sys
import unicodedata

from rapidfuzz.distance import Levenshtein

from linesim.config.secrets import Secrets
from linesim.line.conditions import Line
from linesim.line.degrade import degrade_audio, offline_plan
from linesim.line.seeding import SeededRandom
from linesim.speech.engines import Recogniser, open_recogniser, open_voice, voice_engine

LINES = {
    "fr": "Je voudrais réserver une table.|Mon colis est perdu.|Pouvez-vous annuler la commande ?|Il y en a 25.",
    "it": "Vorrei prenotare un tavolo.|Il pacco non è arrivato.|Posso pagare adesso? Grazie.|Siamo in 25.",
    "pt": "Quero reservar uma mesa.|A encomenda não chegou.|Pode cancelar o pedido amanhã?|Somos 25 pessoas.",
    "ja": "明日の午後7時に予約をお願いします。|荷物がまだ届いていません。|クレジットカードで払えますか？|"
    "ちょっと待ってください。|3月15日に東京へ行きます。|料金は3500円でした。",
    "zh": "我想订明天晚上的位子。|我的包裹还没有到。|请问银行几点开门？|可以用信用卡付款吗？|"
    "我3月15日去北京。|一共是350元。",
}  # fmt: skip


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def measure(language: str, recogniser: Recogniser) -> None:
    names = voice_engine("kokoro").voices(language, Secrets({}))[:2]
    errors = characters = 0
    for line, name in zip(LINES[language].split("|"), itertools.cycle(names)):
        speech = open_voice("kokoro", name, language).say(line)
        audio, _ = degrade_audio(speech, offline_plan(Line(), SeededRandom(0)), line)
        heard = recogniser.transcribe(audio, language=language)
        if wrong := Levenshtein.distance(letters(line), letters(heard)):
            print(f'    {name}: "{line}" was heard as "{heard}"')
        errors, characters = errors + wrong, characters + len(letters(line))
    print(f"{language}: {errors}/{characters} characters wrong", flush=True)


if __name__ == "__main__":
    whisper = open_recogniser("whisper:openai/whisper-small")
    for each in sys.argv[1:] or LINES:
        measure(each, whisper)
