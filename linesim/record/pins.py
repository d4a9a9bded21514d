"""Masks the PINs in a call's record and in its events, wherever their place shows what text alone cannot.

`Secrets.redact` masks a PIN that one text holds whole. This also masks one that was misheard, logged as a number, or
given a key at a time.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from linesim.config.secrets import REDACTED, Secrets
from linesim.record.call import CallRecord
from linesim.record.events import Event
from linesim.record.turn import Turn
from linesim.scenarios.expect import STORED
from linesim.scenarios.golden import Golden

if TYPE_CHECKING:
    from linesim.language.pins import PinMasker

_Leaf = tuple[Any, Any]
"""A list or a dict, and the index or the key of one of its values."""

_VERSIONS = ("heard", "reference", "clean_reference")
_JUDGES_OF_HEARING = ("heard", "intelligible")
_MEASUREMENT = re.compile(r"at|type|(.*_)?(ms|s|bytes|size|length|port|tokens|time|timestamp|duration)")
_QUOTATION = re.compile(r'"[^"]*"')
_COUNTER = re.compile(r"(?i)sequence|chunk|time|duration|version|channel")
_KEY_IN_JSON = re.compile(r'"([^"]{1,40})": ?\[?(?:"[\d*#A-D]"|\d\b(?!\.))')
_KEY_IN_TEXT = re.compile(
    r"(?im)(\b(?:signal|digit|code) ?[=:] ?|application/dtmf(?=\s)[\s\S]*?\n\r?\n)\"?[\d*#]{1,2}\b"
)


def has_pins(record: CallRecord) -> bool:
    return record.test_data is not None and bool(record.test_data.pins)


def with_text_for_pins(golden: Golden, text: str) -> Golden:
    """Return a stored golden with the text in the place of each mask."""
    written = golden.model_dump_json(by_alias=True, exclude_defaults=True)
    return Golden.model_validate(json.loads(written.replace(REDACTED, text)), context=STORED)


def without_pins(record: CallRecord, secrets: Secrets) -> CallRecord:
    """Return a masked copy of the record, or the record itself if its call had no PIN."""
    if (masker := secrets.pins) is None or not has_pins(record):
        return record
    data = record.model_dump(mode="json")
    given = [turn for turn in record.turns_of("caller") if masker.is_in(turn.text)]
    steps, events = {turn.step for turn in given}, data["log"]["events"] if data["log"] else []
    turns = [turn for turn in data["turns"] if turn["step"] in steps]
    replies = [turn for turn in turns if turn["speaker"] == "agent"]
    said = [turn for turn in turns if turn["speaker"] == "caller" and masker.is_in(turn["text"])]
    following = [events[index] for index in _events_after(given, record, len(events))]

    versions = [(turn, key) for turn in said for key in _VERSIONS if turn[key]]
    repeats = [
        *_leaves(replies, only_text=True),
        *_leaves(following),
        *_leaves(data["unmatched_hearings"], only_text=True),
    ]
    misheard = {digits for leaf in (*versions, *repeats) for digits in masker.similar_in(_text(leaf))}
    misheard |= {
        number for digits in misheard if len(number := digits.lstrip("0")) > 2
    }  # It is logged as a number.
    for series in (*_logged_series(events), *_spoken_series(data["turns"])):
        _change([series[at] for at in masker.pieces_in(list(map(_text, series)))], masker.mask_digits)
    heard = [(event, "text") for event in following if event["type"] == "heard"]
    _change([*versions, *heard], masker.mask_digits)
    _change(repeats, masker.mask_similar)
    for turn in data["turns"]:
        _rejoin_phrases(turn)
    for check in data["checks"]:
        if check["judge"] in _JUDGES_OF_HEARING and check["step"] in steps:
            check["reason"] = _QUOTATION.sub(lambda found: masker.mask_digits(found[0]), check["reason"])
        elif check["step"] in steps or check["step"] is None:
            check["reason"] = _QUOTATION.sub(
                lambda found: _masked_quotation(found[0], record, data), check["reason"]
            )

    agents = [turn for turn in data["turns"] if turn["speaker"] == "agent"]
    quoting = [agents, data["checks"], data["warnings"], data["stopped"], data["test_data"]["verifications"]]
    _change([*_leaves(quoting, only_text=True), *_leaves(events)], masker.including(misheard).mask)
    return CallRecord.model_validate(secrets.mask_pins(data))


class EventMasker:
    """Masks what the events of one call with a PIN show of it. They come before the call's record is whole."""

    def __init__(self, masker: "PinMasker") -> None:
        self._masker, self._follows_pin = masker, False

    def mask(self, event: Event) -> Event:
        facts, masker = event.facts, self._masker
        if event.type == "digit":  # An agent may pass the keys on.
            return replace(event, facts=facts | {"digit": REDACTED})
        if event.type == "warning":  # One may quote what our own recogniser made of the PIN.
            text = _QUOTATION.sub(lambda found: masker.mask_similar(found[0]), facts["text"])
            return replace(event, facts=facts | {"text": text})
        if event.type == "trace":
            return replace(event, facts=facts | {"text": _without_keys(facts["text"])})
        if event.type == "line" and facts["who"] == "caller":
            self._follows_pin = masker.is_in(facts["text"])
        elif event.type == "line" and self._follows_pin:
            mask = masker.mask_similar if facts["who"] == "agent" else masker.mask_digits
            return replace(event, facts=facts | {"text": mask(facts["text"])})
        return event


