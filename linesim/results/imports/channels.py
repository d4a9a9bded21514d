"""Decides which channel of a stereo recording is the caller's, and refuses to guess."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from linesim.errors import LinesimError
from linesim.language.fillers import offers_help
from linesim.language.sentences import plain_words
from linesim.record.imported import Channel
from linesim.results.imports.exports import Conversation

CHANNELS: tuple[Channel, Channel] = ("left", "right")

_CLEAR_LEAD, _LEAST_FIT = 0.15, 0.2
_ENOUGH_WORDS = 20


def unknown_channel_error(recording: Path) -> LinesimError:
    return LinesimError(
        f"{recording}: nothing shows which channel is the caller's. Give --caller-channel left or right."
    )


def choose_caller_channel(
    recording: Path, heard: Sequence[str], conversation: Conversation | None, given: Channel | None
) -> Channel:
    """Choose by the words that were `heard` on each channel, else by the option, else by the platform's convention.

    Raise `LinesimError` if the words contradict the option, or are not those of the transcript at all.
    """
    shown = _shown_by_words(recording, heard, conversation) if conversation else None
    if shown and given and shown != given:
        raise LinesimError(
            f"{recording}: by its transcript the caller is on the {shown}, and not on the {given}. "
            "Leave out --caller-channel."
        )
    convention = None if conversation is None else conversation.caller_channel
    if (channel := shown or given or convention) is None:
        raise unknown_channel_error(recording)
    return channel


def channel_warning(heard: Sequence[Sequence[str]], caller: Channel) -> str | None:
    """Return a warning if only the supposed caller opens with an offer of help. `heard` has each channel's phrases."""
    offers = [any(map(offers_help, phrases[:3])) for phrases in heard]
    if offers[CHANNELS.index(caller)] and not all(offers):
        return f"The {caller} channel was taken for the caller's, but it offers help. Check --caller-channel."
    return None


def _shown_by_words(recording: Path, heard: Sequence[str], conversation: Conversation) -> Channel | None:
    caller, agent = (
        _word_pairs(" ".join(each.text for each in conversation.utterances if each.speaker == side))
        for side in ("caller", "agent")
    )
    left, right = map(_word_pairs, heard)
    total = min(len(caller) + len(agent), len(left) + len(right))
    on_left, on_right = (
        (len(caller & one) + len(agent & other)) / max(total, 1)
        for one, other in ((left, right), (right, left))
    )
    if total >= _ENOUGH_WORDS and max(on_left, on_right) < _LEAST_FIT / 2:
        raise LinesimError(
            f"{recording}: its words are not those of the transcript that has its name. "
            "Rename one of them, or give the call's --language."
        )
    if abs(on_left - on_right) < _CLEAR_LEAD or max(on_left, on_right) < _LEAST_FIT:
        return None
    return "left" if on_left > on_right else "right"


def _word_pairs(text: str) -> set[tuple[str, str]]:
    words = plain_words(text).split()
    return set(pairwise(words))
