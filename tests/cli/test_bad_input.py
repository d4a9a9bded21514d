"""`linesim test` refuses bad input with status 2, and says how to mend it."""

import pytest


@pytest.fixture(autouse=True)
def starter_files(project):
    assert project.run("init").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--voice --packet-loss 5", "write 5% or 0.05"),
        ("--voice --background-noise loud", '"loud" is not understood'),
        ("--voice --noise television", "Add --background-noise"),
        ("--voice --codec pcmx", "Did you mean"),
        ("--packet-loss 0.05", "Add --voice"),
        ("--voice --pass-rate 80", "write 80%"),
        ("--voice --iterations 0", "--iterations 0: this should be greater"),
        ("--voice --agent shop", "neither an address nor an agent"),
        ("--voice --agent sip:", "sip:"),
        ("--voice --fault def", 'Did you mean "deaf"'),
        ("--voice --grep (", "not a regular expression"),
        ("--voice fixtures", "No goldens in fixtures"),
        ("--voice absent", "absent does not exist"),
    ],
)
def test_bad_input_is_refused_with_status_2(project, arguments, message):
    done = project.run("test", *arguments.split())
    assert done.status == 2 and message in done.err


def test_missing_audio_names_the_golden_and_the_line(project):
    (project.folder / "fixtures/pickup.wav").unlink()
    done = project.run("test", "--voice")
    assert done.status == 2 and "order-with-correction.yaml:6: there is no audio file" in done.err
