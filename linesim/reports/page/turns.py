"""A turn on the page: what was said, against what the agent and our reference listener heard."""

from collections.abc import Iterator, Sequence
from typing import Any

from linesim.record.blame import DamagedWord
from linesim.record.call import Turn
from linesim.reports.misheard import differing
from linesim.reports.text import counted, one_line

_LONGEST_TEXT = 5000


def turn_data(turn: Turn, damaged: Sequence[DamagedWord]) -> dict[str, Any]:
    said = _clipped(turn.text or "")
    versions = {"agent heard": turn.heard, "linesim heard": turn.reference, "heard again": turn.second_text}
    heard = {name: _clipped(text) for name, text in versions.items() if text is not None}
    marks = {
        name: differing(said, text) if said else (frozenset(), frozenset()) for name, text in heard.items()
    }
    for repeating, name in (("agent heard", "linesim heard"), ("heard again", "heard again")):
        if repeating in marks and not any(marks[repeating]):  # it would add nothing
            heard.pop(name, None)
    hits = [
        {"word": each.word, "packets": len(each.lost_ms), "start_ms": each.start_ms}
        for each in damaged
        if turn.speaker == "caller"
        and each.step == turn.step
        and turn.start_ms <= each.start_ms <= turn.end_ms
    ]
    return {
        "speaker": turn.speaker,
        "start_ms": turn.start_ms,
        "end_ms": turn.end_ms,
        "latency_ms": turn.latency_ms,
        "text": said or _wordless(turn),
        "missed": sorted(marks["agent heard"][0]) if "agent heard" in marks else [],
        "versions": [
            {"name": name, "text": text, "wrong": sorted(marks[name][1])} for name, text in heard.items()
        ],
        "facts": list(_facts(turn)),
        "hits": hits,
    }


def _clipped(text: str) -> str:
    line = one_line(text)
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}… (the rest is in run.json)"


def _wordless(turn: Turn) -> str:
    if turn.speaker == "agent":
        return "(not transcribed)" if turn.text is None else "(no words)"
    return "(a recording)" if turn.kind in ("say", "play", "pickup", None) else f"({turn.kind})"


def _facts(turn: Turn) -> Iterator[str]:
    if turn.speaker == "agent":
        yield "greeting" * (not turn.step) or f"reply to step {turn.step}"
    elif turn.step:
        yield f"step {turn.step}"
    if turn.kind not in (None, "say"):
        yield str(turn.kind)
    if turn.cut_short:
        yield "cut short"
    if turn.latency_ms is not None:
        yield f"after {turn.latency_ms:,} ms"
    if turn.answer_ms not in (None, turn.latency_ms):
        yield f"past its filler after {turn.answer_ms:,} ms"
    if turn.yield_ms is not None:
        yield f"the agent spoke on for {turn.yield_ms:,} ms"
    if turn.snr_db is not None:
        yield f"{turn.snr_db:.1f} dB over the noise"
    if turn.lost_ms:
        yield f"{counted(len(turn.lost_ms), 'packet')} lost"
