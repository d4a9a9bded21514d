"""`linesim init --blank`, for each kind of address."""

import stat
import subprocess
from pathlib import Path

import pytest

from linesim.config.project import Project
from linesim.runs.agents import find_agent
from linesim.scenarios.load import load_goldens

VARIABLES = {
    **dict.fromkeys(["OPENAI_API_KEY", "GEMINI_API_KEY", "DEEPGRAM_API_KEY", "VAPI_API_KEY"], "a-test-key"),
    **dict.fromkeys(
        ["LIVEKIT_API_KEY", "LIVEKIT_API_SECRET", "TRUNK_USERNAME", "TRUNK_PASSWORD"], "a-test-key"
    ),
    "TRUNK_ADDRESS": "127.0.0.1",
    "AGENT_NUMBER": "+15555550100",
}


def init(project, address):
    return project.run("init", "--blank", "--agent", address, demo=False)


def files():
    return {path.as_posix() for path in Path().rglob("*") if path.is_file()}


def test_the_next_command_calls_the_agent_and_there_is_no_restaurant(project):
    done = init(project, "python:bot:reply")
    assert files() == {"linesim.toml", "goldens/first-call.yaml", ".gitignore"}
    assert done.out.endswith("\nNext: linesim test\n")
    project.write("bot.py", "def reply(text): return 'I can book an appointment.'")
    assert project.run("test", demo=False).status == 0
    path = Path("goldens/first-call.yaml")
    path.write_text(path.read_text().replace("# expect", "expect").replace("#   ", "  "))
    assert load_goldens([path])[0].golden.expect.says == [["appointment"]]


@pytest.mark.parametrize(
    "address",
    [
        *(
            "sip:bot@127.0.0.1:5060;transport=tcp",
            "tel:+15555550100",
            "answer:127.0.0.1:5070",
            "answer:office",
        ),
        *(
            "webrtc+http://127.0.0.1/api/offer",
            "twilio+http://127.0.0.1/voice",
            "pcm+ws://127.0.0.1/?rate=8000",
        ),
        *("livekit+ws://127.0.0.1?agent=a", "audiosocket://127.0.0.1:9092", "pipecat+ws://127.0.0.1/ws"),
        *("openai-realtime:m", "gemini-live:m", "deepgram-agent:", "vapi:id", "elevenlabs:id"),
    ],
)
def test_a_spoken_agent_is_ready_once_its_variables_are_set(project, address):
    assert init(project, address).out.endswith("Next: linesim test --voice\n")
    for name, value in VARIABLES.items():
        project.setenv(name, value)
    assert find_agent(Project.open(Path()), "main").target.address == address


@pytest.mark.parametrize(
    ("address", "named"), [("tel:+15555550100", "TRUNK_ADDRESS"), ("vapi:id", "VAPI_API_KEY")]
)
def test_a_variable_that_is_still_needed_is_named(project, monkeypatch, address, named):
    monkeypatch.delenv(named, raising=False)
    assert named in init(project, address).out.partition("First:")[2]


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("sip:bot:{}@127.0.0.1", "pw7"),
        ("sip:bot@127.0.0.1;token={}", "zq9"),
        ("webrtc+https://me:{}@127.0.0.1/api/offer", "z'q$\"9@x"),
        ("https://{}@127.0.0.1/v1#model", "zq9token"),
        ("pcm+wss://127.0.0.1/ws?rate=8000&pwd={}", "zq9\\"),
        ("twilio+wss://127.0.0.1/ws/{}", "0123456789abcdef0123456789"),
        ("https://127.0.0.1/v1?api-key={}#model", "zq9"),
    ],
)
def test_a_secret_goes_only_to_the_ignored_env_file(project, form, secret):
    project.write(".env", "AGENT_PASSWORD=other")
    done = init(project, form.format(secret))
    assert secret not in done.out + done.err + "".join(Path(name).read_text() for name in files() - {".env"})
    assert ".env" in Path(".gitignore").read_text().split()
    loaded = Project.open(Path())
    agent = loaded.expand_variables(loaded.config.agents["main"], ("agents", "main"))
    assert (agent.spoken or agent.written) == form.format(secret)
    assert loaded.secrets.variables["AGENT_PASSWORD"] == "other"


def test_a_new_env_file_is_private_and_one_that_git_tracks_gets_no_secret(project):
    project.run("init", "new", "--blank", "--agent", "sip:bot:hunter2@127.0.0.1", demo=False)
    assert stat.S_IMODE(Path("new/.env").stat().st_mode) == 0o600
    project.write(".env", "")
    subprocess.run("git init -q && git add .env", shell=True, check=True)
    assert "Set AGENT_PASSWORD" in init(project, "sip:bot:hunter2@127.0.0.1").out
    assert Path(".env").read_text() == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--blank"], "go together"),
        (["--agent", "sip:bot@127.0.0.1"], "go together"),
        (["--blank", "--agent", "+15555550100"], "tel:+15555550100"),
        (["--blank", "--agent", "wss://me:zq9@127.0.0.1"], "Say what it speaks"),
        (["--blank", "--agent", "sip:bot:zq9@"], "not a SIP address"),
        (["--blank", "--agent", "tel:911"], "emergency"),
        (["--blank", "--agent", "python:bot"], "python:MODULE:FUNCTION"),
        (["--blank", "--agent", "demo"], "your own agent"),
    ],
)
def test_a_mistake_writes_nothing(project, arguments, cause):
    done = project.run("init", *arguments, demo=False)
    assert (done.status, files()) == (2, set()) and cause in done.err and "zq9" not in done.err


def test_an_existing_project_is_left_as_it_is(project):
    project.write("linesim.toml", "# Mine.")
    done = init(project, "sip:bot:hunter2@127.0.0.1")
    assert (done.status, files()) == (2, {"linesim.toml"}) and "nothing was written" in done.err
