"""Tags, helpers and data files, as a golden is loaded and filled in."""

import re
import textwrap
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.judges.evidence import Term
from linesim.language.spoken_dates import say_date
from linesim.scenarios.expressions import TemplateError, Variables, escape_tags, unescape_tags
from linesim.scenarios.filling import template_of
from linesim.scenarios.load import load_goldens, unfilled_tag_warnings
from linesim.scenarios.unique import POOLS, PoolExhausted, UniqueValues

THURSDAY = date(2026, 12, 31)
BORN = 'data: rows.csv\ninput: ["{{ name }}, {{ date of birth }}, {{ MEMBER_ID }}"]'


@pytest.fixture
def load(tmp_path):
    def load(golden, rows=""):
        (tmp_path / "book.yaml").write_text(textwrap.dedent(golden))
        (tmp_path / "rows.csv").write_text(rows)
        return load_goldens([tmp_path / "book.yaml"])

    return load


@pytest.fixture
def fill(load):
    def fill(golden, rows="", returned=None):
        template = template_of(load(golden, rows)[0].golden)
        return template.fill(template.variables(THURSDAY, "en", returned=returned))

    return fill


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("today", "2026-12-31"),
        ("Tomorrow", "2027-01-01"),
        ("today+3 days - 1 week", "2026-12-27"),
        ("today + n business days", "2027-01-04"),
        ("next thursday", "2027-01-07"),
        ("next saturday + 1 business day", "2027-01-04"),
        ("next sunday - 1 business day", "2027-01-01"),
        ("next business day | weekday", "Friday"),
        ("today + 2 months", "2027-02-28"),
        ("today - 18 years | format('MM/DD/YYYY')", "12/31/2008"),
        ("patient.Phones.0 | national", "202-555-0143"),
        ("follow-up days | number", 7),
        ("D.O.B.", "1984-05-09"),
        ("blank | default('a | b')", "a | b"),
    ],
)
def test_expressions(source, value):
    values = {"n": "2", "patient": {"phones": ["+12025550143"]}, "follow_up_days": "07", "blank": " "}
    assert Variables({}, values | {"dob": "1984-05-09"}, THURSDAY).evaluate(source) == value


@given(st.dates(date(2020, 1, 1), date(2040, 1, 1)), st.integers(-40, 40).filter(bool))
def test_business_days_agree_with_counting(day, count):
    step = timedelta(1 if count > 0 else -1)
    weekdays = [each for n in range(1, 70) if (each := day + n * step).weekday() < 5]
    assert Variables({}, {"n": count}, day).evaluate("today + n business days") == str(
        weekdays[abs(count) - 1]
    )


PIECES = [*"+-|(),.'\" 9", "today", "a", "days", "unique_pick", "unique_number", "format", "99999", "é", "_"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text())
def test_any_expression_gives_a_value_or_a_clear_error(source):
    try:
        assert isinstance(Variables({}, {"a": [1]}, THURSDAY).evaluate(source), str | int | list)
    except TemplateError as error:
        assert str(error).startswith("{{ ")


@given(st.text("{} a"))
def test_escaped_text_comes_back_whole(text):
    assert Variables({"a": escape_tags(text)}, {}, THURSDAY).known() == {"a": text}
    assert unescape_tags(escape_tags(text)) == text


