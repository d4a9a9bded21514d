import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.judges.evaluator import apply_rules
from linesim.judges.losses import lost_in
from linesim.language.spoken import spell_out
from linesim.line.conditions import Line
from linesim.line.measurement import LineRecord
from linesim.record.call import Check
from linesim.reports.text import reference_listener_note
from linesim.runs.modes.blame.diagnosis import on_any_line, on_this_line, own_cause
from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged, said

KUNG_PAO = {"say": "Make one of them kung pao.", "key": [["kung pao", "kung pow"]]}


@pytest.mark.parametrize(
    ("step", "text"),
    [
        ("Um, fifteen spring rolls, please.", "15 spring rolls please"),
        ("Can I get two orange chickens?", "and now the weather. Can I get 2 orange chicken? Highs of 20"),
        ("Call me on 555-0198.", "call me on five five five, oh one nine eight"),
        ("Call me on five five five, zero one nine eight.", "Call me on 5550198"),
        ("A table at 7:30 p.m.", "a table at 7.30 PM"),
        ("That's for pickup.", "that is for pick up"),
        ("No, I won't buy it.", "no I will not buy it"),
        (KUNG_PAO, "make one of them Kung Pow"),
        ({"say": "Kung pao.", "key": [["kung pao", "kong pow"]]}, "kong pow"),
        ({"say": "I want fifteen rolls.", "numbers": False}, "I want fifty rolls"),
        ("A table at half past seven in the evening.", "a table at 19:30"),
        ("Noon.", "12 p.m."),
        ("It is on March 3, 2027.", "it is on the third of march twenty twenty seven"),
        ("March the third, 2027.", "03/03/2027"),
        ("I paid twelve dollars and fifty cents.", "I paid $12.50"),
        ("I take 5 mg.", "I take five milligrams"),
        ("It is jane.doe@example.com.", "it is jane dot doe at example dot com"),
        ("Call 415-555-0134.", "Call 415. 555. 0134."),
        ("Call 415-555-0134.", "call +1 (415) 555-0134"),
        ("A table for two, seven thirty.", "a table for two seven thirty"),
        ("A table for two seven thirty.", "A table for 2, 7:30."),
        ("I, I want a table.", "I want a table"),
        ("The code is AB-4417.", "the code is a b four four one seven"),
        *(("It is [spell Reyes].", f"it is {name}") for name in ("R E Y E S", "Reyes", "r-e-y-e-s", "REYES")),
        ("Reyes, [spell Reyes].", "Rays, R E Y E S"),
        ("Reyes, [spell Reyes].", "Reyes Reyes"),
        ({"say": "It is [spell Reyes].", "key": "Reyes"}, "it is R. E. Y. E. S."),
        *(
            ("It ends [digits 4111].", f"it ends {end}")
            for end in ("4111", "4 1 1 1", "four triple one", "4,111")
        ),
        ({"say": "Call 415-555-0134.", "key": "0134"}, "call 4155550134"),
        ("No, thanks.", "no no thanks"),
    ],
)
def test_holds(step, text):
    assert check(judged([step], log=[heard(text), END]), "heard").verdict == "held"


