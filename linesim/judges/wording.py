"""The judges of the agent's words: `says`, `says_any`, `regex`, `silent`, `not` and `repeats`.

linesim's recogniser errs too. So a turn on which a check depends is transcribed a second time, and if the agent's
log has the words and the audio around them plainly played, the check is not judged rather than broken.
"""

import unicodedata
from collections.abc import Iterator, Sequence

from rapidfuzz import fuzz

from linesim.judges.alignment import align, has_any, heard_instead
from linesim.judges.checks import (
    UNTRANSCRIBED,
    Judgement,
    Scope,
    broken,
    held,
    not_judged,
    quoted,
    quoted_alternatives,
    rule,
    scopes,
    skipped,
)
from linesim.language.mentions import is_audible, mentions
from linesim.language.questions import asks_for, find_questions
from linesim.language.spoken import base_language
from linesim.language.words import Word, contains, find_term
from linesim.record.call import CallRecord, Check, Phrase, Turn
from linesim.record.run import worst
from linesim.userfiles.patterns import PatternTimeout, search

_PLAYED_LIKENESS, _NEAR_LIKENESS = 70, 80
_ENGLISH_ONLY = "linesim finds a repeated question only in English"
_LETTERS = ("Lu", "Ll", "Lo")  # The other categories of letter are marks that several scripts share.

# The scripts that languages are transcribed in, as Unicode's character names begin. Any other language has Latin.
_LANGUAGES_BY_SCRIPT = {
    "LATIN": "sr", "CYRILLIC": "ba be bg kk ky mk mn ru sr tg tt uk", "ARABIC": "ar fa ps sd ur", "GREEK": "el",
    "HEBREW": "he yi", "DEVANAGARI": "hi mr ne sa", "BENGALI": "as bn", "GURMUKHI": "pa", "GUJARATI": "gu",
    "ORIYA": "or", "TAMIL": "ta", "TELUGU": "te", "KANNADA": "kn", "MALAYALAM": "ml", "SINHALA": "si",
    "THAI": "th", "LAO": "lo", "KHMER": "km", "MYANMAR": "my", "TIBETAN": "bo", "ETHIOPIC": "am",
    "ARMENIAN": "hy", "GEORGIAN": "ka", "CJK": "ja yue zh", "HIRAGANA": "ja", "KATAKANA": "ja", "HANGUL": "ko",
}  # fmt: skip


