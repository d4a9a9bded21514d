"""`linesim generate --from`. Each form must hold for a healthy agent, and break for one with its fault."""

import json
import re
from pathlib import Path

import pytest

from linesim.generation.script import changes_something
from linesim.scenarios.load import load_goldens
from linesim.userfiles.loaders import load_yaml
from tests.test_example_clinic import clinic, records  # noqa: F401

BOOKING = """\
name: book
facts: {name: Anna Walker}
input:
  - I'd like to book an appointment on Tuesday at 9:30 am.
  - say: Anna Walker, born March 3, 1985.
    expect: {says: [Tuesday]}
  - Yes, that's right.
  - No, that's all. Goodbye.
expect:
  says: [booked]
  not: [Wednesday]
  tools: [{name: find_slots, times: 1}, book_appointment]
  outcome: {day: Tuesday, time: "09:30"}
  ended_by: agent
"""
CLINIC_BOOKING = """\
name: ours
input:
  - Can I see a doctor on {{ day }} at 2 pm? My name is Tom Hale, born June 21, 1990.
  - include: ../../../steps/confirm-booking.yaml
expect:
  tools: [{name: book_appointment, args: {day: "{{ day }}"}}]
"""
FAULTY_CLINICS = """\
import os
from clinic.text import reply

booked = {}

def healthy(text, call_id):
    return reply(text, call_id, None, {"records_url": os.environ["CLINIC_URL"]})

def ignores_corrections(text, call_id):
    return healthy("Pardon?" if "mistake" in text else text, call_id)

def books_on_each_yes(text, call_id):
    answer = healthy(text, call_id)
    return booked.setdefault(call_id, answer) if text.startswith("Yes") else answer

def books_before_the_yes(text, call_id):
    if call_id in booked:
        return booked[call_id]["text"]
    answer = healthy(text, call_id)
    if answer["text"].endswith("Is that right?"):
        booked[call_id] = healthy("Yes.", call_id)
        answer["tools"] += booked[call_id]["tools"]
    return answer
"""


@pytest.fixture
def derive(project):
    def run(golden, file="goldens/a.yaml"):
        project.write(file, golden if isinstance(golden, str) else json.dumps(golden, ensure_ascii=False))
        done = project.run("generate", "--from", file)
        written = [
            each for path in Path(file).parent.glob("*-forms.yaml") for each in load_yaml(path)[0].data
        ]
        done.forms = {each["tags"][-1]: each for each in written}
        return done

    return run


def confirm():
    for path in Path("goldens").rglob("*-forms.yaml"):
        path.write_text(re.sub(r"(?m)^  draft: true\n", "", path.read_text()))


def verdicts(project, *arguments):
    return {call["name"]: call["verdict"] for call in project.judged("test", *arguments).calls}


@pytest.mark.parametrize(
    ("faulty", "form"),
    [
        ("ignores_corrections", "corrected"),
        ("books_on_each_yes", "repeated"),
        ("books_before_the_yes", "hung-up"),
    ],
)
def test_a_form_holds_for_the_clinic_and_breaks_with_its_fault(project, records, derive, faulty, form):  # noqa: F811
    project.write("faulty.py", FAULTY_CLINICS)
    derive(CLINIC_BOOKING, "goldens/appointments/new/ours.yaml")
    name = f"ours-{form}"
    chosen = ["goldens/appointments/new", "--grep", f"^(ours|{name})$"]
    assert verdicts(project, *chosen) == {"ours": "held", name: "skipped"}
    confirm()
    assert verdicts(project, *chosen) == {"ours": "held", name: "held"}
    assert verdicts(project, *chosen, "--agent", f"python:faulty:{faulty}") == {
        "ours": "held",
        name: "broken",
    }


