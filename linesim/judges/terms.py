"""Decides whether the agent said a term, did not say it, or the evidence leaves that unsure.

The decision is a `Judgement`: `held` means said, `broken` not said, and `not_judged` unsure. A check that forbids
the term takes its opposite, so it is unsure wherever a check that expects the term would be. It needs stronger
evidence to rule the term out, since an error there is a false pass.
"""

from collections.abc import Sequence

from linesim.formatting import format_moment
from linesim.judges.checks import UNTRANSCRIBED, Judgement, broken, held, not_judged, quoted
from linesim.judges.evidence import Evidence, Term, logged_replies
from linesim.judges.mishearing import CONTRADICTED, differ_in_digits, has_neighbour, is_ruled_out
from linesim.judges.scripts import why_unreadable, why_untranscribable
from linesim.judges.transcripts import foreign_phrase, may_be_translated, often_translates, unclear_phrase
from linesim.language.likeness import differs_only_slightly
from linesim.record.call import CallRecord
from linesim.record.turn import Phrase, Turn
from linesim.speech.languages import LANGUAGE_NAMES, NOT_ENGLISH_BELOW
from linesim.userfiles.patterns import PatternTimeout

# This is the natural logarithm of how much likelier the models find a transcript with the term than as it was heard.
_SUPPORTED = 0.0


def judge_term(
    record: CallRecord,
    turns: Sequence[Turn],
    spellings: Sequence[str],
    *,
    generous: bool,
    step: int | None = None,
) -> Judgement:
    """Decide whether any spelling was said in the turns. `step` narrows the part of the log that is read."""
    return decide(record, turns, Term(spellings, forbidden=generous), step)


def judge_pattern(
    record: CallRecord, turns: Sequence[Turn], pattern: str, step: int | None = None
) -> Judgement:
    """Decide whether anything that matches the pattern was said in the turns."""
    return decide(record, turns, Term(pattern=pattern), step)


def decide(record: CallRecord, turns: Sequence[Turn], term: Term, step: int | None) -> Judgement:
    """Decide whether the term was said in any of the turns."""
    try:
        return _decide(record, turns, term, logged_replies(record, step))
    except PatternTimeout as error:
        return not_judged(str(error))


def _decide(record: CallRecord, turns: Sequence[Turn], term: Term, logged: list[str]) -> Judgement:
    doubt = None
    for turn in turns:
        judgement = _in_turn(record, turn, term, logged)
        if judgement is not None and judgement.verdict == "held":
            is_timed = term.forbidden and record.has_moments
            return held(f"{judgement.reason} (at {format_moment(turn.start_ms)})") if is_timed else judgement
        doubt = doubt or judgement
    if doubt is not None:
        return doubt
    language, spoken = record.golden.main_language, record.mode == "spoken"
    having = next((text for text in logged if term.found_in(text, language, spoken=spoken) is not None), None)
    is_heard = record.is_transcribed_by_linesim and turns
    may_be_hidden = is_heard and term.pattern is None and (term.forbidden or having or not logged)
    if may_be_hidden and (reason := why_untranscribable(list(term.spellings), language)):
        return not_judged(reason)
    heard = quoted(" ".join(str(turn.text) for turn in turns)) if turns else "nothing"
    if record.golden.pickup == "voicemail":
        voicemail = record.golden.voicemail
        heard += (
            " after the beep" if voicemail is None or voicemail.has_beep else " that the machine recorded"
        )
    if is_heard:
        heard += f" (at {format_moment(turns[0].start_ms)}, as linesim heard it)"
    if having is not None:
        return broken(f"the agent logged {quoted(having)}, but the caller heard {heard}")
    if term.pattern is not None:
        return broken(f"nothing matches {term} in {heard if turns else 'a silence'}")
    return broken(f"expected {term}, the agent said {heard}")