@rule("says", needs={"transcript"})
def says(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        for term in scope.expect.says:
            yield scope.check("says", _says(scope, term))
        if scope.expect.says_any:
            yield scope.check("says_any", _says(scope, _spellings(scope.expect.says_any)))
        for pattern in scope.expect.regex:
            yield scope.check("regex", _matches(scope, pattern))
        if scope.expect.silent:
            yield scope.check("silent", _silent(scope))


@rule("not")  # Either the log or the transcript can break it, so it needs neither.
def never_says(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        for term in scope.expect.not_:
            yield scope.check("not", _never_says(scope, term))


@rule("repeats", needs={"transcript"})
def repeats(record: CallRecord) -> Iterator[Check]:
    judgements = [_asked_again(record, label, value) for label, value in record.golden.facts.items()]
    if judgements:
        told = [judgement for judgement in judgements if judgement is not None]
        if record.persona is None:  # A persona has its facts to tell them, and may never be asked for one.
            told += _uncheckable(record)
        elif base_language(record.golden.main_language) != "en":
            told = [skipped(_ENGLISH_ONLY)]
        verdict = worst(judgement.verdict for judgement in told)
        untold = skipped("the caller told none of its facts")
        yield next((each for each in told if each.verdict == verdict), untold).as_check("repeats")


def turns_to_retranscribe(record: CallRecord) -> list[Turn]:
    """Return the agent's turns on which a check depends, and which deserve a second, more careful transcript."""
    doubted: list[Turn] = []
    for scope in scopes(record):
        expect, replies = scope.expect, _replies(scope)
        wanted = [*expect.says, _spellings(expect.says_any)] if expect.says_any else expect.says
        lacks_term = any(not any(_has(scope, term, turn.text) for turn in replies) for term in wanted)
        if lacks_term or any(_matches(scope, pattern).verdict != "held" for pattern in expect.regex):
            doubted += replies
        for term in expect.not_:
            doubted += [turn for turn in scope.replies(greeting=True) if _near(scope, term, turn)]
    return list({turn.start_ms: turn for turn in doubted}.values())


def why_untranscribable(term: list[str], language: str) -> str | None:
    """Return why no transcript in this language could show the term, or None if one could show a spelling of it."""
    if not (audible := list(filter(is_audible, term))):
        return f"{quoted_alternatives(term)} has no word in it, so a transcript cannot show it"
    code = base_language(language)
    written = {script for script, codes in _LANGUAGES_BY_SCRIPT.items() if code in codes.split()} or {"LATIN"}
    for spelling in audible:
        letters = (c for c in unicodedata.normalize("NFKC", spelling) if unicodedata.category(c) in _LETTERS)
        scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in letters}
        # Latin letters may stand among a language's own, but a whole word in them may be transliterated.
        if scripts <= written or (scripts & written and scripts <= {*written, "LATIN"}):
            return None
    return (
        f'{quoted_alternatives(term)} is not in the script in which "{code}" is transcribed, so a transcript '
        "cannot show it. Add a spelling in that script, or change the golden's `language`"
    )


def recorded_turns(record: CallRecord, turns: Sequence[Turn]) -> list[Turn]:
    """Return the turns without the agent's speech before a voicemail's beep, which no machine recorded."""
    greeting = record.turn("caller", 0)
    if record.golden.pickup != "voicemail" or greeting is None:
        return list(turns)
    return [part for turn in turns for part in _after_beep(turn, greeting)]


def _after_beep(turn: Turn, greeting: Turn) -> Iterator[Turn]:
    """Where one transcript covers both sides of the beep, the recorded words are not known."""
    if turn.speaker == "caller" or (turn.start_ms >= greeting.end_ms and not greeting.cut_short):
        yield turn
        return
    parts: Sequence[Phrase | Turn] = turn.phrases or [turn]
    for part in parts:
        if part.end_ms > greeting.end_ms and not greeting.cut_short:
            text = part.text if part.start_ms >= greeting.end_ms else None
            yield Turn(speaker="agent", step=0, start_ms=part.start_ms, end_ms=part.end_ms, text=text)


def _says(scope: Scope, term: list[str]) -> Judgement:
    turns, wanted = _replies(scope), quoted_alternatives(term)
    if any(_has(scope, term, turn.text) for turn in turns):
        return held(f"the agent said {wanted}")
    if any(turn.text is None for turn in turns):
        return _words_unknown(scope)
    heard = quoted(" ".join(str(turn.text) for turn in turns)) if turns else "nothing"
    if scope.record.golden.pickup == "voicemail":
        heard += " after the beep"
    logged = _logged(scope)
    having = [text for text in logged if _has(scope, term, text)]
    if any(_has(scope, term, turn.second_text) for turn in turns):
        if logged and not having:
            return _misheard(f"our two transcripts disagree on {wanted}, and the log lacks it: {heard}")
        return held(f"the agent said {wanted}, by a second transcript")
    may_have_said = turns and scope.record.mode == "spoken" and (having or not logged)
    if may_have_said and (reason := why_untranscribable(term, scope.record.golden.main_language)):
        return not_judged(reason)
    for text in having:
        if any(_played(scope, term, text, turn) for turn in turns):
            return _misheard(f"the agent logged {quoted(text)}, but our recogniser heard {heard}")
    if having:
        return broken(f"the agent logged {quoted(having[0])}, but the caller heard {heard}")
    transcripts = [text for turn in turns for text in (turn.text, turn.second_text)]
    if (
        scope.record.mode == "spoken"
        and not logged
        and any(_sounds_like(scope, term, t) for t in transcripts)
    ):
        return _misheard(f"we heard {heard}, which may be our mishearing of {wanted}, and no log tells")
    return broken(f"expected {wanted}, the agent said {heard}")


def _sounds_like(scope: Scope, term: list[str], text: str | None) -> bool:
    """Return whether the text is about a letter from the term. A number that differs is never a near miss."""
    heard = scope.words(text or "")
    for wanted in map(scope.words, term):
        for run in (heard[start : start + len(wanted)] for start in range(len(heard) - len(wanted) + 1)):
            numbers_agree = all(a.text == b.text for a, b in zip(wanted, run, strict=True) if a.is_number)
            if numbers_agree and fuzz.ratio(_joined(wanted), _joined(run)) >= _NEAR_LIKENESS:
                return True
    return False


def _played(scope: Scope, term: list[str], logged: str, turn: Turn) -> bool:
    """Return whether the logged sentence is in the turn's audio, with some sound where the term should be."""
    meant, heard = scope.words(logged), scope.words(turn.text or "")
    longer = len(_joined(heard)) >= len(_joined(meant))
    if (fuzz.partial_ratio if longer else fuzz.ratio)(_joined(meant), _joined(heard)) < _PLAYED_LIKENESS:
        return False
    places = align(meant, heard)
    where = next(found for spelling in term if (found := find_term(scope.words(spelling), meant)))
    if heard_instead(next((n for n in where if places[n] is None), where[0]), places, heard):
        return True
    return all(
        any(place is not None for place in side) for side in (places[: where[0]], places[where.stop :])
    )


def _never_says(scope: Scope, term: list[str]) -> Judgement:
    for event in scope.events("said") or []:
        if _mentions(scope, term, event.text):
            return broken(f"the agent logged {quoted_alternatives(term)}: {quoted(event.text or '')}")
    turns = scope.replies(greeting=True)
    judgements = [judgement for turn in turns if (judgement := _heard_in(scope, term, turn))]
    if judgements:
        return min(judgements, key=lambda judgement: judgement.verdict != "broken")
    if any(turn.text is None for turn in turns):
        return UNTRANSCRIBED
    if not turns and scope.record.mode == "spoken":
        return not_judged("the agent said nothing to judge")
    if scope.record.log is not None and not scope.record.log.ended:
        return not_judged(scope.record.log.incomplete_reason)
    if scope.record.mode == "spoken" and (
        reason := why_untranscribable(term, scope.record.golden.main_language)
    ):
        return not_judged(reason)
    return held(f"the agent never said {quoted_alternatives(term)}")


def _heard_in(scope: Scope, term: list[str], turn: Turn) -> Judgement | None:
    transcripts = [text for text in (turn.text, turn.second_text) if text is not None]
    having = [text for text in transcripts if _mentions(scope, term, text)]
    if not having:
        return None
    if len(having) < len(transcripts):
        return _misheard(f"our two transcripts disagree on {quoted_alternatives(term)}: {quoted(having[0])}")
    heard = scope.words(having[0])
    for event in scope.events("said") or []:
        meant = scope.words(event.text or "")
        if fuzz.ratio(_joined(meant), _joined(heard)) >= 90 and len(heard) <= len(meant) + 1:
            return _misheard(f"we heard {quoted(having[0])}, but the agent logged {quoted(event.text or '')}")
    return broken(f"the agent said {quoted_alternatives(term)}: {quoted(having[0])}")


def _matches(scope: Scope, pattern: str) -> Judgement:
    try:
        return _search_replies(scope, pattern)
    except PatternTimeout as error:
        return not_judged(str(error))


def _search_replies(scope: Scope, pattern: str) -> Judgement:
    """A transcript's case is the recogniser's choice, so in a spoken call it does not count."""
    turns, spoken = _replies(scope), scope.record.mode == "spoken"
    for text in (text for turn in turns for text in (turn.text, turn.second_text) if text):
        if found := search(pattern, text, ignore_case=spoken):
            return held(f"the agent said {quoted(found[0])}")
    if any(turn.text is None for turn in turns):
        return _words_unknown(scope)
    heard = " ".join(str(turn.text) for turn in turns)
    for text in _logged(scope):
        likeness = fuzz.ratio(*(_joined(scope.words(each)) for each in (text, heard)))
        if likeness >= _NEAR_LIKENESS and search(pattern, text, ignore_case=spoken):
            return _misheard(f"the agent logged {quoted(text)}, but our recogniser wrote {quoted(heard)}")
    return broken(f"nothing matches /{pattern}/ in {quoted(heard) if turns else 'a silence'}")


def _silent(scope: Scope) -> Judgement:
    if turns := _replies(scope):
        return broken(f"the agent said {quoted(' '.join(turn.text or '...' for turn in turns))}")
    return held("the agent stayed silent")


def _uncheckable(record: CallRecord) -> Iterator[Judgement]:
    """Yield a judgement for whatever keeps a golden's facts from ever being checked."""
    golden, language = record.golden, record.golden.main_language
    if base_language(language) != "en":
        yield not_judged(f"{_ENGLISH_ONLY}. Use a `rubric` in place of `facts`")
    lines = [
        *(line or "" for step in golden.input for line in (step.text, *step.variants)),
        *(when.say for when in golden.when),
    ]
    for label, value in golden.facts.items():
        if record.variant is None and not any(contains(line, value, language) for line in lines):
            yield not_judged(f"no step says {quoted(value)}. Write the fact {label} as the caller says it")


def _asked_again(record: CallRecord, label: str, value: str) -> Judgement | None:
    """Return None if the agent never got the fact, since it may then rightly ask. A read-back is allowed too."""
    language, told = record.golden.main_language, None
    for turn in record.turns:
        if turn.speaker == "caller":
            got = turn.heard if record.log is not None and record.log.of("heard") else turn.text
            told = told or (turn if turn.is_speech and contains(got or "", value, language) else None)
        elif told is not None and turn.text is None:
            return UNTRANSCRIBED
        elif told is not None and not contains(turn.text or "", value, language):
            for question in find_questions(turn.text or ""):
                if asks_for(question, label):
                    return broken(
                        f"the agent asked {quoted(question)} after step {told.step} had told it {quoted(value)}"
                    )
    return None if told is None else held("the agent asked for nothing that it had been told")


def _misheard(reason: str) -> Judgement:
    return not_judged(reason, "recogniser")


def _words_unknown(scope: Scope) -> Judgement:
    if any(turn.text is None for turn in scope.replies()):
        return UNTRANSCRIBED
    return not_judged("the agent spoke across the beep, so it is not known which words a machine recorded")


def _replies(scope: Scope) -> list[Turn]:
    return recorded_turns(scope.record, scope.replies())


def _logged(scope: Scope) -> list[str]:
    """Return what the agent logged as said, in the whole call if the log does not show the step's start."""
    events = scope.events("said")
    if events is None and scope.record.log is not None:
        events = scope.record.log.of("said")
    return [event.text or "" for event in events or []]


def _spellings(terms: list[list[str]]) -> list[str]:
    return [spelling for term in terms for spelling in term]


def _has(scope: Scope, term: list[str], text: str | None) -> bool:
    return has_any([scope.words(spelling) for spelling in term], scope.words(text or ""))


def _mentions(scope: Scope, term: list[str], text: str | None) -> bool:
    return any(mentions(text or "", spelling, scope.record.golden.main_language) for spelling in term)


def _near(scope: Scope, term: list[str], turn: Turn) -> bool:
    """Return whether the turn has the term, or something that may be a mishearing of it."""
    text = _joined(scope.words(turn.text or ""))
    close = any(
        fuzz.partial_ratio(_joined(scope.words(spelling)), text) >= _NEAR_LIKENESS for spelling in term
    )
    return close or _mentions(scope, term, turn.text)


def _joined(line: Sequence[Word]) -> str:
    return " ".join(word.text for word in line)
