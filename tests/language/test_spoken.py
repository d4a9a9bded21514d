import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.language.markup import read_marks
from linesim.language.spoken import figures_in_words, spell_out
from linesim.language.words import contains


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("15 rolls", "fifteen rolls"),
        ("$12.50", "twelve dollars and fifty cents"),
        ("$1", "one dollar"),
        ("£0.05", "five pence"),
        ("$1,200.", "one thousand two hundred dollars."),
        ("$2.5 million", "two point five million dollars"),
        ("at 7:30 p.m. tonight", "at seven thirty PM tonight"),
        ("7:05", "seven oh five"),
        ("10:00", "ten o'clock"),
        ("11am", "eleven AM"),
        ("555-0198", "five five five, zero one nine eight"),
        ("(415) 555-0198", "four one five, five five five, zero one nine eight"),
        ("0198", "zero one nine eight"),
        ("zip 94110", "zip nine four one one zero"),
        ("2025-03-01", "March first, twenty twenty-five"),
        ("the 22nd", "the twenty-second"),
        ("15% off", "fifteen percent off"),
        ("at 12 Main St. by St. Mary's", "at twelve Main Street by Saint Mary's"),
        ("Dr. Reyes", "Doctor Reyes"),
        ("seat B12", "seat B one two"),
        ("a 12-inch pizza", "a twelve-inch pizza"),
    ],
)
def test_says_it_as_people_do(written, said):
    assert spell_out(written) == said


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (
            "4111 1111 2222 3333",
            "four one one one, one one one one, two two two two, three three three three",
        ),
        ("4111111122223333", "four one one one, one one one one, two two two two, three three three three"),
        ("123-45-6789", "one two three, four five, six seven eight nine"),
        ("020 7946 0958", "zero two zero, seven nine four six, zero nine five eight"),
        ("94110-1234", "nine four one one zero, one two three four"),
        ("SW1A 1AA", "S W one A, one A A"),
        ("postcode m1 1ae", "postcode M one, one A E"),
        ("K1A 0B1", "K one A, zero B one"),
        ("A123", "A, one two three"),
        ("INV-2024-001", "I N V, two zero two four, zero zero one"),
        ("x7k9p2", "X seven K, nine P two"),
        ("confirmation code XKQPLM", "confirmation code X K Q, P L M"),
        ("R-E-Y-E-S", "R, E, Y, E, S"),
        ("My PIN is 1234.", "My pin is one two three four."),
        ("ext. 204", "extension two zero four"),
        ("order #1042", "order one zero four two"),
        ("the card ending in 2024", "the card ending in two zero two four"),
        ("The code is 10000", "The code is one zero zero zero zero"),
        ("dana.reyes42@gmail.com.", "dana dot reyes four two, at gmail dot com."),
        ("j_smith@nhs.co.uk", "J underscore smith, at N H S dot co dot U K"),
        ("https://www.example.com/help/", "W W W dot example dot com slash help"),
    ],
)
def test_dictates_codes_and_addresses(written, said):
    assert spell_out(written) == said


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("order 1000 rolls", "order one thousand rolls"),
        ("it ends in 100 days", "it ends in one hundred days"),
        ("a lease ending in 2026", "a lease ending in twenty twenty-six"),
        ("25000", "twenty-five thousand"),
        ("12345 dollars", "twelve thousand three hundred and forty-five dollars"),
        ("500-1000", "five hundred to one thousand"),
        ("1990-1995", "nineteen ninety to nineteen ninety-five"),
        ("COVID-19", "COVID-nineteen"),
        ("Apt 12B", "Apt twelve B"),
        ("5GB", "five gigabytes"),
        ("9AM-5PM", "nine AM to five PM"),
        ("50-50", "fifty-fifty"),
    ],
)
def test_what_only_looks_like_a_code_is_not_dictated(written, said):
    assert spell_out(written) == said


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("7.30pm", "seven thirty PM"),
        ("9 a.m. Monday", "nine AM Monday"),
        ("At 9 a.m. Is that free?", "At nine AM. Is that free?"),
        ("7:30-8:30", "seven thirty to eight thirty"),
        ("3/1/2025", "March first, twenty twenty-five"),
        ("25/12/2025", "December twenty-fifth, twenty twenty-five"),
        ("Jan 5, 1985", "January fifth, nineteen eighty-five"),
        ("5 March", "the fifth of March"),
        ("March 3-5", "March third to fifth"),
        ("on 3/4", "on March fourth"),
        ("3/4 tsp", "three quarters of a teaspoon"),
        ("1½ lb", "one and a half pounds"),
        ("the 1990s", "the nineteen nineties"),
        ("between 5-10 kg", "between five and ten kilograms"),
        ("a 5 kg bag", "a five kilogram bag"),
        ("2.5mg", "two point five milligrams"),
        ("-5°C", "minus five degrees celsius"),
        ("-$5.25", "minus five dollars and twenty-five cents"),
        ("+5%", "plus five percent"),
        ("$1.5M", "one point five million dollars"),
        ("20 EUR", "twenty euros"),
        ("$20/month", "twenty dollars per month"),
    ],
)
def test_reads_notation_in_words(written, said):
    assert spell_out(written) == said


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("es-MX", "15 tacos", "quince tacos"),
        ("es", "el código es 1234", "el código es uno dos tres cuatro"),
        ("es", "ana@correo.com", "ana, arroba correo punto com"),
        ("es", "250 000 euros", "doscientos cincuenta mil euros"),
        ("de", "am 3.5.2025 um 14:30, 3,5 Kilo", "am 3.5.2025 um 14:30, 3,5 Kilo"),
        ("fr", "le 1er à 10h30", "le 1er à 10h30"),
        ("fr", "06 12 34 56 78", "zéro six douze trente-quatre cinquante-six soixante-dix-huit"),
        ("sw", "PIN 1234", "PIN 1 2 3 4"),
    ],
)
def test_other_languages_get_their_own_words(language, written, said):
    assert spell_out(written, language) == said


