"""The `language` judge, which finds a reply in a language that the golden does not list."""

from collections.abc import Iterator, Sequence

from linesim.judges.checks import not_judged, quoted, rule, skipped
from linesim.judges.transcripts import listed_languages
from linesim.judges.voice import is_on, stored_findings, voice_checks
from linesim.language.words import words
from linesim.record.call import CallRecord, Check
from linesim.record.findings import Finding
from linesim.record.turn import Phrase, Turn
from linesim.speech.languages import LANGUAGE_NAMES

_SHARE_OF_REPLY, _LONG_MS = 0.5, 3000
_SHARE_OF_GREETING = 0.8  # A greeting may offer another language: "Para español, oprima el dos."
_NAMED_FROM = 0.5
_MIN_WORDS, _MIN_WORDS_IF_UNNAMED = 2, 3
_FEW_WORDS_MS, _SENTENCE_MS, _SURE_FROM = 750, 1100, 0.85
_GARBLING_KINDS = ("sample_rate", "two_voices", "clipping")

_UNDETECTED = (
    "the agent's language was not detected, which takes a multilingual Whisper model and the recording. "
    "`linesim runs judge` detects it"
)
_CAUSE_IN_REPLY = "the agent detects the caller's language, and took a noisy or a short word for another"
_CAUSE_IN_GREETING = "the agent is set to another language than the golden's `language`"


@rule("language", needs={"audio", "transcript"})
def language(record: CallRecord) -> Iterator[Check]:
    turns = judged_turns(record)
    phrases = [phrase for turn in turns for phrase in turn.phrases or [] if phrase.text]
    if any(phrase.language for phrase in phrases):
        listed = listed_languages(record)
        garbled = {each.step for each in stored_findings(record, "audio") if _garbles(record, each)}
        clear = [turn for turn in turns if turn.step not in garbled]
        findings = [finding for turn in clear if (finding := find_other_language(turn, listed))]
        yield from voice_checks(
            record, "language", findings, f"no reply was clearly in another language than {_names(listed)}"
        )
    elif turns and _is_asked_for(record):
        yield not_judged(_UNDETECTED).as_check("language")
    elif phrases:
        yield skipped(_UNDETECTED, "nothing_to_measure").as_check("language")


def judged_turns(record: CallRecord) -> list[Turn]:
    """Return the agent's turns for which the judge is not switched off."""
    return [turn for turn in record.turns_of("agent") if is_on(record, "language", "language", turn.step)]


def _garbles(record: CallRecord, finding: Finding) -> bool:
    """Return whether the `audio` judge reports a fault that makes any speech sound foreign."""
    return finding.kind in _GARBLING_KINDS and is_on(record, "audio", finding.kind, finding.step)


def _is_asked_for(record: CallRecord) -> bool:
    expects = [record.golden.expect, *(step.expect for step in record.golden.input)]
    return any(expect.language is not None and expect.language is not False for expect in expects)


def find_other_language(turn: Turn, listed: Sequence[str]) -> Finding | None:
    """Return a finding if much of the turn is in other languages. A name or a single word is not enough."""
    phrases = [phrase for phrase in turn.phrases or [] if phrase.text]
    foreign = [phrase for phrase in phrases if phrase.language not in (None, *listed)]
    foreign_ms, all_ms = sum(map(_duration_ms, foreign)), sum(map(_duration_ms, phrases))
    if turn.step == 0:
        is_much = foreign_ms >= _SHARE_OF_GREETING * all_ms
    else:
        is_much = foreign_ms >= min(_SHARE_OF_REPLY * all_ms, _LONG_MS)
    count = sum(map(_count_common_words, foreign))
    is_sure = (
        foreign_ms >= _SENTENCE_MS
        or (foreign_ms >= _FEW_WORDS_MS and count >= _MIN_WORDS_IF_UNNAMED)
        or any((each.language_probability or 0) >= _SURE_FROM for each in foreign)
    )
    if not (is_much and is_sure):
        return None
    longest = max(foreign, key=_duration_ms)
    is_named = (longest.language_probability or 0) >= _NAMED_FROM
    if count < (_MIN_WORDS if is_named else _MIN_WORDS_IF_UNNAMED):
        return None
    spoken = _names([str(longest.language)])
    reason = f"the agent spoke {spoken}, not {_names(listed)}"
    if not is_named:
        reason = f"the agent spoke another language than {_names(listed)}, perhaps {spoken}"
    # A transcript that is older than the detection may be a translation.
    if text := " ".join(str(each.text) for each in foreign if each.possible_language != each.language):
        reason += f": {quoted(text)}"
    cause = _CAUSE_IN_REPLY if turn.step else _CAUSE_IN_GREETING
    return Finding(
        kind="language", at_ms=foreign[0].start_ms, step=turn.step, reason=reason, usual_cause=cause
    )


def _count_common_words(phrase: Phrase) -> int:
    """Count the words besides numbers and names. A capital marks a name, except on the first word or in German."""
    text, code = phrase.text or "", phrase.language or "en"
    found = [word for word in words(text, code) if not text[word.start].isdigit()]
    return sum(code == "de" or not text[word.start].isupper() for word in found[1:]) + bool(found)


def _duration_ms(phrase: Phrase) -> int:
    return phrase.end_ms - phrase.start_ms


def _names(codes: Sequence[str]) -> str:
    return " or ".join(LANGUAGE_NAMES.get(code, f'the language "{code}"') for code in codes)
