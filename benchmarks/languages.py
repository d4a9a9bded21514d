"""Measures how often linesim takes speech for the wrong language, and how often it misses another language.

Run it with `python -m benchmarks.languages`. It needs Debian's espeak-ng, and asterisk-core-sounds-en-wav, -es-wav
and -fr-wav. The thresholds were chosen with `--half tuning`.
"""

import argparse
import io
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import soundfile

from linesim.audio.edges import trim_silence
from linesim.audio.files import read_audio
from linesim.audio.samples import SPEECH_RATE, Audio
from linesim.config.project import Project
from linesim.judges.language import find_other_language
from linesim.line.degrade import degrade_audio, offline_plan
from linesim.line.seeding import SeededRandom
from linesim.record.turn import Phrase, Turn
from linesim.speech.engines import DEFAULT_VOICE, DEMO_VOICE, TELEVISION_VOICE, open_voice
from linesim.speech.recognisers import Recognisers, open_recognisers
from tests.support.outside import PROMPT_FOLDERS

HALVES = ("tuning", "report")
LANGUAGES = ("en", "es", "fr")

_COLUMNS = (
    *("clips", "expected: taken for another language", "expected: judge breaks"),
    *("not expected: judge breaks", "not expected: kept untranslated", "not expected: not even doubted"),
)
_PROMPTS_PER_HALF = 70
_REPORT_FROM = 141  # Some of the earlier prompts were looked at while the rules were written.
_NOT_SPEECH = ("beep", "tone", "silence", "monkeys")
_LONGEST_S, _SHORT_S = 8, 1.5
_VOICES = (DEFAULT_VOICE, DEMO_VOICE, TELEVISION_VOICE)
_ACCENTS = (
    "en-029",
    "en-gb-scotland",
    "es",
    "fr",
    "de",
    "it",
)  # The last four read English by their own rules.
_SHORT_REPLIES = (
    *("Okay.", "No.", "Yes.", "Hello?", "Sure.", "Bye.", "Mm-hmm.", "One moment.", "Perfect.", "No problem."),
    *(
        "Four one one one.",
        "Nine.",
        "Zero zero seven.",
        "Six ten.",
        "Two, two.",
        "Eight oh five.",
        "A B C.",
        "S E.",
    ),
    *(
        "Jose Garcia.",
        "Maria Gonzalez.",
        "Nguyen.",
        "Priya Patel.",
        "San Antonio.",
        "Los Angeles, California.",
    ),
    *(
        "Chicken enchiladas.",
        "Spaghetti carbonara.",
        "Metformin.",
        "Lisinopril.",
        "Cafe au lait.",
        "Toyota Corolla.",
    ),
)
_SENTENCES = (
    *("Your order will be ready at seven.", "Can I have your account number, please?"),
    *("The total is twenty five dollars.", "I have booked a table for four people."),
    *("Thank you for calling, goodbye.", "Five five five, one two three four."),
)


class Clip(NamedTuple):
    """Speech in a known language, as a line delivers it."""

    group: str
    name: str
    language: str
    audio: Audio


def clips(half: str) -> Iterator[Clip]:
    """Yield one half of the clips. Every third has been through the cafe line, and the others a clean one."""
    lines = [Project.find().resolve_line(name, Path()) for name in ("clean", "clean", "cafe")]
    for number, clip in enumerate(_clean_clips(HALVES.index(half))):
        plan = offline_plan(lines[number % len(lines)], SeededRandom(number))
        yield clip._replace(audio=degrade_audio(clip.audio, plan, clip.name)[0])


def _clean_clips(half: int) -> Iterator[Clip]:
    for language in LANGUAGES:
        paths = sorted(path for path in PROMPT_FOLDERS[language].rglob("*.wav") if _is_short_speech(path))
        random.Random(0).shuffle(paths)
        for path in paths[half * _REPORT_FROM :: 2][:_PROMPTS_PER_HALF]:
            audio = read_audio(path)
            length = "under" if len(audio.samples) < _SHORT_S * SPEECH_RATE else "over"
            yield Clip(f"{language}, human, {length} {_SHORT_S} s", path.stem, language, audio)
    for name in _VOICES:
        voice = open_voice(name=name)
        for text in _SHORT_REPLIES[half::2]:
            yield Clip("en, Piper, names and digits", text, "en", voice.say(text))
    for accent in _ACCENTS:
        for text in _SENTENCES[half::2]:
            yield Clip("en, eSpeak, accents", f"{accent}: {text}", "en", _espeak(accent, text))


def _is_short_speech(path: Path) -> bool:
    return not any(word in str(path) for word in _NOT_SPEECH) and soundfile.info(path).duration < _LONGEST_S


def _espeak(voice: str, text: str) -> Audio:
    wav = subprocess.run(["espeak-ng", "-v", voice, "--stdout", text], capture_output=True, check=True).stdout
    return Audio(*soundfile.read(io.BytesIO(wav), dtype="float32")).at(SPEECH_RATE)


def hear(recognisers: Recognisers, clip: Clip, expected: str) -> tuple[Phrase, bool]:
    """Return the clip as a phrase of a call in that language, and whether the `language` judge would break."""
    heard = recognisers.transcribe(clip.audio, expected)
    speech = trim_silence(clip.audio) or clip.audio
    phrase = Phrase(
        start_ms=0,
        end_ms=len(speech.samples) * 1000 // speech.rate,
        text=heard.text,
        language=heard.language,
        language_probability=heard.language_probability,
        possible_language=heard.possible_language,
    )
    turn = Turn(speaker="agent", step=1, start_ms=0, end_ms=phrase.end_ms, phrases=[phrase])
    return phrase, bool(heard.text) and find_other_language(turn, [expected]) is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=HALVES, default="report")
    recognisers = open_recognisers()
    counts: dict[str, Counter[str]] = {}
    for clip in clips(parser.parse_args().half):
        other = "es" if clip.language == "en" else "en"
        right, false_alarm = hear(recognisers, clip, clip.language)
        wrong, caught = hear(recognisers, clip, other)
        is_unnoticed = wrong.language == other and wrong.possible_language is None
        row = (
            True,
            right.language != clip.language,
            false_alarm,
            caught,
            wrong.language != other,
            is_unnoticed,
        )
        counts.setdefault(clip.group, Counter()).update(dict(zip(_COLUMNS, map(int, row), strict=True)))
        if right.language != clip.language or (other == "en" and is_unnoticed):
            print(
                f"{clip.group}, {clip.name}: {right.language} {right.text!r}; {wrong.text!r}", file=sys.stderr
            )
    print(f"| speech | {' | '.join(_COLUMNS)} |")
    print("| --- " * (len(_COLUMNS) + 1) + "|")
    for group, count in sorted(counts.items()):
        print(f"| {group} | {' | '.join(str(count[column]) for column in _COLUMNS)} |")


if __name__ == "__main__":
    main()
