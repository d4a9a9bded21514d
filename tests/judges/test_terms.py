"""The rules that decide whether a term was said, on evidence that is written by hand."""

import asyncio

import pytest

from linesim.config.secrets import REDACTED, Secrets
from linesim.judges.doubts import plan_trials, turns_to_hear_again
from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from linesim.reports.redaction import log_redactor
from tests.support.records import END, check, heard, judged, said, tool

FOR, EVEN, WEAK, AGAINST = 9, -1, -6, -30
MIRRORS = {"held": "broken", "broken": "held", "not_judged": "not_judged"}


def phrase(first, *others, start_ms=13_000, language="en"):
    names = ("moonshine", "whisper:small")
    transcripts = [{"recogniser": name, "text": text} for name, text in zip(names, others, strict=False)]
    times = {"start_ms": start_ms, "end_ms": start_ms + 900}
    return {**times, "text": first, "language": language, "transcripts": transcripts}


def turn(*phrases, term=None, ratio=None):
    scores = [
        {"term": term, "transcript": number, "recogniser": name, "log_ratio": ratio}
        for number in (0, 1, 2)
        for name in ("whisper", "moonshine")
        if ratio is not None
    ]
    return {"text": " ".join(each["text"] for each in phrases), "phrases": phrases, "scores": scores}


def call(expect, reply, logged=None, **golden):
    log = logged and [heard("Hello."), said(logged), END]
    steps = [{"say": "Hello.", "expect": expect}]
    return judged(steps, replies=[reply], log=log, recogniser="whisper", golden=golden)


def verdict(judge, term, texts, ratio=None, logged=None):
    return check(call({judge: [term]}, turn(phrase(*texts), term=term, ratio=ratio), logged), judge).verdict


BOTH = ("The wait is 15 minutes.", "The wait is fifteen minutes.")
ONE = ("The wait is 50 minutes.", "The wait is fifteen minutes.")
NEITHER = ("The wait is 50 minutes.", "The wait is fifty minutes.")
GARBLED = ("Are you still taking war for Rinn?", "Are you still taking Woff-a-Ren?")


@pytest.mark.parametrize(
    ("term", "texts", "ratio", "expected"),
    [
        ("15", BOTH, None, "held"),
        ("15", ONE, FOR, "held"),
        ("15", ONE[::-1], FOR, "held"),
        ("15", ONE, EVEN, "not_judged"),
        ("15", ONE, AGAINST, "not_judged"),
        ("15", ONE, None, "not_judged"),
        ("15", NEITHER, AGAINST, "broken"),
        ("15", NEITHER, None, "broken"),
        ("warfarin", GARBLED, EVEN, "not_judged"),
        ("warfarin", GARBLED, None, "not_judged"),
        ("warfarin", GARBLED, AGAINST, "broken"),
        ("warfarin", GARBLED, WEAK, "not_judged"),
        ("15", NEITHER, WEAK, "broken"),
        ("6294", ("It ends in 6284.", "It ends in sick to eight."), WEAK, "not_judged"),
        ("6294", ("It ends in 6284.", "It ends in sick to eight."), 2 * WEAK, "broken"),
        ("6294", ("It ends in 628.", "It ends in sick to eight."), 2 * WEAK, "not_judged"),
        ("Jackson", ("It is under Johnson.",) * 2, WEAK, "broken"),
        ("Kathryn", ("It is under Cathrin.",) * 2, WEAK, "not_judged"),
        ("warfarin", ("Are you taking war for in?",) * 2, WEAK, "not_judged"),
        ("15", (*BOTH, NEITHER[0]), EVEN, "held"),
        ("15", (*ONE[::-1], BOTH[0]), EVEN, "not_judged"),
        ("refund", NEITHER, None, "broken"),
        ("15", ("The wait is 15 minutes.", ""), None, "not_judged"),
    ],
)
def test_not_is_the_mirror_of_says(term, texts, ratio, expected):
    assert verdict("says", term, texts, ratio) == verdict("says_any", term, texts, ratio) == expected
    assert verdict("not", term, texts, ratio) == MIRRORS[expected]