def _in_turn(record: CallRecord, turn: Turn, term: Term, logged: list[str]) -> Judgement | None:
    """Return None if the term was not said in this turn."""
    if turn.text is None:
        return UNTRANSCRIBED
    if not record.is_transcribed_by_linesim:
        found = term.found_in(turn.text, record.golden.main_language, spoken=record.mode == "spoken")
        return None if found is None else _said(term, found, turn.text)
    evidence = Evidence(record, turn, term, logged)
    judgement = _weigh(evidence)
    if judgement is not None:
        translated = _possible_translation(record, evidence) if judgement.verdict == "held" else None
        return judgement if translated is None else _in_doubtful_language(translated, term)
    if (foreign := foreign_phrase(record, turn)) and (term.forbidden or not evidence.log_denies):
        return _in_other_language(foreign, term)
    if (unclear := unclear_phrase(record, turn)) and (term.forbidden or not evidence.log_denies):
        return _in_doubtful_language(unclear, term)
    if evidence.is_spelt_by_ear and (reason := why_unreadable(turn.text, record.recogniser)):
        return not_judged(f"{term} cannot be looked for in {quoted(turn.text)}: {reason}", "recogniser")
    return None


def _possible_translation(record: CallRecord, evidence: Evidence) -> Phrase | None:
    """Return the phrase in which the term was found, if its words may be Whisper's translation of other words."""
    phrases = evidence.turn.phrases or []
    doubtful = [phrase for phrase in phrases if phrase.possible_language]
    having = [each for each, has in zip(evidence.transcripts, evidence.heard, strict=True) if has]
    if not having:  # Only the log has the term.
        return unclear_phrase(record, evidence.turn)
    if not all(often_translates(each.recogniser) for each in having):
        improbable = [each for each in doubtful if (each.language_probability or 0) < NOT_ENGLISH_BELOW]
        doubtful = [phrase for phrase in improbable if may_be_translated(record, phrase)]
    elif evidence.played is not None:
        doubtful = [phrase for phrase in doubtful if may_be_translated(record, phrase)]
    for transcript in having if doubtful else ():
        if len(transcript.parts) == len(phrases):
            clear = " ".join(
                part for part, phrase in zip(transcript.parts, phrases, strict=True) if phrase not in doubtful
            )
            if evidence.term.found_in(clear, evidence.language) is not None:
                return None
    return next(iter(doubtful), None)


def _weigh(evidence: Evidence) -> Judgement | None:
    """Believe the audio where it is clear. The log settles only what the audio leaves in doubt."""
    term, heard = evidence.term, evidence.heard
    text = evidence.transcripts[heard.index(True) if any(heard) else 0].text
    found = term.found_in(text, evidence.language) or next(iter(evidence.spellings), "")
    if any(heard) and evidence.played is None and evidence.has_misspelt_value(found):
        return _unsure(evidence, next(iter(evidence.spellings), None))
    if evidence.is_heard_twice or (all(heard) and not evidence.log_denies):
        return _said(term, found, text)
    if all(heard):
        return _unsure(evidence, next(iter(evidence.spellings), None))
    doubts = [spelling for spelling in evidence.doubted if any(heard) or not is_ruled_out(evidence, spelling)]
    if not doubts and not any(heard):
        return None
    ratios = [ratio for ratio in map(evidence.log_ratio, doubts) if ratio is not None]
    if any(heard) and ratios and max(ratios) >= _SUPPORTED:
        return _said(term, found, text)
    if evidence.log_denies and all(_log_fits_better(evidence, spelling) for spelling in doubts):
        return None
    if evidence.played is not None and any(_fits_audio(evidence, each) for each in doubts):
        return held(f"the agent logged {quoted(evidence.played)}, and the audio agrees")
    return _unsure(evidence, next(iter(doubts or evidence.spellings), None))


