import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.caller.policies import Utterance
from linesim.errors import LinesimError
from linesim.language.markup import plain_text, read_marks, validate_marks
from linesim.language.spoken import spell_out
from linesim.runs.personas import PersonaConfig
from linesim.scenarios.expect import STORED
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import load_goldens
from linesim.scenarios.persona import load_persona


@pytest.mark.parametrize(
    ("line", "said", "plain"),
    [
        ("It's [spell Reyes].", "It's R, E, Y, E, S.", "It's R-E-Y-E-S."),
        ("[ SPELL ana ]", "A, N, A", "A-N-A"),
        ("[spell O'Neil]", "O, apostrophe, N, E, I, L", "O'N-E-I-L"),
        ("[Spell: ab-12]", "A, B, dash, one, two", "ab-12"),
        ("Room [digits 4111].", "Room four one one one.", "Room 4111."),
        ("[digits 12 345678]", "one two, three four five, six seven eight", "12 345678"),
        ("[spell AB] [digits 12]", "A, B, one two", "A-B 12"),
        ("[spell dry]@mail.com", "D, R, Y, at mail dot com", "dry@mail.com"),
        (r"In \[digits only]", "In [digits only]", "In [digits only]"),
        ("A [spelling bee] [spell-check] [laughs]", None, None),
    ],
)
def test_a_mark_has_a_spoken_form_and_a_plain_one(line, said, plain):
    assert spell_out(read_marks(validate_marks(line), "en")) == (said or line)
    assert plain_text(line) == (plain or line)


@pytest.mark.parametrize(
    ("language", "said"),
    [
        ("es-MX", "R, E, i griega, cuatro uno"),
        ("pt", "R, é, Y, quatro um"),
        ("de", "R, E, Y, vier eins"),
        ("sw", "R, E, Y, 4 1"),
    ],
)
def test_marks_are_read_in_the_goldens_language(language, said):
    assert spell_out(read_marks("[spell Rey] [digits 41]", language), language) == said


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("  - It is [spell Reyes", '"[spell" is not closed'),
        ("  - It is [spell Re [pause] yes]", '"[spell" is not closed'),
        ("  - It is [SPELL]", "[spell] has nothing to read"),
        ("  - It is [digits 4a]", "For letters, use [spell]"),
        (f"  - It is [digits {'1' * 101}]", "100 characters at most"),
        ("  - [spell Reyes]", 'Put it in quotes: "[spell Reyes]"'),
        ("  - {say: Hi., variants: ['[digits]']}", "[digits] has nothing to read"),
        ("  - aside: It is [digits x]", "For letters, use [spell]"),
        ("when: [{asked: name, say: '[spell'}]", '"[spell" is not closed'),
    ],
)
def test_a_malformed_mark_is_refused_with_its_file_and_line(tmp_path, yaml, message):
    (path := tmp_path / "golden.yaml").write_text(f"input:\n  - Hello.\n{yaml}\n")
    with pytest.raises(LinesimError) as error:
        load_goldens([path])
    assert "golden.yaml:3" in str(error.value) and message in str(error.value)


def test_steps_variants_and_facts_are_plain_for_a_text_run(tmp_path):
    (path := tmp_path / "golden.yaml").write_text(
        "facts: {pin: '[digits 12]'}\ninput:\n"
        "  - {say: 'It is [pause] [spell Li].', variants: ['[digits 12] it is']}\n"
    )
    golden = load_goldens([path])[0].golden
    assert [each.input[0].text for _, each in golden.variants()] == ["It is L-I.", "12 it is"]
    assert golden.facts == {"pin": "12"}


def test_a_promptfoo_prompt_and_a_stored_call_keep_what_looks_like_a_mark(tmp_path):
    prompt = "Answer in [digits only], and [spell check] it."
    (path := tmp_path / "promptfooconfig.yaml").write_text(
        f"prompts: ['{prompt}']\ntests: [{{vars: {{a: b}}}}]\n"
    )
    assert load_goldens([path])[0].golden.input[0].text == prompt
    stored = Golden.model_validate({"name": "old", "input": ["In [digits only]."]}, context=STORED)
    assert stored.input[0].text == "In [digits only]."


def test_a_persona_says_its_facts_with_their_marks_and_no_others(tmp_path):
    (path := tmp_path / "persona.yaml").write_text(
        "goal: Book a table.\nfacts:\n  name: Reyes, [spell Reyes]\n  room: '[digits 214]'\n"
    )
    state = PersonaConfig(load_persona(path), path, None, 5, False).begin_call(None)
    asyncio.run(state.policy.reply("Hello."))
    step = state.as_step(asyncio.run(state.policy.reply("What is your name?")))
    assert "Reyes, [spell Reyes]" in step.say and "Reyes, R-E-Y-E-S" in step.text
    assert (
        state.as_step(Utterance("214, not $214 or 2140 [digits")).say
        == "[digits 214], not $214 or 2140 (digits"
    )


def test_a_personas_malformed_mark_is_refused_with_its_line(tmp_path):
    (path := tmp_path / "persona.yaml").write_text("goal: Book a table.\nfacts:\n  room: '[digits two]'\n")
    with pytest.raises(LinesimError, match=r"persona.yaml:3.*For letters, use \[spell\]"):
        load_persona(path)


@given(st.lists(st.sampled_from(["[spell", "[DIGITS", "[", "]", " ", "ab", "12", "@", "-"])).map("".join))
def test_text_is_refused_or_else_no_mark_is_left_in_it(text):
    try:
        validate_marks(text)
    except ValueError:
        return
    assert "[DIGITS 12]" not in plain_text(text) and "[spell ab]" not in read_marks(text, "en")
