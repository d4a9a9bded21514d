"""Which lost packets fell on which word."""

from collections.abc import Iterator

from linesim.audio.samples import Audio
from linesim.clock import TICK_MS
from linesim.record.blame import DamagedWord
from linesim.record.call import CallRecord
from linesim.runs.plan import Case
from linesim.speech.locate import word_times


def damaged_words(record: CallRecord, case: Case) -> Iterator[DamagedWord]:
    """The words are placed in the clean speech, where they are plain. A packet counts for the word at its middle."""
    for turn in record.turns_of("caller"):
        if not (turn.lost_ms and turn.text and turn.is_words) or turn.kind == "answer":
            continue
        speech, rate = case.script.speech[turn.step - 1], case.line.rate
        if speech.keys:
            continue
        sound = Audio(speech.samples[speech.start : speech.end], rate)
        for word, start_s, end_s in word_times(turn.text, sound, case.rehearsal.voice):
            start_ms, end_ms = (turn.start_ms + round(each * 1000) for each in (start_s, end_s))
            if lost := [at_ms for at_ms in turn.lost_ms if start_ms <= at_ms + TICK_MS / 2 < end_ms]:
                yield DamagedWord(step=turn.step, word=word, start_ms=start_ms, end_ms=end_ms, lost_ms=lost)
