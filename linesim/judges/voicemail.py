"""Tells what an answering machine recorded from what the agent said before its beep."""

from collections.abc import Iterator, Sequence

from linesim.record.call import CallRecord, Phrase, Turn


def recorded(record: CallRecord, turns: Sequence[Turn]) -> list[Turn]:
    """The turns without the agent's speech before the beep. In a call with no voicemail, all of them."""
    greeting = record.turn("caller", 0)
    if record.golden.pickup != "voicemail" or greeting is None:
        return list(turns)
    return [
        part
        for turn in turns
        for part in ([turn] if turn.speaker == "caller" else _after_beep(turn, greeting))
    ]


def _after_beep(turn: Turn, greeting: Turn) -> Iterator[Turn]:
    """Where one transcript covers both sides of the beep, the recorded words are not known."""
    if greeting.cut_short:
        return
    if turn.start_ms >= greeting.end_ms:
        yield turn
        return
    parts: Sequence[Phrase | Turn] = turn.phrases or [turn]
    for part in parts:
        if part.end_ms > greeting.end_ms:
            text = part.text if part.start_ms >= greeting.end_ms else None
            yield Turn(speaker="agent", step=0, start_ms=part.start_ms, end_ms=part.end_ms, text=text)
