"""Chooses the language of a phrase, from Whisper's detector and from its transcripts in the likely languages.

On telephone audio the detector alone can be 97% sure of a wrong language, and on a single word it is often wrong.
So a phrase is in an expected language, clearly in another, or possibly in another.
`benchmarks.languages` measures how often the choice is wrong.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from linesim.speech.decoding import Decoded

LANGUAGE_NAMES = {
    "ar": "Arabic",
    "bn": "Bengali",
    "cs": "Czech",
    "da": "Danish",
    "de": "German",
    "el": "Greek",
    "en": "English",
    "es": "Spanish",
    "fa": "Persian",
    "fi": "Finnish",
    "fr": "French",
    "he": "Hebrew",
    "hi": "Hindi",
    "hu": "Hungarian",
    "id": "Indonesian",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "nl": "Dutch",
    "no": "Norwegian",
    "pl": "Polish",
    "pt": "Portuguese",
    "ro": "Romanian",
    "ru": "Russian",
    "sv": "Swedish",
    "ta": "Tamil",
    "te": "Telugu",
    "th": "Thai",
    "tl": "Tagalog",
    "tr": "Turkish",
    "uk": "Ukrainian",
    "vi": "Vietnamese",
    "zh": "Chinese",
}
"""The languages that agents commonly speak. The detector often proposes another, such as Latin, for unclear speech."""

_EXPECTED_FROM = 0.5  # From this probability of the expected languages on, a phrase is in one of them.

# The languages of one group sound the same to the detector, or nearly so.
_SAME_SPEECH = ({"hi", "ur"}, {"id", "ms"}, {"no", "nn"}, {"bs", "hr", "sr"}, {"zh", "yue"})
_NEIGHBOURS = (
    *({"es", "gl", "ca", "pt", "it"}, {"cs", "sk"}, {"ru", "uk", "be"}, {"da", "no", "sv"}, {"nl", "af"}),
    *({"hi", "mr", "ne", "pa", "gu"}, {"bg", "mk"}, {"tr", "az"}),
)

# Speakers of these use so many English words that the detector may take a sentence for English, and translate it.
_MIXED_WITH_ENGLISH = {"hi"}

_UNCOMMON_WEIGHT = 0.1
_LEAST_PROBABILITY, _MAX_CANDIDATES = 0.02, 3
_TOKENS_PER_S, _MAX_WEIGHED_TOKENS = 4, 12
_VERY_FLUENT_LOG_PROB, _FLUENT_LOG_PROB, _FAILED_LOG_PROB = -0.8, -0.95, -2.0
_SEVERAL_WORDS_S, _SENTENCE_S, _LONG_S = 1.0, 1.5, 2.5

# These are the probabilities that another language needs, by itself.
_OTHER_IN_SENTENCE, _OTHER_IN_WORDS, _NEIGHBOUR, _ENGLISH_IN_WORDS = 0.6, 0.75, 0.9, 0.95
# The detector favours English, so a low probability of English says more than a low one of another language.
NOT_ENGLISH_BELOW, _OTHER_THAN_ENGLISH_FROM = 0.15, 0.15
_DOUBTED_ENGLISH_BELOW = 0.3
_USUAL_OTHERS = ("es", "fr")  # English-speaking agents fall into these most often.
_MUCH_LIKELIER, _FAR_LIKELIER = 0.25, 0.35  # These are differences of mean log probabilities.
_SHARED_WORDS, _NEARLY_ALL_WORDS = 0.6, 0.75

_WORD = re.compile(r"[\w\u0900-\u0963]+")  # The vowel signs of Devanagari are no letters to `re`.


class Choice(NamedTuple):
    """The language in which to transcribe a phrase."""

    language: str
    probability: float
    possible_language: str | None = None
    """An unexpected language that the phrase may be in, so that its transcript may be a translation."""


@dataclass(frozen=True)
class Detection:
    """What can be known of one phrase's language. Decoding is done on demand, since few phrases need it."""

    probabilities: Mapping[str, float]
    duration_s: float
    decode_in: Callable[[str], Decoded]
    hear_as_english: Callable[[], str]
    """It returns the transcript of a recogniser that knows only English, and seldom translates."""

    def choose(self, expected: Sequence[str]) -> Choice:
        """Choose one of the expected languages, unless the phrase is clearly in another."""
        merged = merge_same_speech(self.probabilities, expected)
        for code in _MIXED_WITH_ENGLISH.intersection(expected):
            if not self._is_wholly_english(merged.get("en", 0)):
                merged |= {code: merged.get(code, 0) + merged.get("en", 0), "en": 0}
        weights = {
            code: probability * (1 if code in LANGUAGE_NAMES or code in expected else _UNCOMMON_WEIGHT)
            for code, probability in merged.items()
        }
        own = self._best(_likeliest({code: weights.get(code, 0) for code in expected}), weights)
        others = {code: weight for code, weight in weights.items() if code not in expected}
        likeliest = max(others, key=others.__getitem__)
        if sum(merged.get(code, 0) for code in expected) >= _EXPECTED_FROM:
            second = max((code for code in weights if code != own), key=weights.__getitem__)
            may_be_translated = own == "en" and weights[second] >= _OTHER_THAN_ENGLISH_FROM
            return Choice(own, merged[own], second if may_be_translated else None)
        candidates = _likeliest(others)
        other = self._clear_other(own, candidates, weights, merged)
        if other is None and own == "en" and merged[own] < _DOUBTED_ENGLISH_BELOW:
            other = self._far_more_fluent([*candidates, *(code for code in _USUAL_OTHERS if code in others)])
        if other is not None:
            return Choice(other, merged[other])
        is_possible = own == "en" or (
            merged[likeliest] >= _EXPECTED_FROM and self._reads_better(likeliest, own)
        )
        return Choice(own, merged[own], likeliest if is_possible else None)

    def _is_wholly_english(self, probability: float) -> bool:
        """Return whether the detector takes the phrase for English, and two recognisers hear the same words in it."""
        if probability < _EXPECTED_FROM:
            return False
        return share_words(self.decode_in("en").transcript, self.hear_as_english(), _NEARLY_ALL_WORDS)

    def _clear_other(
        self, own: str, candidates: list[str], weights: Mapping[str, float], merged: Mapping[str, float]
    ) -> str | None:
        is_sentence = self.duration_s >= _SENTENCE_S
        if own == "en" and is_sentence:
            other = self._best(candidates, weights)
            if self._is_fluent(other):
                is_clear = self._score(other, weights) > self._score(own, weights)
                is_clear |= merged[own] < NOT_ENGLISH_BELOW
            else:
                # Whisper knows many languages too poorly to write them. Then only a second recogniser shows
                # that the speech is not English.
                is_long = self.duration_s >= _LONG_S and merged[own] < NOT_ENGLISH_BELOW
                is_clear = is_long and bool(self.decode_in(other).transcript and self.hear_as_english())
        else:
            other = candidates[0]
            is_clear = merged[other] >= _needed(own, other, is_sentence) and self._is_fluent(other)
            if is_clear and "en" not in (own, other):
                # An accent can make the detector sure of a neighbour, in which the words then read no better.
                margin = _MUCH_LIKELIER if _are_neighbours(own, other) else 0
                is_clear = self._log_prob(other) > self._log_prob(own) + margin
        if is_clear and own == "en" and self._is_english(other, merged[other]):
            return None
        return other if is_clear else None

    def _far_more_fluent(self, codes: list[str]) -> str | None:
        """Return a language in which several words read well, if two recognisers find no English in them.

        The detector scatters its probability on a short phrase, so the right language may be far down its list.
        """
        if self.duration_s < _SEVERAL_WORDS_S:
            return None
        if share_words(self.decode_in("en").transcript, self.hear_as_english()):
            return None
        other = max((code for code in codes if code in LANGUAGE_NAMES), key=self._log_prob, default="en")
        is_fluent = self._log_prob(other) >= max(_VERY_FLUENT_LOG_PROB, self._log_prob("en") + _FAR_LIKELIER)
        return other if is_fluent and len(self.decode_in(other).transcript.split()) > 1 else None

    def _is_english(self, other: str, probability: float) -> bool:
        """An accent misleads the detector, but two recognisers then still agree on the English words.

        They also agree on foreign words that neither translated, which the other language's transcript has too.
        And rarely both translate, but then the other language's transcript is much the likelier.
        """
        second = self.hear_as_english()
        if not share_words(self.decode_in("en").transcript, second):
            return False
        if self._log_prob(other) >= self._log_prob("en") + _MUCH_LIKELIER:
            return False
        return probability < _OTHER_IN_WORDS or not share_words(self.decode_in(other).transcript, second)

    def _reads_better(self, other: str, own: str) -> bool:
        """Return whether the other language gives other words, which the model finds likelier."""
        differs = not share_words(self.decode_in(other).transcript, self.decode_in(own).transcript)
        return differs and self._is_fluent(other) and self._log_prob(other) > self._log_prob(own)

    def _best(self, codes: list[str], weights: Mapping[str, float]) -> str:
        return codes[0] if len(codes) == 1 else max(codes, key=lambda code: self._score(code, weights))

    def _score(self, code: str, weights: Mapping[str, float]) -> float:
        """Return a log probability of the language and its transcript, as if each transcript were equally long."""
        tokens = min(_TOKENS_PER_S * self.duration_s, _MAX_WEIGHED_TOKENS)
        return math.log(max(weights[code], _LEAST_PROBABILITY)) + tokens * self._log_prob(code)

    def _is_fluent(self, code: str) -> bool:
        return self._log_prob(code) >= _FLUENT_LOG_PROB

    def _log_prob(self, code: str) -> float:
        decoded = self.decode_in(code)
        return _FAILED_LOG_PROB if decoded.hit_limit or not decoded.transcript else decoded.mean_log_prob


