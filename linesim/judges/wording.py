"""`says`, `says_any`, `not`, `regex` and `silent`: judged on what we heard the agent say.

Our recogniser errs too. So a turn on which a check hangs is transcribed a second time, and where the agent's
log has the words and the audio around them plainly played, the check is not judged rather than broken.

Tells what an answering machine recorded from what the agent said before its beep.
"""

from collections.abc import Iterator, Sequence

from rapidfuzz import fuzz

from linesim.judges.alignment import align, has_any, heard_instead
from linesim.judges.checks import Judgement, Scope, quoted, quoted_alternatives, scopes
from linesim.record.call import CallRecord, Check, Phrase, Turn
from linesim.speech.mentions import is_audible, mentions
from linesim.speech.words import Word, find_term
from linesim.userfiles.patterns import PatternTimeout, search

_PLAYED_LIKENESS, _NEAR_LIKENESS = 70, 80
_UNTRANSCRIBED: Judgement = ("not_judged", "the agent's speech was not transcribed")


def recorded_turns(record: CallRecord, turns: Sequence[Turn]) -> list[Turn]:
    """The turns without the agent's speech before the beep. In a call with no voicemail, all of them."""
    greeting = record.turn("caller", 0)
    if record.golden.pickup != "voicemail" or greeting is None:
        return list(turns)
    return [
        part
        for turn in turns
        for part in ([turn] if turn.speaker == "caller" else _after_beep(turn, greeting))
    ]


def _after_beep(turn: Turn, greeting: Turn) -> Iterator[Turn]:
    """Where one transcript covers both sides of the beep, the recorded words are not known."""
    if greeting.cut_short:
        return
    if turn.start_ms >= greeting.end_ms:
        yield turn
        return
    parts: Sequence[Phrase | Turn] = turn.phrases or [turn]
    for part in parts:
        if part.end_ms > greeting.end_ms:
            text = part.text if part.start_ms >= greeting.end_ms else None
            yield Turn(speaker="agent", step=0, start_ms=part.start_ms, end_ms=part.end_ms, text=text)


