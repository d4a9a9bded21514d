"""Steps that goldens share with `include`."""

from pathlib import Path

import pytest

from linesim.errors import LinesimError
from linesim.runs.plan import check_recordings
from linesim.scenarios.load import load_goldens


@pytest.fixture
def load(project):
    def load(files, folder=""):
        for name, text in {"linesim.toml": "", **files}.items():
            project.write(f"{folder}{name}", text)
        return load_goldens([Path(f"{folder}goldens")])

    return load


def test_steps_are_put_in_place_with_their_tags_filled_and_their_files_are_not_goldens(load):
    (loaded,) = load(
        {
            "goldens/a.yaml": "vars: {who: Ann}\ninput: [First., Include: shared\\one.yaml, Last.]",
            "goldens/shared/one.yaml": "- say: I am {{ who }}.\n  expect: {says: [No]}\n- include: ../../two.json",
            "two.json": [{"include": "goldens/shared/three.yaml"}],
            "goldens/shared/three.yaml": "- 0198",
        }
    )
    assert [step.say for step in loaded.golden.input] == ["First.", "I am Ann.", "0198", "Last."]
    assert loaded.golden.input[1].expect.says == [["No"]]


def test_a_recording_is_found_from_the_file_that_names_it_and_a_missing_one_is_reported_there(load):
    steps = "- play: hello.wav\n- play: gone.wav"
    goldens = load({"goldens/x/a.yaml": "input: {include: ../../steps/s.yaml}", "steps/s.yaml": steps})
    Path("steps/hello.wav").touch()
    assert goldens[0].path_of(goldens[0].golden.input[0].play).samefile("steps/hello.wav")
    with pytest.raises(LinesimError, match=r"steps/s\.yaml:2: there is no audio file"):
        check_recordings(goldens)


CHAIN = {f"s{number}.yaml": f"- include: s{number + 1}.yaml" for number in range(6)}


@pytest.mark.parametrize(
    ("step", "files", "place", "cause"),
    [
        ("include: ../s.yaml", {"s.yaml": "- Hi.\n- sya: Hi."}, "s.yaml:2", 'Did you mean "say"?'),
        ("include: ../s.yaml", {"s.yaml": "- Hi.\n- I want combo #3"}, "s.yaml:2", "would be lost"),
        ("include: ../s.yaml\n  - dtmf: x", {"s.yaml": "- A.\n- B.\n- C."}, "a.yaml:4", "the keys are"),
        (
            "include: ../s.yaml",
            {"s.yaml": "- include: t.yaml", "t.yaml": "- include: s.yaml"},
            "t.yaml:1",
            "circle",
        ),
        ("include: a.yaml", {}, "a.yaml:3", "circle"),
        ("include: ../s0.yaml", CHAIN, "s4.yaml:1", "nested 5 deep"),
        ("include: ../s.yaml", {"s.yaml": "- Hi.\n" * 200}, "a.yaml:1", "over 200 steps"),
        (
            "include: ../s.yaml\n  - include: ../s.yaml",
            {"s.yaml": "- Hi.\n#" + "x" * 600_000},
            "a.yaml:4",
            "1 MB",
        ),
        ("include: ../s.yaml", {"s.yaml": "# Nothing."}, "a.yaml:3", "one list of steps"),
        ("include: gone.yaml", {}, "a.yaml:3", "no such YAML or JSON file"),
        ("include: ../.env", {".env": "- KEY=1"}, "a.yaml:3", "no such YAML or JSON file"),
        ("include: ../../s.yaml", {"../s.yaml": "- Hi."}, "a.yaml:3", "outside the project"),
        ("include:", {}, "a.yaml:3", "the path of one file"),
        ("include: [s.yaml]", {}, "a.yaml:3", "the path of one file"),
        ("include: s.yaml\n    expect: {says: [a]}", {}, "a.yaml:4", 'cannot go with "include"'),
        ("include s.yaml", {}, "a.yaml:3", "Write: - include: s.yaml"),
        ("Bye.", {"goldens/s.yaml": "- say: Hi."}, "s.yaml:1", "no golden of this run includes them"),
    ],
)
def test_a_mistake_is_reported_in_the_file_that_has_it(load, step, files, place, cause):
    with pytest.raises(LinesimError) as raised:
        load({"goldens/a.yaml": f"input:\n  - Hello.\n  - {step}", **files}, "shop/")
    assert f"/{place}:" in str(raised.value) and cause in str(raised.value)


def test_a_link_does_not_lead_out_of_the_project(load, project):
    project.write("outside.yaml", "- Hi.")
    project.write("shop/linesim.toml", "")
    Path("shop/link.yaml").symlink_to("../outside.yaml")
    with pytest.raises(LinesimError, match="outside the project"):
        load({"goldens/a.yaml": "input: [include: ../link.yaml]"}, "shop/")


def test_goldens_that_include_each_other_do_not_vanish_from_the_run(load):
    files = {f"goldens/{name}.yaml": f"input: [include: {other}.yaml]" for name, other in ("ab", "ba")}
    with pytest.raises(LinesimError, match="one list of steps"):
        load(files | {"goldens/c.yaml": "input: Hi."})