def _without_keys(trace: str) -> str:
    """Mask every key in a signalling message, since one key cannot show whether it is part of a PIN."""

    def masked(found: re.Match[str]) -> str:
        return found[0] if _COUNTER.search(found[1]) else re.sub(r'"?.?"$|\d$', f'"{REDACTED}"', found[0])

    return _KEY_IN_TEXT.sub(rf"\1{REDACTED}", _KEY_IN_JSON.sub(masked, trace))


def _events_after(given: Sequence[Turn], record: CallRecord, count: int) -> Iterator[int]:
    """Yield the indexes of the log's events that follow a PIN, up to the caller's next turn that the log shows."""
    starts = [turn.log_index for turn in record.turns_of("caller") if turn.log_index is not None]
    for turn in given:
        if (first := turn.log_index) is not None:
            yield from range(first, min((start for start in starts if start > first), default=count))
        elif record.log is not None:  # What it heard is not known to be the PIN, but its actions may have it.
            yield from (at for at, event in enumerate(record.log.events) if event.type != "heard")


def _logged_series(events: list[dict[str, Any]]) -> list[list[_Leaf]]:
    """Return the values of each field of each type of event, in the order in which they were logged."""
    series = defaultdict(list)
    for event in events:
        for holder, key in _leaves(event):
            series[event["type"], key if isinstance(key, str) else id(holder)].append((holder, key))
    return list(series.values())


def _spoken_series(turns: list[dict[str, Any]]) -> Iterator[list[_Leaf]]:
    """Yield each recogniser's phrases of each turn, since an agent may pause between the digits."""
    for phrases in (turn["phrases"] for turn in turns if turn["phrases"]):
        others = defaultdict(list)
        for transcript in (each for phrase in phrases for each in phrase["transcripts"]):
            others[transcript["recogniser"]].append((transcript, "text"))
        yield from ([(phrase, "text") for phrase in phrases if phrase["text"]], *others.values())


def _rejoin_phrases(turn: dict[str, Any]) -> None:
    phrases = turn["phrases"] or []
    if any(REDACTED in (phrase["text"] or "") for phrase in phrases) and turn["text"] is not None:
        turn["text"] = " ".join(phrase["text"] or "" for phrase in phrases)
    if turn["second_text"] is not None and phrases and all(phrase["transcripts"] for phrase in phrases):
        turn["second_text"] = " ".join(phrase["transcripts"][0]["text"] for phrase in phrases)


def _masked_quotation(quotation: str, record: CallRecord, data: dict[str, Any]) -> str:
    """Replace each of the agent's turns that a reason quotes with its masked text."""
    for turn, masked in zip(record.turns, data["turns"], strict=True):
        if turn.speaker == "agent" and turn.text:
            quotation = quotation.replace(turn.text, masked["text"])
    return quotation


def _leaves(data: Any, *, only_text: bool = False) -> Iterator[_Leaf]:
    """Yield the place of each text and whole number in plain data, except times and sizes."""
    members = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for key, value in members:
        if isinstance(value, dict | list):
            yield from _leaves(value, only_text=only_text)
        elif not _MEASUREMENT.fullmatch(str(key)) and (
            isinstance(value, str) or (not only_text and type(value) in (int, float) and value == int(value))
        ):
            yield data, key


def _text(leaf: _Leaf) -> str:
    value = leaf[0][leaf[1]]
    return value if isinstance(value, str) else str(int(value))


def _change(leaves: Sequence[_Leaf], mask: Callable[[str], str]) -> None:
    for leaf in leaves:
        if (masked := mask(text := _text(leaf))) != text:
            leaf[0][leaf[1]] = masked
