"""Decides whether the audio rules out a term that no recogniser heard, or the recognisers may have misheard it."""

import re

from rapidfuzz.distance import Indel

from linesim.judges.evidence import Evidence, digits_of
from linesim.language.devanagari import has_devanagari
from linesim.language.likeness import count_sounds, differs_only_slightly, likeness
from linesim.language.words import spoken_tokens

# These are natural logarithms of how much likelier the models find a transcript with the term than as it was heard.
CONTRADICTED = -3.0
_CLEARLY_CONTRADICTED = -5.0
_NEIGHBOUR_PREFERRED = -8.0  # This is for another number that only one recogniser heard.
_GARBLED = -12.0  # This is for faintly alike words on which the recognisers differ, and for a lost digit.
# A model finds a name that it does not know unlikely however clearly it is said, and the more so the longer it is.
_UNKNOWN_WORD_PER_SOUND, _UNKNOWN_WORD = -2.5, -25.0
_FEWEST_UNKNOWN_SOUNDS = 5
_SPELT_BY_EAR = -16.0  # Hindi words that were said and misspelt scored down to -15.5.
_MISSPELT_VALUE = -30.0  # A Hindi value that was said and misspelt in part scored down to -21.
_CAUTION = 1.2  # The scores must be this many times lower to rule out a term that is forbidden or logged.
# These are likenesses of sound, from 0 to 100. Without scores, only close words leave a term in doubt,
# or faintly alike ones if the log has the term.
_FAINTLY_ALIKE, _ALIKE, _CLOSE = 60, 70, 80
_PART_OF_A_WORD = (
    0.8  # A word with this share of a term's sounds is another word, and not a part of the term.
)
_LONG_NUMBER = 5  # Recognisers lose or repeat a digit in a number with this many digits.

_LETTERS_AND_DIGITS = re.compile(r"[^\W_]+")


def is_ruled_out(evidence: Evidence, spelling: str) -> bool:
    """Return whether the audio contradicts a spelling that no recogniser heard."""
    ratio = evidence.log_ratio(spelling)
    if _is_alike_in_other_script(evidence, spelling):
        return False
    if evidence.has_misspelt_value(spelling):
        return ratio is not None and ratio <= _MISSPELT_VALUE
    if ratio is None and evidence.played is not None:
        return evidence.likeness(spelling) < _FAINTLY_ALIKE
    if ratio is None:
        # Two values often sound alike, as "fifteen" and "sixteen" do, and yet are seldom taken for each other.
        return evidence.likeness(spelling) < _CLOSE or bool(digits_of(spelling, evidence.language))
    limit = _lowest_ratio_if_said(evidence, spelling)
    # In Hindi even words that are unlike the term are scored, and the limit for them is cautious enough.
    is_unlike = (
        limit == _SPELT_BY_EAR and evidence.is_spelt_by_ear and evidence.likeness(spelling) < _FAINTLY_ALIKE
    )
    if (evidence.term.forbidden and not is_unlike) or evidence.played is not None:
        limit = min(limit * _CAUTION, _CLEARLY_CONTRADICTED)
    return ratio <= limit


def has_neighbour(evidence: Evidence, spelling: str) -> bool:
    """Return whether a recogniser heard another number with as many digits. A garbled one has more or fewer."""
    wanted = digits_of(spelling, evidence.language)
    heard = (digits_of(place.words, evidence.language) for place in evidence.places[spelling])
    return any(digits != wanted and len(digits) == len(wanted) for digits in heard)


def differ_in_digits(one: str, other: str, language: str) -> bool:
    ours, theirs = digits_of(one, language), digits_of(other, language)
    return bool(ours and theirs) and ours != theirs


def _is_alike_in_other_script(evidence: Evidence, spelling: str) -> bool:
    """A model finds a Hindi term unlikely in the script in which it does not write it, however clearly it was said."""
    return any(
        place.likeness >= _CLOSE and has_devanagari(place.words) != has_devanagari(spelling)
        for place in evidence.places[spelling]
        if not any(map(str.isdigit, spelling + place.words))
    )


def _lowest_ratio_if_said(evidence: Evidence, spelling: str) -> float:
    """Return how low the spelling may score although it was said, given what was heard in its place."""
    rival, language = evidence.rival(spelling), evidence.language
    if evidence.is_spelt_by_ear and not (rival is not None and differ_in_digits(spelling, rival, language)):
        return _SPELT_BY_EAR
    if rival is None:
        places = evidence.places[spelling]
        if has_neighbour(evidence, spelling):
            return _NEIGHBOUR_PREFERRED
        is_other_number = any(differ_in_digits(spelling, place.words, language) for place in places)
        is_attempt = is_other_number or evidence.likeness(spelling) >= _ALIKE
        return _unknown_word_ratio(evidence, spelling) if is_attempt else _GARBLED
    # The other words stay around the spelling when it is scored, so these two score low however they were said.
    if evidence.is_run_together(spelling) or _is_split_number(spelling, rival, language):
        return _UNKNOWN_WORD
    if differ_in_digits(spelling, rival, language):
        return _GARBLED if _differ_in_length_only(spelling, rival, language) else CONTRADICTED
    return (
        _unknown_word_ratio(evidence, spelling) if _is_respelled(evidence, spelling, rival) else CONTRADICTED
    )


def _unknown_word_ratio(evidence: Evidence, spelling: str) -> float:
    """Return the score of a name that the models do not know. Its words that every recogniser heard cost nothing."""
    heard = [place.words.casefold() for place in evidence.places[spelling]]
    unheard = sum(
        count_sounds(word, evidence.language)
        for word in _LETTERS_AND_DIGITS.findall(spelling.casefold())
        if not all(word in each for each in heard)
    )
    sounds = min(max(unheard, _FEWEST_UNKNOWN_SOUNDS), count_sounds(spelling, evidence.language))
    return max(_UNKNOWN_WORD_PER_SOUND * sounds, _UNKNOWN_WORD)


def _is_respelled(evidence: Evidence, spelling: str, rival: str) -> bool:
    """Return whether the recognisers agree on the spelling's sounds, in other letters or as several words."""
    language = evidence.language
    most_sounds = _PART_OF_A_WORD * count_sounds(spelling, language)
    is_split = (
        spelling.isalpha()
        and " " in rival
        and evidence.likeness(spelling) >= _ALIKE
        and all(
            likeness(spelling, word, language) < _CLOSE and count_sounds(word, language) < most_sounds
            for word in rival.split()
        )
    )
    return is_split or differs_only_slightly(spelling, rival, language)


def _is_split_number(spelling: str, heard: str, language: str) -> bool:
    """Return whether the spelling's digits were heard with a word among them, as "96" is heard as "9 to 6"."""
    wanted, tokens = digits_of(spelling, language), spoken_tokens(heard, language)
    numbers = [at for at, token in enumerate(tokens) if token.isdigit()]
    if not numbers or len(numbers) == numbers[-1] - numbers[0] + 1:
        return False
    digits = "".join(tokens[at] for at in numbers)
    own = [token for token in spoken_tokens(spelling, language) if token.isdigit()]
    return digits in (wanted, "".join(own)) and len(numbers) > len(own)


def _differ_in_length_only(spelling: str, heard: str, language: str) -> bool:
    """Return whether a long number was heard with one digit lost or added."""
    ours, theirs = digits_of(spelling, language), digits_of(heard, language)
    return len(ours) >= _LONG_NUMBER and Indel.distance(ours, theirs) == 1