def merge_same_speech(probabilities: Mapping[str, float], expected: Sequence[str]) -> dict[str, float]:
    """Give the whole probability of languages that sound the same to the expected one, or else the common one."""
    merged = dict(probabilities)
    for group in _SAME_SPEECH:
        if known := sorted(group & merged.keys()):
            keeper = next((code for code in (*expected, *LANGUAGE_NAMES) if code in known), known[0])
            merged[keeper] = sum([merged.pop(code) for code in known])
    return merged


def share_words(one: str, other: str, share: float = _SHARED_WORDS) -> bool:
    """Return whether two transcripts have mostly the same words."""
    ours, theirs = (set(_WORD.findall(text.casefold())) for text in (one, other))
    return bool(ours) and len(ours & theirs) >= share * max(len(ours), len(theirs))


def _likeliest(weights: Mapping[str, float]) -> list[str]:
    """Return the languages that are worth decoding in, with the likeliest first. There is at least one."""
    first, *others = sorted(weights, key=weights.__getitem__, reverse=True)[:_MAX_CANDIDATES]
    least = max(_LEAST_PROBABILITY, weights[first] / 20)
    return [first, *(code for code in others if weights[code] >= least)]


def _are_neighbours(one: str, other: str) -> bool:
    return any({one, other} <= group for group in _NEIGHBOURS)


def _needed(own: str, other: str, is_sentence: bool) -> float:
    """Return the probability that another language needs. A few words in a third language are never believed."""
    if not is_sentence and own != "en":
        return _ENGLISH_IN_WORDS if other == "en" else math.inf
    if other not in LANGUAGE_NAMES or _are_neighbours(own, other):
        return _NEIGHBOUR
    return _OTHER_IN_SENTENCE if is_sentence else _OTHER_IN_WORDS
