"""What a person typed is loaded as it was meant, or is refused with the line mended."""

import contextlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import load_goldens
from linesim.scenarios.persona import load_persona


def load(tmp_path, content, name="a.yaml"):
    (tmp_path / name).write_text(content)
    return load_goldens([tmp_path / name])[0].golden


def refusal(tmp_path, content, name="a.yaml"):
    with pytest.raises(LinesimError) as raised:
        load(tmp_path, content, name)
    return str(raised.value)


def expecting(line):
    return f"input: Hi.\nexpect:\n  {line}\n"


@pytest.mark.parametrize(
    ("typed", "mended"),
    [
        ("says: order #99", 'says: "order #99"'),
        ("says: order # 99", 'says: "order # 99"'),
        ("not: order #A12  # why", 'not: "order #A12"  # why'),
        ("not: [$1,250]", 'not: ["$1,250"]'),
        ("not: [sorry, 1,250,000 points]", 'not: [sorry, "1,250,000 points"]'),
        ("not: [12,50 €]", 'not: ["12,50 €"]'),
        ("not: [“no, thanks”]", 'not: ["no, thanks"]'),
        ("not: refund, voucher", 'not: ["refund", "voucher"]'),
        ("not: a full refund; a gift voucher", 'not: ["a full refund", "a gift voucher"]'),
        ("not: refund/voucher", 'not: ["refund", "voucher"]'),
        ("not: Refund/Voucher", 'not: ["Refund", "Voucher"]'),
        ("not: refund or voucher", 'not: ["refund", "voucher"]'),
        ("not: refund & voucher", 'not: ["refund", "voucher"]'),
        ("not: [refund or voucher]", 'not: ["refund", "voucher"]'),
        ("not: [“refund” “voucher”]", 'not: ["refund", "voucher"]'),
        ("not: refund, credit, or voucher", 'not: ["refund", "credit", "voucher"]'),
        ('not: "refund; voucher"', 'not: ["refund", "voucher"]'),
        ("not_tools: book or cancel", 'not_tools: ["book", "cancel"]'),
        ("says: order # ninety", 'says: "order # ninety"'),
        ("says_any: pickup or delivery", 'says_any: ["pickup", "delivery"]'),
        ("says_any: pickup, delivery", 'says_any: ["pickup", "delivery"]'),
        ("not_tools: book, cancel", 'not_tools: ["book", "cancel"]'),
        ('not_tools: "book, cancel"', 'not_tools: ["book", "cancel"]'),
        ("not_tools: [book cancel]", 'not_tools: ["book", "cancel"]'),
        ("not_tools: book.", 'not_tools: "book"'),
        ("not_tools: [book()]", 'not_tools: ["book"]'),
        ("not_tools: [{name: pay, args: {sum:5}}]", "not_tools: [{name: pay, args: {sum: 5}}]"),
        ("outcome: {total: $1,250}", 'outcome: {total: "$1,250"}'),
        ("outcome: {day: “friday”}", 'outcome: {day: "friday"}'),
        ('regex: "\\bten"', "regex: '\\bten'"),
        ('not_regex: "\\bten"', "not_regex: '\\bten'"),
        ("not:refund", "not: refund"),
    ],
)
def test_a_misread_expectation_is_refused_and_the_mended_line_loads(tmp_path, typed, mended):
    message = refusal(tmp_path, expecting(typed))
    assert "a.yaml:3: " in message and mended in message
    load(tmp_path, expecting(mended))


@pytest.mark.parametrize(
    "lines", ["-refund\n-voucher", "refund\nvoucher", "- refund\n  - voucher", "• refund\n• voucher"]
)
def test_lines_that_yaml_would_join_are_refused(tmp_path, lines):
    indented = lines.replace("\n", "\n    ")
    assert "    - refund\n    - voucher" in refusal(tmp_path, expecting(f"not:\n    {indented}"))


@pytest.mark.parametrize("style", "|>")
def test_the_lines_of_a_block_are_not_one_term(tmp_path, style):
    message = refusal(tmp_path, expecting(f"not: {style}\n    refund\n    voucher"))
    assert "    - refund\n    - voucher" in message
    assert load(tmp_path, expecting(f"not: {style}\n    refund")).expect.not_ == [["refund"]]


@pytest.mark.parametrize("typed", ["not: [refund*]", "not: ['refund|voucher']", "not_tools: [book_*]"])
def test_a_pattern_where_words_are_taken_is_refused(tmp_path, typed):
    assert "would never match" in refusal(tmp_path, expecting(typed))


@pytest.mark.parametrize("symbol", ["€", "$", "%", "％", "&", "@", "#", "°", "+", "**", "|", "😀"])
def test_a_symbol_is_a_term(tmp_path, symbol):
    expect = load(tmp_path, expecting(f'says: "{symbol}"\n  not: ["{symbol}", refund]')).expect
    assert (expect.says, expect.not_) == ([[symbol]], [[symbol], ["refund"]])