def test_every_unit_is_said_by_its_name():
    units = (
        "mcg µg μg mg g kg kgs oz lb ml mL L gal tsp tbsp mm cm km/h kph km ft yd yds mph min mi ms sec hrs"
    )
    for unit in [*units.split(), "kB", "KB", "MB", "GB", "TB", "Mbps", "Gbps", "kW", "kWh", "°", "°C", "°F"]:
        one, two = (spell_out(f"{count} {unit}").partition(" ")[2] for count in (1, 2))
        assert unit not in (one, two) and one != two and one.replace("foot", "feet")[:4] == two[:4], unit


def test_a_transcript_keeps_all_but_its_figures():
    heard = "Write to help@acme.com by 10 p.m. about 2 kg."
    assert figures_in_words(heard) == "Write to help@acme.com by ten pee em about two kg."


@given(st.text("0123456789$£€°½.,:-–+()/%@_ ABMapmkgStDr#", max_size=60), st.sampled_from(["en", "es", "hi"]))
def test_any_text_can_be_read(text, language):
    assert bool(spell_out(text, language).strip()) or not any(map(str.isalnum, text))


@given(st.text("0123456789$£.,:-+()/% apmStDr#", max_size=60))
def test_no_figure_is_left_for_the_voice_to_guess(text):
    assert not any(character.isdigit() for character in spell_out(text))


@pytest.mark.parametrize(
    ("written", "language", "said"),
    [
        ("03/04/2026", "en", "March fourth, twenty twenty-six"),
        ("03/04/2026", "en-US", "March fourth, twenty twenty-six"),
        ("03/04/2026", "en-GB", "the third of April twenty twenty-six"),
        ("3/4/85", "en-AU", "the third of April eighty-five"),
        ("03/14/2026", "en-GB", "March fourteenth, twenty twenty-six"),
        ("on 3/4", "en-GB", "on the third of April"),
        ("take 3/4 of it", "en-GB", "take three quarters of it"),
        ("expires 03/04", "en-GB", "expires zero three zero four"),
    ],
)
def test_the_region_decides_the_order_of_a_date_for_the_caller_and_the_matcher(written, language, said):
    assert spell_out(written, language) == said
    assert spell_out(read_marks(written, language)) == said  # Piper's voices do not know the region.
    assert contains(said, written, language)