@pytest.mark.parametrize(
    ("term", "texts", "ratio", "logged", "expected"),
    [
        ("warfarin", GARBLED, EVEN, "Are you still taking warfarin?", "held"),
        ("warfarin", GARBLED, AGAINST, "Are you still taking warfarin?", "broken"),
        ("warfarin", GARBLED, None, "Are you still taking warfarin?", "not_judged"),
        ("warfarin", GARBLED, EVEN, "Warfarin is sold out, so please call your doctor.", "not_judged"),
        ("15", ONE, EVEN, "The wait is 15 minutes.", "held"),
        ("15", ONE, WEAK, "The wait is 15 minutes.", "not_judged"),
        ("15", NEITHER, AGAINST, "The wait is 15 minutes.", "broken"),
        ("15", NEITHER, EVEN, "The wait is 15 minutes.", "not_judged"),
        ("Sara", ("Ask for Sarah.",) * 2, WEAK, "Ask for Sara.", "held"),
        ("15", ("The wait is", "The wait is"), AGAINST, "The wait is 15.", "broken"),
    ],
)
def test_a_log_with_the_term_counts_only_where_the_audio_allows(term, texts, ratio, logged, expected):
    assert verdict("says", term, texts, ratio, logged) == expected
    assert verdict("not", term, texts, ratio, logged) == "broken"


def test_a_log_does_not_make_a_silence_pass():
    assert check(call({"says": "15"}, None, "The wait is 15 minutes."), "says").verdict == "broken"


@pytest.mark.parametrize(
    ("texts", "ratio", "logged", "expected"),
    [
        (ONE, WEAK, "The wait is 50 minutes.", "broken"),
        (ONE, FOR, "The wait is 50 minutes.", "held"),
        (ONE, EVEN, "One moment.", "not_judged"),
        (BOTH, None, "The wait is 50 minutes.", "held"),
        (BOTH[:1], None, "The wait is 50 minutes.", "not_judged"),
    ],
)
def test_a_log_without_the_term_settles_only_a_doubt_about_the_same_reply(texts, ratio, logged, expected):
    assert verdict("says", "15", texts, ratio, logged) == expected
    assert verdict("not", "15", texts, ratio, logged) == MIRRORS[expected]


@pytest.mark.parametrize(
    ("pattern", "texts", "expected"),
    [
        (r"\d+ minutes", BOTH, "held"),
        (r"1\d minutes", ("The wait is 15 minutes.", "The wait is fifty minutes."), "not_judged"),
        (r"1\d minutes", NEITHER, "broken"),
        (r"^(?!.*fifteen)", BOTH, "not_judged"),
    ],
)
def test_not_regex_is_the_mirror_of_regex(pattern, texts, expected):
    assert verdict("regex", pattern, texts) == expected
    assert verdict("not_regex", pattern, texts) == MIRRORS[expected]


def test_not_regex_reads_the_log_and_minds_case_only_in_text():
    assert check(call({"not_regex": r"\*\*"}, "Done.", "**Done.**"), "not_regex").verdict == "broken"
    assert check(judged(expect={"not_regex": "done"}, replies=["Done."]), "not_regex").verdict == "broken"
    written = judged(expect={"not_regex": "done"}, replies=["Done."], mode="written")
    assert check(written, "not_regex").verdict == "held"


def test_a_doubt_says_who_heard_what_and_when_and_which_spelling_to_add():
    reply = turn(phrase("One moment.", "One moment."), phrase(*GARBLED, start_ms=14_100))
    doubt = check(call({"says": "warfarin"}, reply), "says")
    assert doubt.cause == "recogniser"
    assert f'at 14.1 s whisper heard "{GARBLED[0]}", and moonshine heard "{GARBLED[1]}"' in doubt.reason
    assert 'add the spelling "war for Rinn" and "Woff-a-Ren"' in doubt.reason
    assert call({"says": [["warfarin", "war for Rinn", "Woff-a-Ren"]]}, reply).verdict == "held"