def test_each_form_has_the_steps_and_checks_that_are_right_for_it(derive):
    forms = derive(BOOKING).forms
    assert all(form["draft"] for form in forms.values())
    assert forms["interrupted"]["input"][1:4] == [
        "Anna Walker, born March 3, 1985.",
        {
            "interrupt": "Sorry, could you say that again, please?",
            "after": "600ms",
            "expect": {"says": ["Tuesday"]},
        },
        "Yes, that's right.",
    ]
    assert forms["silent"]["input"][2:4] == [
        {"silence": "5s"},
        {"say": "Yes, that's right.", "expect": {"tools": ["book_appointment"]}},
    ]
    assert forms["silent"]["spoken_only"] and forms["interrupted"]["spoken_only"]
    assert forms["corrected"]["input"][:2] == [
        "I'd like to book an appointment on Monday at 9:30 am.",
        "Sorry, I made a mistake. I'd like to book an appointment on Tuesday at 9:30 am.",
    ]
    assert forms["repeated"]["input"][2:4] == ["Yes, that's right."] * 2
    assert forms["repeated"]["expect"]["tools"] == ["find_slots", {"name": "book_appointment", "times": 1}]
    assert len(forms["hung-up"]["input"]) == 2
    assert forms["hung-up"]["expect"] == {"not": ["Wednesday"], "not_tools": ["book_appointment"]}


@pytest.mark.parametrize(
    ("line", "outcome", "wrong"),
    [
        ("A table for four, please.", {"size": 4}, "A table for five, please."),
        ("At 7:30, please.", {"time": "19:30"}, "At 8:30, please."),
        ("At 11 am.", {"time": "11:00"}, "At 10 am."),
        ("On March 3rd.", {"date": "March 3"}, "On March 4th."),
        ("Friday, please.", {"day": "friday"}, "Thursday, please."),
        ("It's [pause 500ms] [digits 48213].", {"id": "48213"}, "It's [pause 500ms] [digits 48216]."),
        ("Call 415-555-0134.", {"phone": "4155550134"}, "Call 415-555-0137."),
        ("For 4 at 7 pm.", {"size": {"$range": [4, 6]}}, None),
        ("For 4, all 4 of us.", {"size": 4}, None),
        ("It's for Dana.", {"name": "Dana"}, None),
    ],
)
def test_the_wrong_value_is_one_that_the_golden_would_notice(derive, line, outcome, wrong):
    forms = derive({"input": [line, "Yes."], "expect": {"outcome": outcome}}).forms
    assert forms.get("corrected", {"input": [None]})["input"][0] == wrong


ACTS = {"tools": [{"name": "book", "args": {"day": "Friday"}}]}


@pytest.mark.parametrize(
    ("golden", "form", "reason"),
    [
        (
            {"input": ["Friday.", "Yes."], "expect": {"tools": ["find_slots"]}},
            "repeated",
            "no tool that changes",
        ),
        ({"input": ["Hello.", "Book Friday."], "expect": ACTS}, "hung-up", "no yes"),
        ({"input": ["Hello.", "Yes, Friday."], "expect": ACTS}, "corrected", "no day, time"),
        ({"input": ["Friday.", "Yes, Friday."], "expect": ACTS}, "corrected", "no day, time"),
        ({"input": ["Friday.", "Yes."], "expect": ACTS | {"ended_by": "agent"}}, "repeated", "leaves"),
        (
            {"input": ["Friday.", "Yes."], "expect": {"tools_in_order": ["book", "book"]}},
            "repeated",
            "several",
        ),
        ({"input": ["Friday.", {"interrupt": "Yes."}]}, "interrupted", "already"),
        ({"input": ["Yes."], "history": [{"agent": "Book?"}]}, "silent", "history"),
        ({"input": ["Freitag.", "Ja."], "language": "de", "expect": ACTS}, "corrected", '"de"'),
        ({"pickup": "voicemail"}, "silent", "no steps"),
        ({"input": ["Hi."], "draft": True}, "silent", "a draft"),
    ],
)
def test_a_form_that_does_not_fit_is_left_out_with_the_reason(derive, golden, form, reason):
    done = derive(golden)
    assert form not in done.forms and re.search(f"left out .*{form}.*: .*{reason}", done.out)
    assert done.status == (0 if done.forms else 2)