@pytest.mark.parametrize(
    ("step", "text", "reason"),
    [
        ("I want fifteen rolls.", "I want 50 rolls", 'said "fifteen", the agent heard "fifty"'),
        ("Can I get two orange chickens?", "can I get orange chickens", '"two" was lost'),
        ("My code is 0198.", "my code is 198", 'said "0198", the agent heard "198"'),
        ("A table at seven.", "a table at seven thirty", 'said "seven", the agent heard "seven thirty"'),
        ("Two rolls and three soups.", "three rolls and two soups", 'said "Two", the agent heard "three"'),
        ("I do not want peanuts.", "I do want peanuts", '"not" was lost'),
        (KUNG_PAO, "make one of them come now", '"kung pao" or "kung pow" was lost'),
        ("What time do you close tonight?", "rain in the north tonight", "the agent heard"),
        ("What time do you close?", "", "heard nothing"),
        ("A table at 7:30 p.m.", "a table at 7:30 am", 'the agent heard "7:30 am"'),
        ("It is on March 3.", "it is on May 3", 'said "March 3", the agent heard "May 3"'),
        ("I take 5 mg a day.", "I take 5 grams a day", 'said "5 mg", the agent heard "5 grams"'),
        ("It is -4 outside.", "it is 4 outside", 'said "-4", the agent heard "four"'),
        ("I paid $12.50 for it.", "I paid €12.50 for it", 'the agent heard "€12.50"'),
        ("Write to jane.doe@example.com.", "write to janedoe@example.com", 'heard "janedoe@example.com"'),
        ("The code is AB-4417.", "the code is AD4417", 'said "AB-4417", the agent heard "AD4417"'),
        (
            "My name is [spell Reyes].",
            "my name is R E Y E Z",
            'said "R-E-Y-E-S", the agent heard "R E Y E Z"',
        ),
        ("My name is [spell Reyes].", "my name is Rays", '"R-E-Y-E-S" was lost'),
        ("It is Reyes, [spell Reyes].", "it is Reyes, R E Y E Z", 'the agent heard "R E Y E Z"'),
        ("It ends [digits 4111].", "it ends 411", 'said "4111", the agent heard "411"'),
        ("Two rolls and two soups.", "rolls and two soups", '"Two" was lost'),
        ({"say": "Call 415-555-0134.", "key": "0134"}, "call 4155550143", '"0134" was lost'),
        ({"say": "I can come.", "key": "I can"}, "I can't come", '"I can" was lost'),
        ("I do want peanuts.", "I do not want peanuts", 'said "do want", the agent heard "do not want"'),
    ],
)
def test_breaks(step, text, reason):
    found = check(judged([step], log=[heard(text), END]), "heard")
    assert found.verdict == "broken" and reason in found.reason


def test_events_are_shared_out_among_the_steps():
    steps = ["I'd like a table for four.", "Friday at seven, please.", "Under the name Sarah.", "Yes."]
    log = [
        heard("in other news"),
        heard("I'd like a table"),
        heard("for 4"),
        heard("under the name Sarah"),
        heard("yes"),
    ]
    record = judged(steps, log=[*log, END])
    assert [turn.heard for turn in record.turns_of("caller")] == [
        "I'd like a table for 4", None, "under the name Sarah", "yes",
    ]  # fmt: skip
    assert verdicts(record, "heard") == ["held", "broken", "held", "held"]


def test_one_event_cannot_stand_for_two_steps():
    assert sorted(verdicts(judged(["Yes.", "Yes."], log=[heard("yes"), END]), "heard")) == ["broken", "held"]


def test_without_a_log_it_is_skipped():
    record = judged()
    assert (check(record, "heard").verdict, record.verdict) == ("skipped", "held")


@pytest.mark.parametrize("log", [[END], [said("Welcome."), said("All right."), END]])
def test_a_log_that_does_not_report_hearing_breaks_no_step(log):
    record = judged(log=log)
    assert (check(record, "heard").verdict, record.verdict) == ("skipped", "held")


def test_an_agent_that_logs_an_empty_hearing_is_deaf():
    assert check(judged(log=[said("Welcome."), heard(""), END]), "heard").verdict == "broken"


@pytest.mark.parametrize("log", [None, [END], [said("Welcome."), said("All right."), END]])
@pytest.mark.parametrize("step", [KUNG_PAO, {"say": "Fifteen.", "numbers": True}])
def test_key_terms_that_no_log_shows_are_not_judged(step, log):
    record = judged(["Hello.", step], log=log)
    found = check(record, "heard")
    assert (found.verdict, found.step, record.verdict) == ("not_judged", 2, "not_judged")


def test_a_black_box_run_skips_key_terms():
    record = judged([KUNG_PAO], black_box=True)
    assert (check(record, "heard").verdict, record.verdict) == ("skipped", "held")


def test_a_line_missing_from_an_unfinished_log_is_not_judged():
    assert check(judged(log=[said("Welcome.")]), "heard").verdict == "not_judged"
    assert check(judged(["Fifteen."], log=[heard("fifty"), said("Fifty.")]), "heard").verdict == "broken"