def _log_fits_better(evidence: Evidence, spelling: str) -> bool:
    """Return whether the audio allows the words that the log has in the spelling's place, rather than it.

    The log may be wrong, so a forbidden spelling must fit clearly worse.
    """
    if evidence.is_run_together(spelling):
        return False
    ratio, logged = evidence.log_ratio(spelling), evidence.logged_instead(spelling)
    margin = -CONTRADICTED if evidence.term.forbidden else 0.0
    if logged is None or any(logged.heard):
        return ratio is None or ratio + margin < _SUPPORTED
    logged_ratio = logged.log_ratio(logged.spellings[0])
    if ratio is None or logged_ratio is None:
        return not any(evidence.heard)
    return logged_ratio > ratio + margin


def _fits_audio(evidence: Evidence, spelling: str) -> bool:
    """Return whether the audio is close enough to the spelling for a log that has it to be believed."""
    ratio, rival = evidence.log_ratio(spelling), evidence.rival(spelling)
    if any(evidence.heard):
        return not has_neighbour(evidence, spelling) or (ratio is not None and ratio > CONTRADICTED)
    if ratio is None or (rival is not None and differ_in_digits(spelling, rival, evidence.language)):
        return False
    if evidence.is_spelt_by_ear and rival and differs_only_slightly(spelling, rival, evidence.language):
        return True  # Whisper often writes a Hindi word with another vowel, as "सुमवार" for "सोमवार".
    # Audio cannot tell two spellings of one sound apart, so their scores show only which is more common.
    return ratio > CONTRADICTED or evidence.likeness(spelling) == 100


def _said(term: Term, found: str, text: str) -> Judgement:
    what = str(term) if term.pattern is None else quoted(found)
    return held(f"the agent said {what}: {quoted(text)}" if term.forbidden else f"the agent said {what}")


def _language_name(code: str | None) -> str:
    """Keep the code beside the name, since a golden lists its languages by their codes."""
    return f'{LANGUAGE_NAMES.get(code or "", "another language")} ("{code}")'


def _in_other_language(phrase: Phrase, term: Term) -> Judgement:
    language = _language_name(phrase.language)
    return not_judged(
        f"at {phrase.start_ms / 1000:.1f} s the agent spoke {language}, so {term} cannot be looked for in "
        f"{quoted(phrase.text or '')}. If it may speak that language, add it to the golden's `language`, and add the "
        "term's spelling in it"
    )


def _in_doubtful_language(phrase: Phrase, term: Term) -> Judgement:
    return not_judged(
        f"it is not sure whether the agent said {term}: at {phrase.start_ms / 1000:.1f} s it may have spoken "
        f"{_language_name(phrase.possible_language)}, so {quoted(phrase.text or '')} may be a translation, or misheard",
        "recogniser",
    )


def _unsure(evidence: Evidence, spelling: str | None) -> Judgement:
    """Say what each recogniser heard and when, and which spelling would settle the check."""
    turn, transcripts = evidence.turn, evidence.transcripts
    places = evidence.places[spelling] if spelling is not None else []
    start_ms, texts = turn.start_ms, [transcript.text for transcript in transcripts]
    if places and turn.phrases and all(len(each.parts) == len(turn.phrases) for each in transcripts):
        phrases = transcripts[0].phrases_at(places[0].span)
        start_ms = turn.phrases[phrases.start].start_ms
        texts = [" ".join(each.parts[phrases.start : phrases.stop]) for each in transcripts]
    hearings = (
        f"{each.recogniser} heard {quoted(text) if text else 'nothing'}"
        for each, text in zip(transcripts, texts, strict=True)
    )
    versions = ", and ".join(dict.fromkeys(hearings))
    reason = f"it is not sure whether the agent said {evidence.term}: at {start_ms / 1000:.1f} s {versions}"
    if evidence.log_denies:
        reason += ", but the agent's log lacks it"
    others = dict.fromkeys(quoted(place.words) for place in places if place.words and not place.is_term)
    if others and evidence.term.pattern is None:
        reason += f". Listen, and if that is the term, add the spelling {' and '.join(others)}"
    return not_judged(reason, "recogniser")
