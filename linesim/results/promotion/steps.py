"""Writes the caller's side of a real conversation as a golden's steps, in words or as clips of its recording."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.audio.detector import STOP_MS
from linesim.audio.samples import Audio
from linesim.audio.sides import cut
from linesim.errors import LinesimError
from linesim.formatting import format_moment
from linesim.language.cards import mask_cards
from linesim.language.markup import escape_marks
from linesim.results.promotion.draft import Draft, relative_path
from linesim.scenarios.expressions import escape_tags
from linesim.scenarios.golden import HistoryMessage
from linesim.scenarios.step import MAX_AFTER_MS, MAX_STEPS
from linesim.transcripts.notes import masked_values, pressed_keys, split_notes
from linesim.transcripts.overlaps import MAX_PAUSE_MS, CallerTurn, caller_turns
from linesim.transcripts.utterance import Utterance

CLIP_MARGIN_MS = 300
_MAX_LINE = 1500  # A voice reads a line of limited length, so a longer one is split.
_LONGEST_SILENCE_MS = 600_000
_TEST_CARD = "4111 1111 1111 1111"
_CARD_DIGITS = 12
_SHORT_MS = 900  # A recogniser often finds other words in so short a sound.
_HUM = "mm-hm"
_PIECE = re.compile(
    rf".{{1,{_MAX_LINE}}}$|.{{1,{_MAX_LINE}}}[.?!](?= (?!\[pause))|.{{1,{_MAX_LINE}}}\w(?= \w+ \w)|.{{1,{_MAX_LINE}}}"
)


@dataclass(frozen=True)
class CallerAudio:
    """The caller's side of a recording, and the folder for its clips."""

    audio: Audio
    folder: Path


def draft_of_conversation(
    utterances: Sequence[Utterance], path: Path, turn: int | None, recording: CallerAudio | None = None
) -> Draft:
    """Make a draft from what "caller" and "agent" said. With a `turn`, it has the history up to that turn."""
    said = [each for each in utterances if each.speaker == "caller"]
    kept = [each for each in utterances if each.speaker != "caller" or recording or _has_words(each)]
    turns = caller_turns(kept)
    if all(each.kind == "backchannel" for each in turns):
        raise LinesimError("The caller says nothing in this call, so there are no steps to write.")
    builder = _DraftBuilder(Draft(path, {}, _messages(kept, turns)), recording)
    builder.draft.to_check += [doubt for each in utterances for doubt in each.doubts]
    for each in said:
        builder.report_omissions(each)
    if turn is None:
        builder.add_steps(turns, kept)
    else:
        builder.add_history(_messages(kept, [each for each in turns if each.kind != "backchannel"]), turn)
    if mask_cards([each.text for each in said]) != [each.text for each in said]:
        builder.draft.to_check.append(
            "The caller gives what looks like a card number. Put a test number in its place."
        )
    return builder.draft


def history_until(messages: list[HistoryMessage], turn: int) -> list[HistoryMessage]:
    callers = [index for index, message in enumerate(messages) if message.role == "user"]
    if not 1 <= turn <= len(callers):
        raise LinesimError(f"--turn: the caller has only {len(callers)} turns.")
    return messages[: callers[turn - 1] + 1]