@pytest.mark.parametrize("punctuation", ["...", "?", "-", "()", "\u200b"])
def test_punctuation_alone_is_refused_as_a_term(tmp_path, punctuation):
    message = refusal(tmp_path, expecting(f'not: ["{punctuation}"]'))
    assert "a.yaml:3" in message and 'use "regex" or "not_regex"' in message


def test_not_regex_takes_valid_patterns_in_a_step_and_in_the_call(tmp_path):
    golden = load(
        tmp_path, "input:\n- say: Hi.\n  expect: {not_regex: '\\d{4}'}\nexpect: {not_regex: [a+, b]}\n"
    )
    assert (golden.input[0].expect.not_regex, golden.expect.not_regex) == ([r"\d{4}"], ["a+", "b"])
    assert "is not a regular expression" in refusal(tmp_path, expecting("not_regex: '('"))


@pytest.mark.parametrize(
    ("typed", "terms"),
    [
        ('not: ["refund, voucher"]', ["refund, voucher"]),
        ('not: "sorry, no"', ["sorry, no"]),
        ('not: "cash or card"', ["cash or card"]),
        ("not: [fish and chips]", ["fish and chips"]),
        ("not: Pickup or delivery?", ["Pickup or delivery?"]),
        ("says: pickup or delivery", ["pickup or delivery"]),
        ('says: "yes, please"', ["yes, please"]),
        ("says: yes, please", ["yes, please"]),
        ("says: March 1, 2025", ["March 1, 2025"]),
        ("not: $1,250", ["$1,250"]),
        ("not: [15,50]", ["15", "50"]),
        ("not: [100, 250]", ["100", "250"]),
        ("not: [null, example.com/refund]", ["null", "example.com/refund"]),
        ("not:\n    - Sorry, I cannot help you", ["Sorry, I cannot help you"]),
        ("not:\n    - - refund, voucher", ["refund, voucher"]),
        ("not: refund # never", ["refund"]),
        ("not:  # never\n    - order#9   # 2 spaces", ["order#9"]),
    ],
)
def test_terms_that_mean_what_they_say_still_load(tmp_path, typed, terms):
    expect = load(tmp_path, expecting(typed)).expect
    assert [term for (term,) in expect.says + expect.not_] == terms


@pytest.mark.parametrize(
    ("typed", "mended"),
    [
        ("I want combo #3 with rice", '"I want combo #3 with rice"'),
        ("Press # to go on", '"Press # to go on"'),
        ("Flat # B on Main", '"Flat # B on Main"'),
        ("#1 combo", '"#1 combo"'),
        ("!Hola amigo", '"!Hola amigo"'),
        ("dtmf: 1234 #", 'dtmf: "1234 #"'),
        ("dtmf: 12 # 34", 'dtmf: "12 # 34"'),
        ("dtmf: #", 'dtmf: "#"'),
        ("dtmf:1", "dtmf: 1"),
        ("DTMF 12#", 'dtmf: "12#"'),
        ("silence:4s", "silence: 4s"),
        ("say:Hello", "say: Hello"),
        ("{say: Hi, there}", '{say: "Hi, there"}'),
        ("{interrupt: Stop, after: 2}", "{interrupt: Stop, after: 2s}"),
    ],
)
def test_a_misread_step_is_refused_and_the_mended_line_loads(tmp_path, typed, mended):
    message = refusal(tmp_path, f"input:\n  - {typed}\n")
    assert "a.yaml:2: " in message and f"- {mended}" in message
    load(tmp_path, f"input:\n  - {mended}\n")


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("null", "null"),
        ("~", "~"),
        ("say: null", "null"),
        ("{say: null, dtmf: 1}", "1"),
        ("Hello  # why", "Hello"),
        ("Hello # why", "Hello"),
        ("Hello. # why", "Hello."),
        ('"Hello" # why', "Hello"),
        ("Hello. #why", "Hello."),
        ("dtmf: 1234# # the PIN", "1234#"),
        ("dtmf: 1234  # 4 digits", "1234"),
        ("Play some music", "Play some music"),
        ('say: "dtmf:1"', "dtmf:1"),
        ("say:\tHello\tthere\t# why", "Hello there"),
        ('"Hello\tthere"', "Hello\tthere"),
    ],
)
def test_a_step_is_the_text_that_was_meant_and_can_be_stored(tmp_path, typed, text):
    golden = load(tmp_path, f"input:\n  - {typed}\n")
    assert golden.input[0].text == text
    assert Golden.model_validate(golden.model_dump(by_alias=True, exclude_defaults=True)) == golden


