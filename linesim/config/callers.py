"""Reads the lists of voices and paces that `--caller-voice` and `--pace` take."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator

from linesim.userfiles.validation import as_list, parse_quantity, parse_text

MIN_PACE, MAX_PACE = 0.5, 2.0
MAX_VOICES, MAX_PACES = 100, 20


def split_voices(value: Any) -> list[str]:
    """Return the names in a list, or in text with commas. The path of a file that exists may itself have a comma."""
    texts = [parse_text(each) for each in as_list(value)]
    is_file = os.path.isfile  # `Path.is_file` raises for a list that is longer than a file's name may be.
    names = [name for text in texts for name in ([text] if is_file(text) else _split(text))]
    return _distinct(names, MAX_VOICES, "voices")


def split_paces(value: Any) -> list[float]:
    texts = [part for each in as_list(value) for part in _split(parse_text(each))]
    return _distinct(list(map(parse_pace, texts)), MAX_PACES, "paces")


def parse_pace(text: str) -> float:
    """Parse one pace, such as 1.3, 1.3x or 130%."""
    number, unit = parse_quantity(text, "x|×|%", "1.3, or a list such as 0.8,1,1.3")
    pace = round(number / 100 if unit == "%" else number, 3)
    if not MIN_PACE <= pace <= MAX_PACE:
        raise ValueError(
            f"a pace lies between {MIN_PACE:g} and {MAX_PACE:g} times the usual one, and {pace:g} does not. "
            "Write it with a decimal point, like 1.3."
        )
    return pace


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _distinct(values: list[Any], most: int, noun: str) -> list[Any]:
    if not (distinct := list(dict.fromkeys(values))):
        raise ValueError(f"this names no {noun}.")
    if len(distinct) > most:
        raise ValueError(f"this names over {most} {noun}. Shorten the list.")
    return distinct


def parse_voice_list(value: Any) -> str:
    return ",".join(split_voices(value))


def parse_pace_list(value: Any) -> str:
    return ",".join(f"{pace:g}" for pace in split_paces(value))


# Each is kept as the text that its flag takes.
VoiceList = Annotated[str, BeforeValidator(parse_voice_list)]
PaceList = Annotated[str, BeforeValidator(parse_pace_list)]
