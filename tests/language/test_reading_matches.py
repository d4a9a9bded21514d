"""Any value, spoken by our own reader, matches itself and none of its neighbours."""

import string
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.language.markup import plain_text, read_marks
from linesim.language.mentions import mentions
from linesim.language.spoken import spell_out
from linesim.language.words import contains

# Among digits, the letter O cannot be told by ear from a zero that is said "oh".
DIGITS, LETTERS = string.digits, string.ascii_uppercase.replace("O", "")
NAMES = st.sampled_from(["dana", "reyes", "miller", "priya", "omar", "chen", "sales"])
HOSTS = st.sampled_from(["gmail.com", "example.org", "acme.io", "nhs.co.uk", "mail.example.net"])


def stepped(numbers, *forms):
    """Returns a value in one of the forms, with the values one above and one below it."""
    return st.builds(lambda n, form: (form(n), [form(n + 1), form(n - 1)]), numbers, st.sampled_from(forms))


@st.composite
def codes(draw, *shapes):
    """In a shape, 9 is any digit and A any letter. The neighbour differs in one of them."""
    shape = draw(st.sampled_from(shapes))
    alphabets = [{"9": DIGITS, "A": LETTERS}.get(each, each) for each in shape]
    code = [draw(st.sampled_from(alphabet)) for alphabet in alphabets]
    place = draw(st.sampled_from([n for n, alphabet in enumerate(alphabets) if len(alphabet) > 1]))
    other = draw(st.sampled_from(alphabets[place].replace(code[place], "")))
    return "".join(code), ["".join([*code[:place], other, *code[place + 1 :]])]


@st.composite
def ranges(draw):
    low = draw(st.integers(2, 60))
    high, unit = low + draw(st.integers(2, 30)), draw(st.sampled_from(["", " kg", "%", " days"]))
    return f"{low}-{high}{unit}", [f"{low + 1}-{high}{unit}", f"{low}-{high + 1}{unit}"]


@st.composite
def emails(draw):
    first, sign, last = draw(NAMES), draw(st.sampled_from("._-")), draw(NAMES)
    number, host = draw(st.sampled_from(["", "7", "42", "1985"])), draw(HOSTS)
    others = [f"{first}{sign}{last}{int(number or 0) + 1}@{host}", f"{first}k{sign}{last}{number}@{host}"]
    return f"{first}{sign}{last}{number}@{host}", others


@st.composite
def urls(draw):
    host, path = draw(HOSTS), draw(st.sampled_from(["", "/help", "/orders/42", "/my-account"]))
    start = draw(st.sampled_from(["", "www.", "https://"]))
    return f"{start}{host}{path}", [f"{start}k{host}{path}", f"{start}{host}{path or '/help'}2"]


def on_day(form):
    return lambda days: form.format(day := date(1950, 1, 1) + timedelta(days), day.month, day.day)


def at_minute(minutes, suffixes):
    hour, minute = divmod(minutes, 60)
    return f"{(hour - 1) % 12 + 1}:{minute:02}{suffixes[hour >= 12]}"


KINDS = {
    "number": stepped(st.integers(1, 9999) | st.integers(1, 10**9), str, "{:,}".format),
    "decimal": stepped(st.integers(1, 99_999), lambda n: f"{n / 100:.2f}", lambda n: f"{n / 10:,.1f}"),
    "signed": st.integers(1, 999).map(lambda n: (f"-{n}", [f"{n}", f"-{n + 1}"])),
    "amount": stepped(
        st.integers(2, 9999) | st.integers(2, 10**8),
        *(lambda n, sign=sign: f"{sign}{n / 100:,.2f}" for sign in ("$", "€", "£", "-$")),
        "${}".format,
    ),
    "range": ranges(),
    "quantity": stepped(
        st.integers(2, 2000),
        *(f"{{}}{unit}".format for unit in (" mg", "kg", " ml", " lb", " km", "%", "°F")),
    ),
    "date": stepped(
        st.integers(1, 36_000),
        *map(on_day, ["{0}", "{1}/{2}/{0.year}", "{0:%B} {2}, {0.year}", "{2} {0:%b}"]),
    ),
    "time": stepped(
        st.integers(1, 1438),
        lambda n: at_minute(n, (" a.m.", " p.m.")),
        lambda n: at_minute(n, ("am", "pm")),
        lambda n: f"{n // 60:02}:{n % 60:02}",
    ),
    "phone": codes("(415) 599-9999", "212-799-9999", "+1 415 599 9999", "020 7999 9999", "+44 20 7999 9999"),
    "card": codes("4999 9999 9999 9999", "4999999999999999", "3799 999999 99999"),
    "postcode": codes("99999", "99999-9991", "AA9A 9BD", "A9 9XY", "A9A 9A9"),
    "id": codes("AA9999", "A9AA9A", "AAA-999999", "99AA999", "A999"),
    "email": emails(),
    "url": urls(),
}


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_a_spoken_value_matches_itself_and_not_its_neighbours(kind, data):
    value, neighbours = data.draw(KINDS[kind])
    said = spell_out(f"I have {value} written here.")
    assert not any(map(str.isdigit, said))
    assert contains(said, value) and mentions(said, value), said
    assert [each for each in neighbours if contains(said, each)] == [], said


@pytest.mark.parametrize(("mark", "shapes"), [("spell", ["AAAAA", "AA99"]), ("digits", ["999", "9999999"])])
@given(data=st.data())
def test_a_spoken_mark_matches_its_plain_form_and_not_its_neighbours(mark, shapes, data):
    value, (neighbour,) = data.draw(codes(*shapes))
    said = spell_out(read_marks(f"It is [{mark} {value}], thanks.", "en"))
    assert contains(said, plain_text(f"[{mark} {value}]")), said
    assert not contains(said, plain_text(f"[{mark} {neighbour}]")), said
