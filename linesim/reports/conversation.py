"""A call's conversation as the reports show it: each turn, each listener's version of it, and each text's source."""

from collections.abc import Iterator
from typing import NamedTuple

from linesim.formatting import format_moment
from linesim.language.tokens import letters_and_digits
from linesim.record.call import CallSummary
from linesim.record.turn import Turn, UnmatchedHearing
from linesim.reports.branches import describe_path

AGENT_LOG = "the agent's log"
OWN_RECOGNISER = "linesim's recogniser"
UNMATCHED_NOTE = "the agent heard this, and the caller had not said it"


class TranscriptLine(NamedTuple):
    """One line of a conversation in plain text."""

    label: str
    text: str
    note: str = ""


def conversation(call: CallSummary) -> list[Turn | UnmatchedHearing]:
    """Return the call's turns in order, and between them what the agent heard that the caller did not say."""
    turns = [(position, 1, turn) for position, turn in enumerate(call.turns)]
    unmatched = [(each.turns_before, 0, each) for each in call.unmatched_hearings]
    entries: list[tuple[int, int, Turn | UnmatchedHearing]] = [*turns, *unmatched]
    return [entry for _, _, entry in sorted(entries, key=lambda each: each[:2])]


def agent_heard(call: CallSummary, turn: Turn) -> str | None:
    """Return what the log has of a turn. It is "" if it has nothing, and None if it does not report hearing."""
    if turn.heard is not None or not turn.is_speech or call.mode == "written":
        return turn.heard
    reports_hearing = call.unmatched_hearings or any(each.heard is not None for each in call.turns)
    return "" if reports_hearing else None


def other_transcripts(turn: Turn) -> dict[str, str]:
    """Return the agent's turn as each further recogniser heard it, by the recogniser's name."""
    parts: dict[str, list[str]] = {}
    for phrase in turn.phrases or ():
        for transcript in phrase.transcripts:
            parts.setdefault(transcript.recogniser, []).append(transcript.text)
    if not parts and turn.second_text is not None:
        return {"a second recogniser": turn.second_text}
    return {name: " ".join(filter(None, texts)) for name, texts in parts.items()}


def words_source(call: CallSummary, turn: Turn) -> str | None:
    """Name the transcript that a turn's words are from. A script's words and written ones need none."""
    if not turn.text or call.mode == "written" or (turn.speaker == "caller" and call.imported is None):
        return None
    return (
        OWN_RECOGNISER
        if call.imported is None or call.is_transcribed_by_linesim
        else call.imported.words_source
    )


def delivery_note(turn: Turn) -> str | None:
    """Say how the caller's turn was spoken, if its usual voice or pace was not understood before dialling."""
    changes = [f"in the voice {turn.voice}"] if turn.voice else []
    changes += [f"at {turn.pace:.0%} of the usual pace"] if turn.pace else []
    return f"said {' and '.join(changes)}, to be understood" if changes else None


def transcript_lines(call: CallSummary) -> Iterator[TranscriptLine]:
    """In a spoken call, each line's note has its time and, unless it is from the script, its source."""
    if path := describe_path(call):
        yield TranscriptLine("path", path)
    for entry in conversation(call):
        if isinstance(entry, UnmatchedHearing):
            when = "" if entry.at_ms is None else f"{format_moment(entry.at_ms)}, "
            yield TranscriptLine("not said", entry.text, f"{when}{AGENT_LOG}: {UNMATCHED_NOTE}")
            continue
        text = _turn_text(entry) + (" (cut short)" if entry.cut_short else "")
        moment = format_moment(entry.start_ms) if call.has_moments else None
        note = ", ".join(filter(None, [moment, words_source(call, entry) or delivery_note(entry)]))
        yield TranscriptLine(entry.speaker, text, note if call.mode == "spoken" else "")
        if (heard := agent_heard(call, entry)) is not None:
            yield TranscriptLine("heard as", heard or "(nothing)", AGENT_LOG)
        for recogniser, other in other_transcripts(entry).items():
            if letters_and_digits(other) != letters_and_digits(entry.text or ""):
                yield TranscriptLine("or", other or "(nothing)", recogniser)


def _turn_text(turn: Turn) -> str:
    if turn.speaker == "agent":
        return turn.text or ("(not transcribed)" if turn.text is None else "(no words)")
    if turn.kind in ("say", "play", "pickup"):
        return turn.text or "(a recording)"
    return f"({turn.kind}) {turn.text or ''}".rstrip()