@pytest.mark.parametrize(("reference", "verdict"), [("fifteen rolls", "held"), ("fifty rolls", "broken")])
def test_the_reference_listener_explains_and_never_decides(reference, verdict):
    record = judged(["Fifteen rolls."], log=[heard("15 rolls"), END])
    record.turn("caller", 1).reference = reference
    apply_rules(record)
    assert (check(record, "intelligible").verdict, record.verdict) == (verdict, "held")


FORMS = [
    "{} rolls",
    "${}.50",
    "{} mg",
    "7:{} pm",
    "415-555-01{}",
    "AB-44{}",
    "May 3, 20{}",
    "jo{}@example.com",
]


@settings(max_examples=60, derandomize=True)
@given(st.sampled_from(FORMS), st.lists(st.integers(10, 59), min_size=2, max_size=2, unique=True))
def test_a_value_that_is_read_aloud_is_heard_and_its_neighbour_is_not(form, numbers):
    line, other = (f"Please note {form.format(number)} for me." for number in numbers)
    assert not lost_in(line, spell_out(line), [], True, "en")
    assert [loss.kind for loss in lost_in(line, spell_out(other), [], True, "en")][-1:] == ["value"]


def test_a_date_in_figures_is_heard_as_the_caller_reads_it():
    for text, verdict in [("it is march fourth 2027", "broken"), ("it is the third of april 2027", "held")]:
        record = judged(["It is 3/4/2027."], log=[heard(text), END], golden={"language": "en-GB"})
        assert check(record, "heard").verdict == verdict


ORDER, MISHEARD = "I want fifteen rolls and two soups.", "I want fifty rolls and two soups"
NOISY = Line(snr_db=5)


def listened(text, step=ORDER, line=None, **ours):
    record = judged([step], log=[heard(text), END], line=LineRecord.of(line or Line()))
    for field, transcript in ours.items():
        setattr(record.turn("caller", 1), field, transcript)
    apply_rules(record)
    return record


@pytest.mark.parametrize(
    ("text", "facts", "word"),
    [
        (MISHEARD, {"reference": MISHEARD}, "fifteen"),
        (MISHEARD, {"reference": "I want rolls and two soups", "line": Line(delay_ms=200)}, "fifteen"),
        (MISHEARD, {"clean_reference": MISHEARD, "reference": ORDER, "line": NOISY}, "fifteen"),
        (
            "make one of them come now",
            {"step": KUNG_PAO, "reference": "make one of them kung fu"},
            "kung pao",
        ),
        ("I do want it", {"step": "I do not want it.", "reference": "I do what want it"}, "not"),
        ("shiver on", {"step": "Siobhan Nguyen.", "reference": "she won when"}, "Siobhan Nguyen"),
        ("", {"step": "Eight.", "reference": ""}, "Eight"),
    ],
)
def test_what_our_recogniser_lost_too_on_a_clean_line_is_not_the_agents_fault(text, facts, word):
    record = listened(text, **facts)
    found = check(record, "heard")
    assert (found.verdict, found.cause, record.verdict) == ("not_judged", "voice", "not_judged")
    assert f'our own recogniser lost "{word}" too' in found.reason and "Reword the step" in found.reason
    assert own_cause(record.checks)[0] == on_any_line(record, None)[0] == "voice"


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (MISHEARD, {"reference": ORDER}),
        (MISHEARD, {"reference": "I want fifteen rolls and ten soups"}),
        ("I want fifty rolls and ten soups", {"reference": MISHEARD}),
        ("", {"step": "Fifteen rolls.", "reference": "fifty rolls"}),
        (MISHEARD, {"reference": MISHEARD, "line": NOISY}),
        (MISHEARD, {"reference": MISHEARD, "line": Line(codec="gsm")}),
        (MISHEARD, {"reference": MISHEARD, "line": Line(packet_loss=0.1)}),
        (MISHEARD, {"reference": MISHEARD, "step": {"say": ORDER, "drop": "fifteen"}}),
    ],
)
def test_any_other_loss_breaks(text, facts):
    assert check(listened(text, **facts), "heard").verdict == "broken"