def test_a_stored_golden_opens_although_its_file_would_be_refused():
    stored = {"name": "a", "tags": ["a, b"], "input": [{"say": "dtmf:1"}]}
    golden = Golden.model_validate(stored | {"expect": {"not": [["refund*"]], "not_tools": ["book, cancel"]}})
    assert golden.expect.not_tools[0].name == "book, cancel"


def test_the_keys_of_an_outcome_are_not_taken_for_judges(tmp_path):
    outcome = "\n    tags: red, green\n    after: 2 #days\n    total: 1.25e1\n    code: 1e3\n    note: null\n"
    meant = {"tags": "red, green", "after": 2, "total": 12.5, "code": "1e3", "note": None}
    assert load(tmp_path, expecting(f"outcome:{outcome}")).expect.outcome == meant
    assert load(tmp_path, f"transcript: Hi.\nexpect:{outcome}").expect.outcome == meant


@pytest.mark.parametrize(
    ("typed", "meant"), [("2 seconds", 2000), ("2,5 s", 2500), ("1 Minute", 60_000), ("2.5e3 #why", 2500)]
)
def test_a_time_is_read_as_people_write_it(tmp_path, typed, meant):
    assert load(tmp_path, expecting(f"latency_ms: {typed}")).expect.latency_ms == meant


def test_a_comma_that_may_group_thousands_is_not_guessed_at(tmp_path):
    assert "Write 2500 ms or 2.500 ms" in refusal(tmp_path, expecting("latency_ms: 2,500 ms"))


def test_a_blank_description_is_no_description_but_a_blank_check_is_refused(tmp_path):
    assert load(tmp_path, "description:\ntags:\ninput: Hi.\n") == load(tmp_path, "input: Hi.\n")
    assert "is empty" in refusal(tmp_path, expecting("not: null"))


def test_json_numbers_are_numbers_and_a_spoken_one_keeps_its_digits(tmp_path):
    golden = load(tmp_path, '{"input": [12.50], "expect": {"outcome": {"a": 1.25e1, "b": 0.10}}}', "a.json")
    assert (golden.input[0].say, golden.expect.outcome) == ("12.50", {"a": 12.5, "b": 0.1})


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ('{"input": "Hi."\n "name": "a"}', "a.json:2: this is not valid JSON"),
        ('{"input": ["Hi.", // why\n "Bye."]}', "JSON has no comments"),
        ('```json\n{"input": "Hi."}\n```', "lines of ```"),
        ("{“input”: “Hi.”}", "straight double quotes"),
        ('{"input": ["Hi."', "ends too early"),
        ('{"input": ["dtmf:1"]}', '[{"dtmf": "1"}]'),
        ('{"input": "Hi.", "expect": {"not": "refund, voucher"}}', '["refund", "voucher"]'),
    ],
)
def test_a_mistake_in_json_gets_advice_on_json(tmp_path, content, advice):
    message = refusal(tmp_path, content, "a.json")
    assert advice in message and "YAML" not in message and "Indent" not in message


def test_personas_and_the_files_that_a_golden_names_are_read_the_same_way(tmp_path):
    (tmp_path / "p.yaml").write_text("about:\ngoal: Order.\nbehaviour: {patience: 2 seconds}\n")
    assert load_persona(tmp_path / "p.yaml").behaviour.patience == 2000
    (tmp_path / "p.yaml").write_text("goal: Order.\nfacts:\n  order: combo #3\n")
    with pytest.raises(LinesimError, match='order: "combo #3"'):
        load_persona(tmp_path / "p.yaml")
    (tmp_path / "past.yaml").write_text("- caller: Combo #3, please.\n")
    assert "past.yaml:1: " in refusal(tmp_path, "history: file://past.yaml\n")


@settings(derandomize=True)
@given(st.from_regex(r"[a-z]{2,6}( [a-z]{2,6})? #[0-9]{1,3}[a-z ,'\"\\]{0,8}[a-z]", fullmatch=True))
def test_the_mended_line_says_all_that_was_typed(tmp_path, line):
    mended = re.search("Write: (.*)", refusal(tmp_path, f"input:\n  - {line}\n"))[1]
    assert load(tmp_path, f"input:\n  {mended}\n").input[0].say == line


@settings(derandomize=True)
@given(
    st.sampled_from(["input", "not", "not_tools", "outcome", "name", "dtmf", "say", "<<"]),
    st.lists(st.sampled_from([*"-:[]{}#,“”!\t\n ~", "a", "1", "250", "null", ": ", "\n  "]), max_size=10),
    st.sampled_from(["a.yaml", "a.json"]),
)
def test_any_value_is_read_or_refused_and_never_crashes(tmp_path, key, pieces, name):
    for content in (f"{key}: {''.join(pieces)}", f"[{{{json.dumps(key)}: {''.join(pieces)}}}]"):
        with contextlib.suppress(LinesimError):
            load(tmp_path, content, name)
