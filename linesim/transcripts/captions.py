"""Reads WebVTT and SRT captions. A cue that names no speaker goes on from the cue before it."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from linesim.transcripts.labels import find_labels
from linesim.transcripts.speakers import is_speaker
from linesim.transcripts.timestamps import read_times
from linesim.transcripts.utterance import Utterance

_TIMING = re.compile(r"([\d:]{4,10}(?:[.,]\d{1,3})? ?--> ?[\d:]{4,10}(?:[.,]\d{1,3})?)(?: [a-zA-Z]\w*:\S+)*")
_VOICE = re.compile(r"<v(?:\.[^\s>]{1,80})? ([^<>]{1,80})>")
_TAG = re.compile(r"</?(?:[vcibu]|lang|ruby|rt|font)(?:[. ][^<>]{0,80})?>|<[\d:.]{5,14}>|\{\\an?\d\}")
_TURN_SIGN = re.compile(r"^(?:>>|-) ?(?=\D)")


def has_cues(lines: Sequence[str]) -> bool:
    return any(map(_TIMING.fullmatch, lines))


def parse_captions(lines: Sequence[str]) -> list[Utterance]:
    """Return an utterance for each speaker of each cue, or none if the cues name no speakers."""
    pieces = list(_pieces(lines))
    has_voices = any(each.speaker for each in pieces)
    labels = [None] * len(pieces) if has_voices else find_labels([each.text for each in pieces])
    utterances: list[Utterance] = []
    speaker = ""
    for piece, label in zip(pieces, labels, strict=True):
        speaker = label.name if label else piece.speaker or speaker
        text = label.text if label else piece.text
        if not (speaker and text and is_speaker(speaker)):
            continue
        last = utterances[-1] if utterances else None
        if last is not None and (last.speaker, last.start_ms) == (speaker, piece.start_ms):
            utterances[-1] = replace(last, text=f"{last.text} {text}")
        else:
            utterances.append(replace(piece, speaker=speaker, text=text))
    return utterances


def _pieces(lines: Sequence[str]) -> Iterator[Utterance]:
    """Yield each line of each cue, split at its voice tags. The speaker is empty where there is no tag."""
    times: tuple[int | None, int | None] | None = None
    has_words = False
    for at, line in enumerate(lines):
        following = lines[at + 1] if at + 1 < len(lines) else ""
        if timing := _TIMING.fullmatch(line):
            times, has_words = read_times(timing[1]), False
        elif not line:
            times = None if has_words else times
        elif times is not None and not (
            _TIMING.fullmatch(following) and _is_identifier(line, lines[at - 1], has_words)
        ):
            has_words = True
            parts = ["", *_VOICE.split(line)]
            for voice, words in zip(parts[::2], parts[1::2], strict=True):
                text = _TURN_SIGN.sub("", " ".join(html.unescape(_TAG.sub("", words)).split()))
                if voice or text:
                    yield Utterance(html.unescape(voice).strip(), text, *times, line=at + 1)


def _is_identifier(line: str, above: str, has_words: bool) -> bool:
    """The line above a cue's times is its number or name, unless the file has no empty lines between its cues."""
    return not above or (line.isdigit() and has_words)