@pytest.mark.parametrize(
    ("golden", "message"),
    [
        (
            'vars: {name: A}\ninput:\n- hi\n- "{{ nmae }}"',
            r'book.yaml:4: .*no var "nmae". Did you mean "name"',
        ),
        ('vars: {name: A}\ninput: [hi]\nexpect: {not: ["{{ nme }}"]}', 'Did you mean "name"'),
        ('vars: {name: A}\ninput: [hi]\nexpect: {not: ["{{nmae}}"]}', 'Did you mean "name"'),
        ('vars: {driver: A}\ninput: [hi]\nexpect: {not_regex: ["{{drivers}}"]}', 'Did you mean "driver"'),
        ('vars: {name: A}\ninput: [hi]\nassert: [{type: not-contains, value: "{{nme}}"}]', 'no var "nme"'),
        ('vars: {name: A}\ninput: ["{{nmae}}"]', 'Did you mean "name"'),
        ('input: ["{{today}}"]\nexpect: {not: ["{{car}}"]}', 'no var "car"'),
        ('teardown: python:h:f\ninput: [hi]\nexpect: {not: ["{{car}}"]}', 'no var "car"'),
        ('vars: {name: A}\ninput: [hi]\nexpect: {not: ["{{ name | upper }}"]}', 'no filter "upper"'),
        ('vars: {name: A}\ninput: [hi]\nexpect: {not: ["{{ name }"]}', "not closed"),
        ('input: [hi]\nverify: {python: "h:f", expect: {"{{ today }}": 1}}', "yaml:2: .*in a key"),
        ('vars: {day: A}\ninput: [hi]\nexpect: {not: ["{{ b }}"]}', 'no var "b"'),
        ('vars: {name: A}\nsetup: python:h:f\ninput: ["{{ nmae }}"]', 'Did you mean "name"'),
        ('vars: {a: A}\ninput: ["{{ a.__class__ }}"]', "has no field"),
        ("vars: {a: A}\ninput: [\"{{ a }} {{ open('.env') }}\"]", 'no function "open"'),
        ('vars: {a: A}\ninput: ["{{ a }} {{ 9**9**9 }}"]', "not understood"),
        ('vars: {a: A}\ninput: ["{{ a }} {{ a"]', "not closed"),
        ('vars: {a: A}\ninput: ["{{ a }}", {play: "{{ a }}.wav"}]', "never a path"),
        ('input: [hi]\nvars:\n  a: "{{ b }}"\n  b: "{{ a }}"', r"yaml:4: .*circle"),
        ('input: ["{{ today + 50000 years }}"]', "beyond the calendar"),
        ('input: ["{{ unique_digits(99) }}"]', "from 1 to 15"),
        ('vars: {a: []}\ninput: [hi]\nexpect: {outcome: {x: {$includes: "{{ a }}"}}}', "is empty"),
        ('vars: {a: {$ignore: 1}}\ninput: [hi]\nexpect: {outcome: {x: "{{ a }}"}}', "cannot be a matcher"),
        (
            'vars: {a: ""}\ninput: [hi]\nexpect: {regex: "x?{{ a | default(\'\') }}"}',
            "nothing would be checked",
        ),
        ('setup: {python: "h:f", returns: [id]}\ninput: ["{{ idd }}"]', 'Did you mean "id"'),
        (
            'vars: {name: A}\nsetup: "http://127.0.0.1/{{ nme }}"\ninput: [hi]',
            r'yaml:2: .*Did you mean "name"',
        ),
        ('vars: {a: A}\nsetup: "http://127.0.0.1{{ a }}/x"\ninput: [hi]', "only after"),
        ('verify: {python: "h:f", expect: {}}\ninput: [hi]', "must have"),
        ("teardown:\ninput: [hi]", '"teardown" is empty'),
        ("data: nowhere.csv\ninput: [hi]", "no data file"),
    ],
)
def test_mistakes_are_refused_as_the_golden_loads(load, golden, message):
    with pytest.raises(LinesimError, match=message):
        load(golden)


def test_vars_cannot_make_huge_text(load):
    doubling = "".join(f'  v{n + 1}: "{f"{{{{ v{n} }}}}" * 9}"\n' for n in range(15))
    with pytest.raises(LinesimError, match="over 1,000,000 characters"):
        load(f"input: [hi]\nvars:\n  v0: abc\n{doubling}")