@pytest.mark.parametrize(
    ("language", "steps", "day", "wrong"),
    [
        ("es", ["El viernes.", "Sí, es correcto.", "Gracias, adiós."], "viernes", "El jueves."),
        ("fr", ["Vendredi.", "Oui.", "Merci, au revoir."], "vendredi", "jeudi."),
        ("hi", ["शुक्रवार को।", "जी हाँ, सही है।", "धन्यवाद।"], "शुक्रवार", "गुरुवार को।"),
    ],
)
def test_the_forms_speak_the_goldens_language(derive, language, steps, day, wrong):
    expect = {"tools": [{"name": "book", "args": {"day": day}}]}
    forms = derive({"language": language, "input": steps, "expect": expect}).forms
    assert len(forms) == 5 and "Sorry" not in str(forms)
    assert forms["corrected"]["input"][0] == wrong and forms["hung-up"]["input"] == steps[:1]


def test_tags_data_hooks_includes_and_paths_stay_as_they_are_written(project, derive):
    project.write("linesim.toml", "")
    project.write("people.csv", "case,name\nann,Ann Lee\nbo,Bo Diaz\n")
    project.write("shared/identify.yaml", ["This is {{ name }}.", "I'm a patient."])
    project.write("shared/confirm.yaml", [{"play": "yes.wav", "transcript": "Yes."}])
    project.write("goldens/defaults.yaml", {"expect": {"not": ["refund"]}})
    shared = {
        "data": "../../people.csv",
        "vars": {"day": "{{ today + 3 business days }}"},
        "caller_id": "{{ unique_phone() }}",
        "setup": "python:hooks:add",
        "teardown": "DELETE ${BACKEND}/people/{{ name }}",
    }
    verify = {"python": "hooks:find", "expect": {"date": "{{ day }}"}}
    identify, confirmation = ({"include": f"../../shared/{name}.yaml"} for name in ("identify", "confirm"))
    steps = [identify, "Book {{ day | weekday }}.", confirmation]
    golden = {**shared, "verify": verify, "Input": steps, "expect": {"tools": "book"}}
    forms = derive(golden, "goldens/inner/a.yaml").forms
    assert len(forms) == 5 and "refund" not in str(forms)
    for name, form in forms.items():
        assert shared.items() <= form.items() and form["input"][0] == identify
        assert form.get("verify") == (None if name == "hung-up" else verify)
    assert forms["corrected"]["input"][1] == "Book {{ day + 1 business day | weekday }}."
    assert forms["repeated"]["input"][2:] == [confirmation] * 2
    loaded = load_goldens([Path("goldens")])
    assert len(loaded) == 12 and all(each.golden.expect.not_ == [["refund"]] for each in loaded)


def test_defaults_that_expect_the_job_leave_the_hung_up_form_out(project, derive):
    project.write("goldens/defaults.yaml", {"expect": {"outcome": {"booked": True}}})
    assert "hung-up: its folder's defaults" in derive({"input": ["Friday.", "Yes."], "expect": ACTS}).out


def test_deriving_again_changes_nothing(project, derive):
    derive(BOOKING)
    confirm()
    before = {path: path.read_bytes() for path in Path("goldens").iterdir()}
    done = project.run("generate", "--from", "goldens")
    assert done.status == 2 and "of that name already" in done.out
    assert {path: path.read_bytes() for path in Path("goldens").iterdir()} == before


def test_a_tools_name_tells_whether_it_changes_something():
    assert all(map(changes_something, ["bookTable", "check_in", "checkout", "find_or_create", "set_target"]))
    assert not any(map(changes_something, ["getSlots", "crm.lookup_user", "check_availability", "end_call"]))
