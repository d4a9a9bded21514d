"""What the `runs` commands do with a call that was made with `linesim.call`."""

import pytest
import soundfile

import linesim
from linesim.record.reader import open_calls, open_run, run_folders
from linesim.scenarios.load import load_goldens
from tests.api.test_calls import ASK, exchanges, replying  # noqa: F401
from tests.support import virtual
from tests.support.far_end import answering, tone


@pytest.fixture
def folder(project):
    soundfile.write("beep.wav", tone(0.3, 440).at(16_000).samples, 16_000)

    async def talk():
        async with answering(replying) as far, linesim.call(far.address, seed=7) as call:
            await call.listen()
            await call.say(ASK)
            await call.listen()
            await call.play("beep.wav")

    virtual.run(talk())
    [folder] = run_folders(project.folder)
    return folder


def test_judging_again_leaves_the_call_unjudged(project, folder):
    before = open_calls(folder, open_run(folder))
    done = project.run("runs", "judge")
    assert done.status == 2 and "stay unjudged" in done.out
    assert open_calls(folder, open_run(folder)) == before and open_run(folder).verdict == "not_judged"


def test_the_call_is_listed_and_can_be_promoted(project, folder):
    [call] = open_run(folder).calls
    assert call.id in project.run("runs", "list", "--calls").out
    assert project.run("runs", "promote", call.id, "--out", "goldens/new.yaml").status == 0
    [loaded] = load_goldens([project.folder / "goldens/new.yaml"])
    said, played = loaded.golden.input
    assert (said.say, loaded.golden.seed, loaded.golden.draft) == (ASK, 7, True)
    assert loaded.path_of(played.play).samefile("beep.wav")