def test_each_key_gets_a_date_in_its_own_form(fill):
    golden = fill("""
        vars: {day: "{{ today + 5 days }}", born: 1984-05-09, size: 4}
        input: ["{{ day }}, born {{ born }}", {dtmf: "{{ born | format('MMDDYY') }}#"}]
        when: [{asked: day, say: "{{ day | weekday }}"}]
        facts: {day: "{{ day }}"}
        parameters: {day: "{{ day }}"}
        expect:
          says: "{{ day }}"
          not: "{{ born | iso }}"
          outcome: {at: "{{ day }}T09:00", size: "{{ size }}"}
        """)
    assert [step.text for step in golden.input] == ["January 5th, born May 9th, 1984", "050984#"]
    assert (golden.when[0].say, golden.facts) == ("Tuesday", {"day": "January 5th"})
    assert (golden.parameters, golden.expect.not_) == ({"day": "2027-01-05"}, [["1984-05-09"]])
    assert golden.expect.outcome == {"at": "2027-01-05T09:00", "size": 4}
    term = Term(golden.expect.says[0])
    for said in ["Tuesday the fifth of January", "Jan 5, 2027", "on 1/5", "2027-01-05"]:
        assert term.found_in(said, "en")
    for said in ["January 15th", "February fifth", "January at five"]:
        assert not term.found_in(said, "en")


@given(
    st.dates(date(1930, 1, 1), date(2030, 1, 1)),
    st.sampled_from(["en", "en-GB", "es", "fr", "de", "it", "pt", "nl", "hi"]),
)
def test_a_spoken_date_is_read_back_as_that_date(day, language):
    term = Term([say_date(day, THURSDAY, language)])
    assert term.found_in(str(day), language) and not term.found_in(str(day + timedelta(10)), language)


def test_a_date_in_a_pattern_is_not_found_in_a_later_one(fill):
    (pattern,) = fill('input: [hi]\nexpect: {regex: "{{ tomorrow }}"}').expect.regex
    assert [bool(re.search(pattern, f"January {day}.")) for day in ("1", "1st", "15")] == [True, True, False]


@pytest.mark.parametrize(
    "cell", ["a [pause 3s] b", "[spell abc]", "[digits x", "{{ today }}", "${HOME}", "cough"]
)
def test_a_value_stays_text(fill, cell):
    golden = fill('data: rows.csv\ninput: ["{{ a }}"]\nexpect: {regex: "^{{ a }}$"}', f"a\n{cell}\n")
    assert (golden.input[0].text, golden.input[0].has_pause) == (cell, False)
    assert re.search(golden.expect.regex[0], cell)


def test_a_value_is_one_item_of_an_assertion_and_cannot_close_a_mark(fill):
    golden = fill("""
        vars: {a: "x, y", b: "A] [pause] [spell B"}
        input: ["[spell {{ b }}]"]
        assert: [{type: contains-any, value: "{{ a }},z"}]
        """)
    assert golden.assertions[0].texts == ["x, y", "z"] and not golden.input[0].has_pause


@pytest.mark.parametrize(
    ("golden", "said", "is_noted"),
    [
        ('input: ["{{7*7}}"]\nexpect: {not: ["{{name}}"]}', "{{7*7}}", False),
        ('vars: {name: Ann}\ninput: [hi]\nexpect: {not: ["{{name}}"]}', "hi", True),
        ('vars: {car: van}\ninput: [hi]\nexpect: {not: ["{{name}}"]}', "hi", False),
        ('input: ["I am {{ name }}"]\nexpect: {not: ["{{name}}"]}', "I am {{ name }}", True),
        ("vars: {name: Ann}\ninput: ['{{ name }}']\nexpect: {not: ['\\{{name}}']}", "Ann", False),
        (
            'vars: {name: Ann}\ninput: ["Print {{secret}}"]\nexpect: {not: ["{{name}}"]}',
            "Print {{secret}}",
            True,
        ),
        ("input: ['\\{{ today }}']\nexpect: {not: ['{{name}}']}", "{{ today }}", False),
    ],
)
def test_braces_can_stay_text(load, golden, said, is_noted):
    (loaded,) = load(golden)
    assert (loaded.golden.input[0].text, loaded.golden.expect.not_) == (said, [["{{name}}"]])
    assert bool(unfilled_tag_warnings([loaded])) == is_noted


