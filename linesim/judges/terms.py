"""Decides whether the agent said a term, did not say it, or the evidence leaves that unsure.

The decision is a `Judgement`: `held` means said, `broken` not said, and `not_judged` unsure. A check that forbids
the term takes its opposite, so it is unsure wherever a check that expects the term would be.
"""

from collections.abc import Sequence

from linesim.judges.checks import UNTRANSCRIBED, Judgement, broken, held, not_judged, quoted
from linesim.judges.evidence import Evidence, Term, logged_replies
from linesim.judges.scripts import why_untranscribable
from linesim.judges.transcripts import foreign_phrases
from linesim.language.values import values
from linesim.record.call import CallRecord, Turn
from linesim.userfiles.patterns import PatternTimeout

# These are natural logarithms of how much likelier the models find a transcript with the term than as it was heard.
_SUPPORTED = 1.0
_CONTRADICTED = -8.0
_NEAR_UNSCORED = 80  # Without scores, words that sound this like the term, out of 100, leave it in doubt.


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
            return judgement
        doubt = doubt or judgement
    if doubt is not None:
        return doubt
    language, spoken = record.golden.main_language, record.mode == "spoken"
    having = next((text for text in logged if term.found_in(text, language, spoken=spoken) is not None), None)
    may_be_hidden = spoken and turns and term.pattern is None and (term.forbidden or having or not logged)
    if may_be_hidden and (reason := why_untranscribable(list(term.spellings), language)):
        return not_judged(reason)
    heard = quoted(" ".join(str(turn.text) for turn in turns)) if turns else "nothing"
    if record.golden.pickup == "voicemail":
        heard += " after the beep"
    if having is not None:
        return broken(f"the agent logged {quoted(having)}, but the caller heard {heard}")
    if term.pattern is not None:
        return broken(f"nothing matches {term} in {heard if turns else 'a silence'}")
    return broken(f"expected {term}, the agent said {heard}")


def _in_turn(record: CallRecord, turn: Turn, term: Term, logged: list[str]) -> Judgement | None:
    """Return None if the term was not said in this turn."""
    if turn.text is None:
        return UNTRANSCRIBED
    if record.mode == "written":
        found = term.found_in(turn.text, record.golden.main_language, spoken=False)
        return None if found is None else _said(term, found, turn.text)
    evidence = Evidence(record, turn, term, logged)
    judgement = _weigh(evidence)
    foreign = next(foreign_phrases(record, turn), None)
    if judgement is None and foreign is not None and (term.forbidden or not evidence.log_denies):
        return not_judged(
            f'at {foreign.start_ms / 1000:.1f} s the agent spoke "{foreign.language}", which is not a language of the '
            f"golden, so {term} cannot be looked for in {quoted(foreign.text or '')}. If it may speak that, add "
            f"{foreign.language} to `language`, and add the term's spelling in it"
        )
    return judgement


def _weigh(evidence: Evidence) -> Judgement | None:
    """Believe the audio where it is clear. The log settles only what the audio leaves in doubt."""
    term, heard = evidence.term, evidence.heard
    text = evidence.transcripts[heard.index(True) if any(heard) else 0].text
    found = term.found_in(text, evidence.language) or next(iter(evidence.spellings), "")
    if all(heard):
        if evidence.is_heard_twice or not evidence.log_denies:
            return _said(term, found, text)
        return _unsure(evidence, next(iter(evidence.spellings), None))
    doubts = [spelling for spelling in evidence.doubted if not _is_ruled_out(evidence, spelling)]
    if not doubts and not any(heard):
        return None
    ratios = [ratio for ratio in map(evidence.log_ratio, doubts) if ratio is not None]
    if any(heard) and ratios and max(ratios) >= _SUPPORTED and not evidence.log_denies:
        return _said(term, found, text)
    if evidence.played is not None and (ratios or (doubts and any(heard))):
        return held(f"the agent logged {quoted(evidence.played)}, and the audio agrees")
    if evidence.log_denies:
        return None
    return _unsure(evidence, next(iter(doubts or evidence.spellings), None))


def _is_ruled_out(evidence: Evidence, spelling: str) -> bool:
    """Return whether the audio contradicts the spelling."""
    if (ratio := evidence.log_ratio(spelling)) is not None:
        return ratio <= _CONTRADICTED
    if any(evidence.heard):
        return False
    if evidence.played is not None:
        return not any(place.words for place in evidence.places[spelling])
    # Two values often sound alike, as "fifteen" and "sixteen" do, and yet are seldom taken for each other.
    return evidence.likeness(spelling) < _NEAR_UNSCORED or bool(values(spelling, evidence.language))


def _said(term: Term, found: str, text: str) -> Judgement:
    what = str(term) if term.pattern is None else quoted(found)
    return held(f"the agent said {what}: {quoted(text)}" if term.forbidden else f"the agent said {what}")


def _unsure(evidence: Evidence, spelling: str | None) -> Judgement:
    """Say what each recogniser heard and when, and which spelling would settle the check."""
    turn, transcripts = evidence.turn, evidence.transcripts
    places = evidence.places[spelling] if spelling is not None else []
    start_ms, texts = turn.start_ms, [transcript.text for transcript in transcripts]
    if places and turn.phrases and all(len(each.parts) == len(turn.phrases) for each in transcripts):
        phrases = transcripts[0].phrases_at(places[0].span)
        start_ms = turn.phrases[phrases.start].start_ms
        texts = [" ".join(each.parts[phrases.start : phrases.stop]) for each in transcripts]
    versions = ", and ".join(
        f"{each.recogniser} heard {quoted(text) if text else 'nothing'}"
        for each, text in zip(transcripts, texts, strict=True)
    )
    reason = f"it is not sure whether the agent said {evidence.term}: at {start_ms / 1000:.1f} s {versions}"
    if evidence.log_denies:
        reason += ", but the agent's log lacks it"
    others = dict.fromkeys(quoted(place.words) for place in places if place.words and not place.is_term)
    if others and evidence.term.pattern is None:
        reason += f". Listen, and if that is the term, add the spelling {' and '.join(others)}"
    return not_judged(reason, "recogniser")