@pytest.mark.parametrize(
    ("first", "second", "whole", "reference", "verdict"),
    [
        ({}, {"says": "fifteen"}, {}, MISHEARD, "not_judged"),
        ({}, {}, {"tools": ["add_rolls"]}, MISHEARD, "not_judged"),
        ({}, {}, {"outcome": {"rolls": 15}}, MISHEARD, "not_judged"),
        ({}, {}, {"outcome": {"rolls": 15}}, ORDER, "broken"),
        ({"says": "fifteen"}, {}, {}, MISHEARD, "broken"),
        ({}, {"latency_ms": 200}, {}, MISHEARD, "broken"),
    ],
)
def test_what_follows_from_our_unclear_voice_is_not_judged(first, second, whole, reference, verdict):
    steps = [{"say": "Hello.", "expect": first}, {"say": ORDER, "expect": second}]
    record = judged(steps, whole, log=[heard("hello"), said("All right."), heard(MISHEARD), END])
    for turn, text in zip(record.turns_of("caller"), ("hello", MISHEARD), strict=True):
        turn.heard = text
    record.turn("caller", 2).reference = reference
    apply_rules(record)
    assert record.verdict == verdict
    withheld = [each for each in record.checks if "linesim did not say clearly" in each.reason]
    assert bool(withheld) == (verdict == "not_judged")


def test_a_step_that_the_agent_heard_holds_whatever_our_recogniser_lost():
    assert check(listened(ORDER, reference=MISHEARD, clean_reference=MISHEARD), "heard").verdict == "held"


def test_blame_agrees_with_the_judge():
    assert on_any_line(listened(MISHEARD, reference=ORDER), None)[0] == "ears"
    assert on_any_line(listened("I want fifty rolls and ten soups", reference=MISHEARD), None)[0] == "unknown"
    clean = listened(ORDER, reference=ORDER)
    assert on_this_line(listened(MISHEARD, line=NOISY, reference=ORDER), clean)[0] == "ears"
    assert on_this_line(listened(MISHEARD, line=NOISY, reference=MISHEARD), clean)[0] == "line"
    ours = listened(MISHEARD, line=NOISY, reference=ORDER, clean_reference=MISHEARD)
    assert on_this_line(ours, clean)[0] == "unknown"


@pytest.mark.parametrize(
    ("reference", "clean_reference", "cause"),
    [
        ("Now can we all go and a big table for you", "Can I have a table outside", "line"),
        ("Now can we all go and a big table for you", "Can I halve a stable outside", "unknown"),
        ("Can we have a cable outside", "Can I have a table outside", "unknown"),
    ],
)
def test_a_line_is_blamed_where_the_reference_listener_wrote_mostly_other_words(
    reference, clean_reference, cause
):
    line = "Can I have a table outside?"
    failure = listened("can of rain", line, NOISY, reference=reference)
    found, reason = on_this_line(failure, listened(line, line, reference=clean_reference))
    assert found == cause and reference in reason


@pytest.mark.parametrize(("judge", "cause"), [("audio", "logic"), ("delivery", "logic"), ("says", "ears")])
def test_a_fault_of_the_agents_voice_is_not_blamed_on_its_hearing(judge, cause):
    clean = judged([ORDER])
    clean.turn("caller", 1).reference = ORDER
    clean.checks, clean.verdict = [Check(judge=judge, verdict="broken", reason="it was wrong")], "broken"
    assert on_any_line(clean, written=judged([ORDER], mode="written"))[0] == cause


@pytest.mark.parametrize(
    ("reference", "cause", "verdict"),
    [
        ("Pretty much time for you close, innit?", "unknown", "not_judged"),
        ("What time do you close tonight", "ears", "held"),
    ],
)
def test_the_agents_hearing_is_blamed_only_for_a_line_that_was_understood(reference, cause, verdict):
    line = "What time do you close tonight?"
    failure = listened("rain tonight", line, NOISY, reference=reference)
    assert check(failure, "intelligible").verdict == verdict
    unlogged = failure.model_copy(update={"log": None})
    unlogged.turns = [turn.model_copy(update={"heard": None}) for turn in failure.turns]
    clean = listened(line, line, reference=line)
    for found, reason in (
        on_this_line(failure, clean),
        on_any_line(failure, None),
        on_this_line(unlogged, clean),
    ):
        assert found == cause and (cause == "ears" or (reference in reason and "understood" not in reason))
    assert ("understood" in reference_listener_note(failure, check(failure, "heard"))) == (cause == "ears")
