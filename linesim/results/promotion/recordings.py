"""Finds who said what in a stereo recording, or in the recording of an imported call."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from linesim.audio.detector import Span
from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level
from linesim.audio.sides import are_one_signal, cut, find_speech
from linesim.errors import LinesimError
from linesim.formatting import format_moment
from linesim.speech.engines import Recogniser
from linesim.transcripts.utterance import Utterance

CHANNELS = ("left", "right")

_MARGIN_MS = 200
_FIRST_WORDS_MS = 8000
_SOUNDS_NAMED = 8


class StereoRecording:
    """A call's recording with one side on each channel, and the speech on each."""

    def __init__(self, file: Path) -> None:
        left, right = (read_audio(file, channel=channel) for channel in (0, 1))
        if are_one_signal(left, right):
            raise LinesimError(
                f"Both channels of {file} hold the same sound. "
                "Give a recording with each side on one of two, or a transcript."
            )
        self.audio = {"left": left, "right": right}
        self._found = {"left": find_speech(left, right), "right": find_speech(right, left)}

    def has_speech(self, channel: str) -> bool:
        return bool(self._found[channel].speech)

    def first_words(self, recogniser: Recogniser, language: str) -> dict[str, str]:
        """Return when each channel first speaks and what it says, for the user to choose the caller by."""
        words = dict.fromkeys(CHANNELS, "(no speech)")
        for channel in filter(self.has_speech, CHANNELS):
            first = self._found[channel].speech[0]
            start = Span(first.start_ms, min(first.end_ms, first.start_ms + _FIRST_WORDS_MS))
            words[channel] = (
                f"({format_moment(first.start_ms)}) {self._heard(channel, start, recogniser, language)}"
            )
        return words

    def transcribe(self, caller: str, recogniser: Recogniser, language: str) -> list[Utterance]:
        """Return an utterance for each stretch of speech, even one in which no words were recognised."""
        return [
            Utterance(
                "caller" if channel == caller else "agent",
                self._heard(channel, span, recogniser, language),
                span.start_ms,
                span.end_ms,
                cut_off=span.abrupt,
            )
            for channel in CHANNELS
            for span in self._found[channel].speech
        ]

    def with_all_speech(self, utterances: Sequence[Utterance], caller: str) -> list[Utterance]:
        """Widen the caller's utterances to the speech that they overlap, and add the speech that none overlaps."""
        said = [each for each in utterances if each.speaker == "caller"]
        for span in self._found[caller].speech:
            touched = [
                at
                for at, each in enumerate(said)
                if (each.start_ms or 0) < span.end_ms and span.start_ms < (each.end_ms or 0)
            ]
            if not touched:
                said.append(Utterance("caller", "", span.start_ms, span.end_ms))
                continue
            first, last = touched[0], touched[-1]
            said[first] = replace(said[first], start_ms=min(said[first].start_ms or 0, span.start_ms))
            said[last] = replace(said[last], end_ms=max(said[last].end_ms or 0, span.end_ms))
        return [*said, *(each for each in utterances if each.speaker != "caller")]

    def sounds_left_out(self, caller: str) -> list[str]:
        """Return a sentence that names the caller's sounds that were not taken for speech, if there are any."""
        moments = [format_moment(sound.start_ms) for sound in self._found[caller].other_sounds]
        more = f" and {len(moments) - _SOUNDS_NAMED} more" if len(moments) > _SOUNDS_NAMED else ""
        listed = f"{', '.join(moments[:_SOUNDS_NAMED])}{more}"
        return (
            [f"The caller's channel has sound that was not taken for speech, at {listed}."] if moments else []
        )

    def _heard(self, channel: str, span: Span, recogniser: Recogniser, language: str) -> str:
        clip = cut(self.audio[channel], span.start_ms - _MARGIN_MS, span.end_ms + _MARGIN_MS)
        return recogniser.transcribe(at_speech_level(clip), language=language)