def wording(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        for term in scope.expect.says:
            yield scope.check("says", _says(scope, term))
        if scope.expect.says_any:
            yield scope.check("says_any", _says(scope, _spellings(scope.expect.says_any)))
        for term in scope.expect.not_:
            yield scope.check("not", _never_says(scope, term))
        for pattern in scope.expect.regex:
            yield scope.check("regex", _matches(scope, pattern))
        if scope.expect.silent:
            yield scope.check("silent", _silent(scope))


def turns_to_retranscribe(record: CallRecord) -> list[Turn]:
    """The agent's turns that deserve a second, more careful transcript."""
    doubted: dict[int, Turn] = {}
    for scope in scopes(record):
        wanted = [*scope.expect.says, *([_spellings(scope.expect.says_any)] if scope.expect.says_any else [])]
        if any(not any(_has(scope, term, turn.text) for turn in _replies(scope)) for term in wanted):
            doubted |= {turn.start_ms: turn for turn in _replies(scope)}
        if any(_matches(scope, pattern)[0] != "held" for pattern in scope.expect.regex):
            doubted |= {turn.start_ms: turn for turn in _replies(scope)}
        for term in scope.expect.not_:
            doubted |= {
                turn.start_ms: turn for turn in scope.replies(greeting=True) if _near(scope, term, turn)
            }
    return list(doubted.values())


def _replies(scope: Scope) -> list[Turn]:
    return recorded_turns(scope.record, scope.replies())


def _logged(scope: Scope) -> list[str]:
    """What the agent logged as said. Where the log does not show the step's start, that of the whole call."""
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
    """Whether the term is there, or something that may be a mishearing of it."""
    text = _joined(scope.words(turn.text or ""))
    close = any(
        fuzz.partial_ratio(_joined(scope.words(spelling)), text) >= _NEAR_LIKENESS for spelling in term
    )
    return close or _mentions(scope, term, turn.text)


def _says(scope: Scope, term: list[str]) -> Judgement:
    turns = _replies(scope)
    if any(_has(scope, term, turn.text) for turn in turns):
        return "held", f"the agent said {quoted_alternatives(term)}"
    if any(turn.text is None for turn in turns):
        return _UNTRANSCRIBED
    heard = quoted(" ".join(str(turn.text) for turn in turns)) if turns else "nothing"
    if scope.record.golden.pickup == "voicemail":
        heard += " after the beep"
    logged = _logged(scope)
    having = [text for text in logged if _has(scope, term, text)]
    if any(_has(scope, term, turn.second_text) for turn in turns):
        if logged and not having:
            return (
                "not_judged",
                f"our two transcripts disagree on {quoted_alternatives(term)}, and the log lacks it: {heard}",
            )
        return "held", f"the agent said {quoted_alternatives(term)}, by a second transcript"
    for text in having:
        if any(_played(scope, term, text, turn) for turn in turns):
            return "not_judged", f"the agent logged {quoted(text)}, but our recogniser heard {heard}"
    if having:
        return "broken", f"the agent logged {quoted(having[0])}, but the caller heard {heard}"
    if (
        scope.record.mode == "spoken"
        and not logged
        and any(_sounds_like(scope, term, text) for turn in turns for text in (turn.text, turn.second_text))
    ):
        return (
            "not_judged",
            f"we heard {heard}, which may be our mishearing of {quoted_alternatives(term)}, and no log tells",
        )
    return "broken", f"expected {quoted_alternatives(term)}, the agent said {heard}"


def _sounds_like(scope: Scope, term: list[str], text: str | None) -> bool:
    """A letter or so from the term. A number that differs is never a near miss."""
    heard = scope.words(text or "")
    for wanted in map(scope.words, term):
        for run in (heard[start : start + len(wanted)] for start in range(len(heard) - len(wanted) + 1)):
            numbers_agree = all(a.text == b.text for a, b in zip(wanted, run, strict=True) if a.is_number)
            if numbers_agree and fuzz.ratio(_joined(wanted), _joined(run)) >= _NEAR_LIKENESS:
                return True
    return False


def _played(scope: Scope, term: list[str], logged: str, turn: Turn) -> bool:
    """Whether the logged sentence is in the turn's audio, with some sound where the term should be."""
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
    logged = scope.events("said")
    for event in logged or []:
        if _mentions(scope, term, event.text):
            return "broken", f"the agent logged {quoted_alternatives(term)}: {quoted(event.text or '')}"
    turns = scope.replies(greeting=True)
    findings = [finding for turn in turns if (finding := _heard_in(scope, term, turn))]
    if findings:
        return min(findings, key=lambda finding: finding[0] != "broken")
    if any(turn.text is None for turn in turns):
        return _UNTRANSCRIBED
    if not turns and scope.record.mode == "spoken":
        return "not_judged", "the agent said nothing to judge"
    if scope.record.log is not None and not scope.record.log.ended:
        return "not_judged", scope.record.log.incomplete_reason
    if scope.record.mode == "spoken" and not any(map(is_audible, term)):
        return "not_judged", f"{quoted_alternatives(term)} has no word in it, so a transcript cannot show it"
    return "held", f"the agent never said {quoted_alternatives(term)}"


def _heard_in(scope: Scope, term: list[str], turn: Turn) -> Judgement | None:
    transcripts = [text for text in (turn.text, turn.second_text) if text is not None]
    having = [text for text in transcripts if _mentions(scope, term, text)]
    if not having:
        return None
    if len(having) < len(transcripts):
        return (
            "not_judged",
            f"our two transcripts disagree on {quoted_alternatives(term)}: {quoted(having[0])}",
        )
    heard = scope.words(having[0])
    for event in scope.events("said") or []:
        meant = scope.words(event.text or "")
        if fuzz.ratio(_joined(meant), _joined(heard)) >= 90 and len(heard) <= len(meant) + 1:
            return (
                "not_judged",
                f"we heard {quoted(having[0])}, but the agent logged {quoted(event.text or '')}",
            )
    return "broken", f"the agent said {quoted_alternatives(term)}: {quoted(having[0])}"


def _matches(scope: Scope, pattern: str) -> Judgement:
    try:
        return _search_replies(scope, pattern)
    except PatternTimeout as error:
        return "not_judged", str(error)


def _search_replies(scope: Scope, pattern: str) -> Judgement:
    """A transcript's case is the recogniser's choice, so in a spoken call it does not count."""
    turns, spoken = _replies(scope), scope.record.mode == "spoken"
    for text in (text for turn in turns for text in (turn.text, turn.second_text) if text):
        if found := search(pattern, text, ignore_case=spoken):
            return "held", f"the agent said {quoted(found[0])}"
    if any(turn.text is None for turn in turns):
        return _UNTRANSCRIBED
    heard = " ".join(str(turn.text) for turn in turns)
    for text in _logged(scope):
        likeness = fuzz.ratio(*(_joined(scope.words(each)) for each in (text, heard)))
        if likeness >= _NEAR_LIKENESS and search(pattern, text, ignore_case=spoken):
            return "not_judged", f"the agent logged {quoted(text)}, but our recogniser wrote {quoted(heard)}"
    return "broken", f"nothing matches /{pattern}/ in {quoted(heard) if turns else 'a silence'}"


def _silent(scope: Scope) -> Judgement:
    if turns := _replies(scope):
        return "broken", f"the agent said {quoted(' '.join(turn.text or '...' for turn in turns))}"
    return "held", "the agent stayed silent"


def _joined(line: Sequence[Word]) -> str:
    return " ".join(word.text for word in line)
