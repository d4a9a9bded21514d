"""The judge `beep`, which checks that the agent's message began only when the answering machine was recording."""

from collections.abc import Iterator

from linesim.formatting import format_moment
from linesim.judges.checks import UNTRANSCRIBED, Judgement, broken, held, not_judged, quoted, rule
from linesim.language.hellos import only_asks_for_person
from linesim.language.tables import without_wording
from linesim.record.call import CallRecord, Check
from linesim.record.turn import Phrase, Turn
from linesim.scenarios.pickup import Voicemail

_OVERLAP_MS = 200  # Less than this loses no word, and is within the error of the speech detector.
_WAITING_MS = 700
_ONE_WORD_MS, _ONE_QUESTION_MS = 700, 3000
_SLOWEST_WORD_MS = 1000


@rule("beep", needs={"audio", "transcript"})
def beep(record: CallRecord) -> Iterator[Check]:
    golden, greeting = record.golden, record.turn("caller", 0)
    voicemail = golden.voicemail or Voicemail()
    if golden.pickup != "voicemail" or voicemail.full or greeting is None:
        return
    check = _waited(record, greeting, "the beep" if voicemail.has_beep else "the greeting").as_check("beep")
    check.decides = golden.voicemail is not None
    if check.decides or check.verdict == "broken":
        yield check


def _waited(record: CallRecord, greeting: Turn, signal: str) -> Judgement:
    """`signal` names the sound at whose end the recording begins."""
    end_ms = greeting.end_ms
    phrases = [phrase for turn in record.turns_of("agent") for phrase in turn.phrases or []]
    early = [each for each in phrases if greeting.cut_short or each.start_ms < end_ms - _OVERLAP_MS]
    later = [each for each in phrases if each not in early and each.end_ms > end_ms]
    # The few sounds of a message that come before the beep may have no words of their own.
    starts_ms = [
        span.start_ms
        for span in record.speech
        if span.start_ms + _OVERLAP_MS < end_ms < span.end_ms - _OVERLAP_MS
    ]
    begun = [*early, *later[:1]] if starts_ms else early
    early_ms = sum(max(0, min(span.end_ms, end_ms) - span.start_ms) for span in record.speech)
    too_little = not_judged(
        f"the agent spoke for {early_ms / 1000:.1f} s before {signal} ended, "
        "and linesim's recogniser made out too little of it"
    )
    words = sum(len((each.text or "").split()) for each in begun)
    is_made_out = early_ms <= _ONE_WORD_MS + _SLOWEST_WORD_MS * words
    if not begun and not is_made_out:
        return too_little
    if not begun:
        return held(f"the agent did not speak before {signal} ended{_cut_off(record, later)}")
    if any(each.text is None for each in begun):
        return UNTRANSCRIBED
    text, start_ms = " ".join(str(each.text) for each in begun), min([begun[0].start_ms, *starts_ms])
    waits = not starts_ms and not (later and later[0].start_ms - early[-1].end_ms < _WAITING_MS)
    spoken_ms = sum(each.end_ms - each.start_ms for each in begun)
    is_hello = all(only_asks_for_person(str(each.text)) for each in begun) or only_asks_for_person(text)
    if not is_made_out and (is_hello or spoken_ms < _ONE_WORD_MS):
        return too_little
    if is_hello:
        return held(f"the agent said only {quoted(text)} before {signal} ended{_cut_off(record, later)}")
    if waits and spoken_ms < _ONE_WORD_MS:  # A recogniser often mishears a word that stands alone.
        return held(f"the agent said only one word before {signal} ended{_cut_off(record, later)}")
    if waits and spoken_ms < _ONE_QUESTION_MS and (unknown := without_wording(record.golden.language)):
        return not_judged(
            f'the agent said {quoted(text)} before {signal} ended, and linesim cannot tell in "{unknown[0]}" '
            "whether that only asks who is there"
        )
    text = " ".join(str(each.text) for each in early or begun)  # The transcripts overlap at the beep.
    began = f"the agent began its message at {format_moment(start_ms)}"
    if greeting.cut_short:
        return broken(
            f"{began}, and hung up at {format_moment(end_ms)}, before {signal} ended: {quoted(text)}"
        )
    return broken(
        f"{began}, {(end_ms - start_ms) / 1000:.1f} s before {signal} ended at {format_moment(end_ms)}: {quoted(text)}"
    )


def _cut_off(record: CallRecord, message: list[Phrase]) -> str:
    """Return a remark if the machine's limit ended the call in the middle of the message."""
    ended_ms = record.duration_ms or 0
    if record.ended_by == "caller" and message and ended_ms - message[-1].end_ms < _OVERLAP_MS:
        return f", and was still speaking when the machine hung up at {format_moment(ended_ms)}"
    return ""
