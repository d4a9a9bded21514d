"""Settles the languages of the agent's phrases, once the whole call has a first transcript."""

from collections.abc import Awaitable, Callable, Sequence
from operator import methodcaller
from typing import Any

from linesim.audio.samples import Audio
from linesim.judges.transcripts import listed_languages
from linesim.record.call import CallRecord
from linesim.record.turn import Phrase, Turn
from linesim.speech.recognisers import Recognisers
from linesim.speech.transcripts import RecognisedSpeech


def lacks_languages(turns: Sequence[Turn]) -> bool:
    """Return whether the turns have a transcribed phrase whose language was never detected."""
    return any(phrase.text and phrase.language is None for turn in turns for phrase in turn.phrases or [])


async def settle_languages(
    record: CallRecord,
    ask: Callable[[Callable[[Recognisers], Any]], Awaitable[Any]],
    audio_of: Callable[[Phrase], Audio],
    keep_text: bool,
) -> None:
    """Detect the languages that the first recogniser did not, and hear each doubtful phrase again.

    A few words seldom show their language, but one that the agent clearly spoke elsewhere in the call is likely.
    With `keep_text`, no transcript is replaced.
    """
    listed = listed_languages(record)
    for turn, phrase in _phrases(record):
        if phrase.language is None:
            heard = await ask(methodcaller("detect_language", audio_of(phrase), listed))
            if heard is None:
                return
            if heard.recogniser.name != record.recogniser:
                record.other_recognisers[heard.recogniser.name] = heard.recogniser.revision
            _adopt(turn, phrase, heard, listed[0], keep_text)
    spoken = [phrase.language for _, phrase in _phrases(record) if phrase.language]
    candidates = list(dict.fromkeys([*listed, *spoken]))
    for turn, phrase in _phrases(record) if len(candidates) > len(listed) and not keep_text else ():
        if phrase.language in listed and phrase.possible_language:
            heard = await ask(methodcaller("detect_language", audio_of(phrase), candidates))
            if heard is not None and heard.language not in listed:
                _adopt(turn, phrase, heard, phrase.language, keep_text)


def note_language(phrase: Phrase, heard: RecognisedSpeech) -> None:
    phrase.language, phrase.possible_language = heard.language, heard.possible_language
    phrase.language_probability = round(heard.language_probability or 0, 3)


def _adopt(turn: Turn, phrase: Phrase, heard: RecognisedSpeech, written_in: str, keep_text: bool) -> None:
    """Note the phrase's language, and replace a transcript that was written in another."""
    note_language(phrase, heard)
    if heard.language == written_in:
        return
    if keep_text or not heard.text:
        phrase.possible_language = heard.language
        return
    phrase.text, phrase.transcripts = heard.text, []
    turn.text = " ".join(each.text or "" for each in turn.phrases or [])
    turn.second_text, turn.scores = None, []


def _phrases(record: CallRecord) -> list[tuple[Turn, Phrase]]:
    turns = record.turns_of("agent")
    return [(turn, phrase) for turn in turns for phrase in turn.phrases or [] if phrase.text]