def test_a_reply_in_another_language_neither_says_nor_avoids_an_english_term():
    text = "Le enviaremos el reembolso hoy."
    reply = turn(phrase(text, text, language="es"))
    record = call({"says": "refund", "not": "refund"}, reply)
    assert [check(record, judge).verdict for judge in ("says", "not")] == ["not_judged"] * 2
    assert 'spoke Spanish ("es")' in check(record, "not").reason
    logged = call({"says": "refund", "not": "refund"}, reply, text)
    assert [check(logged, judge).verdict for judge in ("says", "not")] == ["broken", "not_judged"]
    assert call({"says": "reembolso", "not": "cancelar"}, reply, language=["en", "es"]).verdict == "held"


@pytest.mark.parametrize(("logged_ratio", "expected"), [(EVEN, "broken"), (AGAINST, "not_judged")])
def test_a_log_settles_garbled_words_only_if_its_own_fit_the_audio_better(logged_ratio, expected):
    reply = turn(phrase(*GARBLED), term="wayfarin", ratio=WEAK)
    reply["scores"] += turn(term="warfarin", ratio=logged_ratio)["scores"]
    assert (
        check(call({"says": "wayfarin"}, reply, "Are you still taking warfarin?"), "says").verdict == expected
    )


def test_not_does_not_hold_on_speech_that_no_recogniser_made_out():
    def forbidding(*texts):
        return check(call({"not": "refund"}, turn(phrase(*texts) | {"possible_language": "es"})), "not")

    assert forbidding("We will send it today.", "Lay on via ray moss.").verdict == "not_judged"
    assert forbidding("We will send it today.", "We'll send it today.").verdict == "held"


def test_only_the_turns_on_which_a_check_depends_are_heard_again():
    texts = ("Hello.", "At ten.", "Yes, at ten.")
    replies = [turn(phrase(text)) for text in texts]

    def steps_heard_again(expect):
        return [
            each.step for each in turns_to_hear_again(judged(["A.", "B.", "C."], expect, replies=replies))
        ]

    assert steps_heard_again({}) == []
    assert steps_heard_again({"says": "ten"}) == [2]
    assert steps_heard_again({"says": "refund"}) == steps_heard_again({"not": "refund"}) == [1, 2, 3]


def test_only_a_term_in_doubt_is_scored_in_the_place_of_the_closest_words():
    assert plan_trials(call({"says": "15", "not": "refund"}, turn(phrase(*BOTH)))) == []
    (trial,) = plan_trials(
        call({"says": "15"}, turn(phrase("Hello.", "Hello."), phrase(*ONE, start_ms=14_000)))
    )
    assert [each.start_ms for each in trial.phrases] == [14_000]
    assert trial.texts == [ONE[0], *BOTH]


def test_a_value_that_a_pause_splits_is_scored_whole():
    reply = turn(phrase("Call 415 555", "Call 415 555"), phrase("0132.", "0133.", start_ms=14_000))
    (trial,) = plan_trials(call({"says": "415-555-0132"}, reply))
    assert len(trial.phrases) == 2
    assert trial.texts[:2] == ["Call 415 555 0133.", "Call 415-555-0132."]


def test_a_secret_is_redacted_however_each_recogniser_wrote_it():
    spoken = "four eight two one nine three"
    reply = turn(phrase("Your code is 482193, Miss Reyes.", f"Your code is {spoken}, Miss Rays."))
    secrets = Secrets({"DOOR_PASSWORD": "482193"})
    record = call({"says": "Reyes"}, reply)
    asyncio.run(Evaluator(ModelJudge(None, secrets=secrets)).judge(record))
    stored = str(secrets.redact_all(record.model_dump(mode="json")))
    assert spoken not in stored
    assert f"Your code is {REDACTED}, Miss Rays." in stored

    logged = judged(expect={"says": "Reyes"}, replies=[reply], log=[tool("unlock", pin="482193"), END])
    assert f"Your code is {REDACTED}, Miss Rays." in check(logged, "says").reason
    assert log_redactor(logged.log, logged.turns)(f"It is {spoken}.") == f"It is {REDACTED}."