class _DraftBuilder:
    def __init__(self, draft: Draft, recording: CallerAudio | None) -> None:
        self.draft, self._recording = draft, recording

    def report_omissions(self, said: Utterance) -> None:
        if self._recording is not None or pressed_keys(said.text):
            return
        words, notes = split_notes(said.text)
        if not _has_words(said):
            self.draft.to_check.append(f'{_place(said)}: "{said.text:.60}" has no words, so it is no step.')
        elif notes:
            self.draft.to_check.append(f"{_place(said)}: left out {', '.join(notes)}, which nobody said.")
        if brackets := [each for each in re.findall(r"\[[^\[\]]*\]", words) if not masked_values(each)]:
            self.draft.to_check.append(f"{_place(said)}: kept {', '.join(brackets)} as the caller's words.")

    def add_steps(self, turns: Sequence[CallerTurn], utterances: Sequence[Utterance]) -> None:
        steps: list[dict[str, Any]] = []
        for turn, following in zip(turns, [*turns[1:], None], strict=True):
            steps += self._steps(turn)
            if turn.is_continued and turn.kind != "backchannel":
                steps[-1]["reply"] = False
                if (
                    following is not None
                    and (gap_ms := _gap_ms(turn.parts[-1], following.parts[0])) >= STOP_MS
                ):
                    steps.append({"silence": _seconds(min(gap_ms, _LONGEST_SILENCE_MS))})
        if len(steps) > MAX_STEPS:
            raise LinesimError(
                f"The caller takes {len(steps)} steps, and a golden has {MAX_STEPS} at most. "
                "Promote a part of the call, or give --turn N."
            )
        if _in_order(utterances)[0].speaker == "caller" and any(
            each.speaker != "caller" for each in utterances
        ):
            self.draft.golden["greeting"] = False
        self.draft.golden["input"] = steps

    def add_history(self, messages: list[HistoryMessage], turn: int) -> None:
        self.draft.golden["history"] = [
            {"role": each.role, "content": self._with_vars(each.content, "The history", marks=False)}
            for each in history_until(messages, turn)
        ]

    def _steps(self, turn: CallerTurn) -> list[dict[str, Any]]:
        words, place = _words(turn.parts), _place(turn.parts[0])
        timing = {} if turn.after_ms is None else {"after": _seconds(min(turn.after_ms, MAX_AFTER_MS))}
        if keys := pressed_keys(turn.parts[0].text):
            return [{"dtmf": keys}]
        # The recording has the value that was masked in the text, so that turn is never cut from it.
        if self._recording is not None and not masked_values(words):
            step = {"play": self._clip(turn, self._recording)}
            if not words:
                self.draft.to_check.append(
                    f"{place}: no words were recognised in {step['play']}. Listen to it."
                )
            elif turn.kind == "interrupt" and _length_ms(turn) < _SHORT_MS:
                self.draft.to_check.append(
                    f'{place}: "{words}" is an interruption. If it is a misheard "{_HUM}", '
                    f"write `backchannel: {_HUM}` for its `transcript`."
                )
            if turn.kind == "backchannel":
                step["backchannel"] = escape_tags(escape_marks(words)) or _HUM
            elif words:
                step["transcript"] = escape_tags(words)
            return [step | timing]
        first, *others = (piece.strip() for piece in _PIECE.findall(self._line(turn.parts, place)))
        steps: list[dict[str, Any]] = [{turn.kind: first, **timing}]
        for piece in others:
            steps[-1]["reply"] = False
            steps.append({"say": piece})
        return steps

    def _line(self, parts: Sequence[Utterance], place: str) -> str:
        """Return the words as a step's text, with a mark for each pause between the parts."""
        spoken = [part for part in parts if _has_words(part)]
        line = ""
        for before, part in zip([None, *spoken], spoken, strict=False):
            if before is not None:
                gap_ms = min(_gap_ms(before, part), MAX_PAUSE_MS)
                line += f" [pause {_seconds(gap_ms)}] " if gap_ms >= STOP_MS else " "
            line += self._with_vars(_words([part]), place, marks=True)
        return line

    def _with_vars(self, text: str, place: str, *, marks: bool) -> str:
        """Escape the text, and put a var in the place of each masked value, so that no mask is read aloud."""
        pieces, start = [], 0
        for found in masked_values(text):
            is_card = "card" in found[0].lower() or len(re.findall(r"[\d*•●#xX]", found[0])) >= _CARD_DIGITS
            values = self.draft.golden.setdefault("vars", {})
            name = "card_number" if is_card else f"masked_{len(values.keys() - {'card_number'}) + 1}"
            values[name] = _TEST_CARD if is_card else "a masked value"
            advice = "is a test card's number" if is_card else "you must fill in"
            self.draft.to_check.append(
                f'{place}: "{found[0]}" is masked. The caller says the var {name}, which {advice}.'
            )
            pieces += [text[start : found.start()].rstrip("{\\"), f"{{{{ {name} }}}}"]
            start = found.end()
        pieces.append(text[start:])
        pieces[::2] = [escape_tags(escape_marks(each) if marks else each) for each in pieces[::2]]
        return "".join(pieces)

    def _clip(self, turn: CallerTurn, recording: CallerAudio) -> str:
        """Cut the turn out whole, with its pauses, and return the clip's path as the golden has it."""
        start_ms, end_ms = turn.parts[0].start_ms or 0, max(part.end_ms or 0 for part in turn.parts)
        path = self.draft.path
        name = relative_path(recording.folder / f"{path.stem}-{len(self.draft.clips) + 1}.wav", path)
        clip = cut(recording.audio, start_ms - CLIP_MARGIN_MS, end_ms + CLIP_MARGIN_MS)
        self.draft.clips[Path(os.path.normpath(path.parent / name))] = clip
        return name


def _messages(utterances: Sequence[Utterance], turns: Sequence[CallerTurn]) -> list[HistoryMessage]:
    """Return the conversation, with one message for each of these turns and for all that the agent said between."""
    by_first_part = {id(turn.parts[0]): turn for turn in turns}
    messages: list[HistoryMessage] = []
    for each in _in_order(utterances):
        if (turn := by_first_part.get(id(each))) is not None and (words := _words(turn.parts)):
            messages.append(HistoryMessage(role="user", content=words))
        elif each.speaker != "caller" and (words := _words([each])):
            if messages and messages[-1].role == "assistant":
                words = f"{messages.pop().content} {words}"
            messages.append(HistoryMessage(role="assistant", content=words))
    return messages


def _in_order(utterances: Sequence[Utterance]) -> Sequence[Utterance]:
    if any(each.start_ms is None or each.end_ms is None for each in utterances):
        return utterances
    return sorted(utterances, key=lambda each: each.start_ms or 0)


def _words(parts: Sequence[Utterance]) -> str:
    return " ".join(filter(None, (split_notes(part.text)[0] for part in parts if _has_words(part))))


def _has_words(said: Utterance) -> bool:
    words = split_notes(said.text)[0]
    return any(map(str.isalnum, words)) or bool(masked_values(words) or pressed_keys(said.text))


def _length_ms(turn: CallerTurn) -> int:
    return (turn.parts[-1].end_ms or 0) - (turn.parts[0].start_ms or 0)


def _gap_ms(before: Utterance, after: Utterance) -> int:
    return 0 if before.end_ms is None or after.start_ms is None else after.start_ms - before.end_ms


def _place(said: Utterance) -> str:
    if said.line is not None:
        return f"Line {said.line}"
    return f'In "{said.text:.30}"' if said.start_ms is None else f"At {format_moment(said.start_ms)}"


def _seconds(ms: int) -> str:
    return f"{round(ms / 1000, 2):g}s"
