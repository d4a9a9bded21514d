"""Reads the times that transcripts give, and counts them from the start of the call."""

import re
from collections.abc import Sequence
from dataclasses import replace

from linesim.transcripts.utterance import Utterance

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|ene|abr|ago|dic)[a-z]{0,7}\.?"
_DATE = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? )?(?:\d{{1,4}}[-/.](?:\d\d?|{_MONTH})[-/.]\d{{1,4}}"
    rf"|(?:{_MONTH} \d\d?(?:st|nd|rd|th)?|\d\d? {_MONTH})(?:,? \d{{4}})?|today|yesterday)"
)
_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d{1,9})?"
_HALF_OF_DAY = r" ?[ap]\.? ?m\b\.?"
_ZONE = r"z\b|[+-]\d\d:?\d\d(?![:.\d])| (?:utc|gmt|ist|ces?t|bst|[ecmp][sd]?t)\b"
_TIME = rf"(?:{_DATE}(?:t|,? (?:at |- )?)\+?{_CLOCK}(?:{_HALF_OF_DAY})?(?:{_ZONE})?|\+?{_CLOCK}(?:{_HALF_OF_DAY})?)"
_SECONDS = r"\+?\d{1,5}(?:\.\d{1,6} ?s?| ?s)"
_UNTIL = r" ?(?:-{0,2}>|=>|[-–—→]|to) ?"
BRACKETED = rf"(?i:[\[(] ?(?:{_TIME}|{_SECONDS})(?:{_UNTIL}(?:{_TIME}|{_SECONDS}))? ?[\])])"
TIMESTAMP = rf"(?i:(?:{BRACKETED}|{_TIME}(?:{_UNTIL}{_TIME})?|\d{{1,5}}\.\d{{1,6}}s\b)(?: ?{BRACKETED})?)"
"""This is the pattern of one time or of a range, such as `[10:01 AM]` or `00:01.5 --> 00:04.0`."""

_VALUE = re.compile(rf"(?i)({_CLOCK})({_HALF_OF_DAY})?|(\d+(?:\.\d+)?)")
_DAY_MS = 86_400_000
_LATEST_FIRST_WORDS_MS = 300_000


def read_times(written: str) -> tuple[int | None, int | None]:
    """Return the start and the end in milliseconds. A time of day that has no seconds is too coarse, and gives None."""
    if offset := re.search(r"[\[(]\+.*", written):  # The time into the call follows the time of day.
        written = offset[0]
    written, dates = re.subn(rf"(?i){_DATE}t?", "", written)
    if dates:
        written = re.sub(rf"(?i){_ZONE}", "", written)
    start, end, *_ = [*(_milliseconds(each, bool(dates)) for each in _VALUE.finditer(written)), None, None]
    return start, end


def from_start_of_call(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Count times of day from the first utterance. Times that are already into the call are left as they are."""
    first = next((each.start_ms for each in utterances if each.start_ms is not None), 0)
    if first <= _LATEST_FIRST_WORDS_MS:
        return list(utterances)

    def since_first(ms: int | None) -> int | None:
        if ms is None:
            return None
        return ms - first + _DAY_MS if first - ms > _DAY_MS // 2 else max(ms - first, 0)

    return [
        replace(each, start_ms=since_first(each.start_ms), end_ms=since_first(each.end_ms))
        for each in utterances
    ]


def _milliseconds(value: re.Match[str], has_date: bool) -> int | None:
    clock, half_of_day, seconds = value.groups()
    parts = [float(part.replace(",", ".")) for part in (clock or seconds).split(":")]
    if (half_of_day or has_date) and len(parts) < 3:
        return None
    if half_of_day:
        parts[0] = parts[0] % 12 + (12 if "p" in half_of_day.lower() else 0)
    return round(1000 * sum(part * 60**power for power, part in enumerate(reversed(parts))))