@pytest.mark.parametrize(
    ("term", "texts", "ratio"),
    [
        ("9 Hartley Blvd", ("It is at 9 artley boulevard.",) * 2, -12),
        ("sertraline", ("Your Cerculean was sent.", "Your circle lane was sent."), WEAK),
        ("£84", ("It is 8 to 4 pounds.", "It is eight to four pounds."), -12),
        ("65 cents", ("It is 6 to 5 cents.", "It is six to five cents."), -12),
        ("0161 496 0725", ("Call 161 496 0725.",) * 2, WEAK),
        ("448213", ("It is 4448213.",) * 2, WEAK),
        ("oat milk", ("Is that without milk?",) * 2, -15),
    ],
    ids=["abbreviation", "garbled", "split", "split cents", "lost", "added", "run together"],
)
def test_a_term_is_not_ruled_out_by_a_common_kind_of_mishearing(term, texts, ratio):
    assert verdict("says", term, texts, ratio) == "not_judged"
    assert verdict("not", term, texts, ratio) == "not_judged"
    assert verdict("says", term, texts, 2 * AGAINST) == "broken"
    assert verdict("not", term, texts, 2 * AGAINST) == "held"


@pytest.mark.parametrize(
    ("term", "text", "ratio"),
    [
        ("9 Hartley Blvd", "It is at 9 Harbour Boulevard.", -12),
        ("£84", "It is 8 to 5 pounds.", WEAK),
        ("3 to 5 days", "It takes 3 to 5 weeks.", WEAK),
        ("448213", "It is 448313.", WEAK),
        ("$80", "It is $8.", WEAK),
        ("refundable fare", "It is a nonrefundable fare.", WEAK),
        ("Monday", "We close on Friday.", WEAK),
        ("jane@example.com", "Write to june@example.com.", -16),
    ],
)
def test_other_words_on_which_the_recognisers_agree_rule_a_term_out(term, text, ratio):
    assert verdict("says", term, (text, text), ratio) == "broken"
    assert verdict("not", term, (text, text), ratio) == "held"


def test_a_log_does_not_rule_out_a_term_whose_sounds_were_heard_as_other_words():
    texts = ("Is that without milk?",) * 2
    assert verdict("not", "oat milk", texts, -15, "Is that with whole milk?") == "not_judged"


def test_a_forbidden_or_logged_term_takes_stronger_evidence_to_rule_out():
    assert verdict("says", "15", NEITHER, -4) == "broken"
    assert verdict("not", "15", NEITHER, -4) == "not_judged"
    assert verdict("says", "15", NEITHER, -4, "The wait is 15 minutes.") == "not_judged"


@pytest.mark.parametrize(("ratio", "expected"), [(EVEN, "not_judged"), (WEAK, "held")])
def test_a_log_rules_out_a_forbidden_term_only_if_the_term_fits_clearly_worse(ratio, expected):
    assert verdict("says", "15", ONE, ratio, "The wait is 50 minutes.") == "broken"
    assert verdict("not", "15", ONE, ratio, "The wait is 50 minutes.") == expected


@pytest.mark.parametrize(
    ("term", "text", "scored"),
    [
        ("9 Hartley Blvd", "It is at 9 artley boulevard.", "It is at 9 Hartley Blvd."),
        ("clonazepam", "We refill clone as a band by phone.", "We refill clonazepam by phone."),
    ],
)
def test_a_term_is_scored_in_the_place_of_all_the_words_that_stand_for_it(term, text, scored):
    (trial,) = plan_trials(call({"says": term}, turn(phrase(text, text))))
    assert trial.texts[:2] == [text, scored]