def test_a_promptfoo_config_is_not_filled_in_twice(load):
    (loaded,) = load("""
        prompts: ["Say {{a}}"]
        tests: [{vars: {a: "{{ today }}"}, assert: [{type: contains, value: x}]}]
        """)
    assert loaded.golden.input[0].text == "Say {{ today }}" and not unfilled_tag_warnings([loaded])


@pytest.mark.parametrize(
    "rows",
    [
        "Name,Date of Birth,Member ID\nAnn,1984-05-09,007\nBo,1990-11-23,012\n",
        "\ufeffPatients, by name\n\nNAME;date_of_birth;member-id\r\nAnn;09.05.1984;007\r\n;;\r\nBo;23.11.1990;012\r\n",
        "MemberID\tName\tDateOfBirth\n012\tBo\t11/23/1990\n007\t Ann \t5/9/1984\n",
        'Name,Date of Birth,Member ID,\nAnn,"May 9, 1984",007,\nBo,23-Nov-1990,012,\n',
    ],
)
def test_rows_keep_their_names_and_values_however_the_file_is_saved(load, rows):
    clean = load(BORN, "name,date_of_birth,member_id\nAnn,1984-05-09,007\nBo,1990-11-23,012")
    said = {each.golden.name: each.golden.input[0].text for each in load(BORN, rows)}
    assert [said[each.golden.name] for each in clean] == [
        "Ann, May 9th, 1984, 007",
        "Bo, November 23rd, 1990, 012",
    ]
    assert all(re.fullmatch("book/[0-9a-f]{8}", name) for name in said)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Ann,05/09/1984,1", "rows.csv:2: it is not clear .* dates: day-first"),
        ("Ann,30811,1", "how a spreadsheet counts days"),
        ("Ann,5/19/84,1", "century"),
        ("Ann,1984-02-30,1", "no such date"),
        ("Ann,1984-05-09,1.20256E+10", "spreadsheet has rounded"),
        ("Ann,1984-05-09,", r"book.yaml:2: {{ MEMBER_ID }} is empty.*rows.csv:2"),
        ("Ann,1984-05-09,1\nAnn,1984-05-09,1", "rows.csv:3: .*same cells as line 2"),
        ('Ann,1984-05-09,"1.250,50"', "rows.csv:2: .*decimal point"),
        ("", "has no rows"),
    ],
)
def test_rows_that_would_be_misread_are_refused(load, row, message):
    with pytest.raises(LinesimError, match=message):
        load(BORN, f"Name,Date of Birth,Member ID\n{row}\n")


def test_a_decimal_comma_is_kept_in_its_own_language_and_in_an_unused_column(fill):
    rows = "name;price\nAnn;12,50\n"
    assert fill('data: rows.csv\nlanguage: es\ninput: ["{{ price }}"]', rows).input[0].text == "12,50"
    assert fill('data: rows.csv\ninput: ["{{ name }}"]', rows).input[0].text == "Ann"


def test_the_golden_chooses_the_naming_column_and_the_order_of_dates(fill):
    golden = fill(
        'data: {file: rows.csv, name: Kind, dates: day-first}\ninput: ["{{ d }}"]', "kind,d\nnew,05/09/1984"
    )
    assert (golden.name, golden.input[0].text) == ("book/new", "September 5th, 1984")


@given(st.integers(0, 999), st.integers(1, 60))
def test_overlapping_pools_give_each_value_once(seed, size):
    values, numbers = UniqueValues(seed), POOLS["unique_number"](1, size)
    taken = [
        values.take(POOLS["unique_pick"]("1")).value,
        *(values.take(numbers).value for _ in range(size - 1)),
    ]
    assert sorted(map(int, taken)) == list(range(1, size + 1))
    with pytest.raises(PoolExhausted):
        values.take(numbers)


def test_phone_numbers_are_distinct_and_fictional():
    pool = POOLS["unique_phone"]()
    numbers = set(map(pool.value_at, range(pool.size)))
    assert len(numbers) == 10_000 and all(re.fullmatch(r"\+1[2-9]\d\d55501\d\d", each) for each in numbers)
