"""The names that users type: flags, keys, variables, Python names and pytest's options."""

from pathlib import Path

import pytest

import linesim
from tests.contracts.surface import file_keys, flags, missing, pytest_names, python_names
from tests.support.baresip import free_port
from tests.support.daemon import CONFIG, write_project
from tests.support.http import serving_http

VARIABLES = """
LINESIM_TOKEN LINESIM_CACHE LINESIM_DEBUG LINESIM_FONT LINESIM_PUBLIC_ADDRESS DASK_LINESIM__PATIENCE XDG_CACHE_HOME
ELEVENLABS_API_KEY
"""
CALLBACKS = """
    def reply(messages, text, transcript, audio, call_id, options):
        assert messages == [{"role": "user", "content": text}] and audio is None and call_id
        return {"text": options["answer"], "outcome": {"size": 4}}

    def read(call):
        assert call.call_id and call.started <= call.ended and (call.from_number, call.to_number, call.ids)
        return [{"type": "tool", "name": "book", "args": {}}, {"type": "outcome", "data": {"size": 4}}, {"type": "end"}]

    def judge(call):
        return call["turns"][-1]["text"] == "Booked.", "it must book"
"""


def test_every_command_has_its_flags(run):
    assert missing("flags", flags(run)) == []


def test_config_goldens_and_personas_have_their_keys(run):
    assert missing("file keys", file_keys(run)) == []


def test_python_has_its_names_and_signatures():
    assert missing("python", python_names()) == []


def test_pytest_has_its_options_ini_keys_marker_and_test_ids(project):
    assert missing("pytest", pytest_names(project)) == []


def test_the_package_still_names_each_environment_variable():
    """What each one does is tested with the code that reads it."""
    source = "".join(file.read_text() for file in Path(linesim.__file__).parent.rglob("*.py"))
    assert [name for name in VARIABLES.split() if name not in source] == []


@pytest.mark.parametrize("service", ["VAPI", "RETELL"])
def test_a_hosted_platforms_log_asks_for_its_key_by_name(project, service):
    write_project(project)
    agent = f'spoken = "pcm+ws://127.0.0.1:{free_port()}/"\nlog = "{service.lower()}"\n'
    project.write("linesim.toml", f"[agents.shop]\n{agent}")
    assert f"{service}_API_KEY" in project.run("test", "--voice", "--tag", "ok").err


@pytest.mark.parametrize("service", ["OPENAI", "ANTHROPIC"])
def test_a_models_key_and_address_come_from_its_variables(project, service):
    seen = []
    write_project(project)
    project.write("linesim.toml", f'[agents.shop]\nwritten = "{service.lower()}:any"\nprompt = "Be brief."\n')
    with serving_http(lambda request: (seen.append(str(request.headers)), (401, "{}"))[1]) as url:
        # If the address were ignored, the proxy setting would still keep the request on this machine.
        for name in (f"{service}_BASE_URL", "https_proxy"):
            project.setenv(name, url)
        project.setenv(f"{service}_API_KEY", "made-up-key")
        done = project.run("test", "--tag", "ok")
    assert seen and "made-up-key" in seen[0], done.out + done.err


@pytest.mark.parametrize(
    ("arguments", "status"), [("--tag ok", 0), ("--tag bad", 1), ("--tag none", 2), ("--no-such-flag", 2)]
)
def test_exit_statuses(project, arguments, status):
    write_project(project)
    assert project.run("test", *arguments.split()).status == status


def test_a_users_agent_log_reader_and_judge_are_called_as_the_docs_say(project):
    project.write("own.py", CALLBACKS)
    agent = 'written = "python:own:reply"\nlog = "python:own:read"\noptions = {answer = "Booked."}\n'
    project.write("linesim.toml", f"[agents.own]\n{agent}")
    expect = {"tools": ["book"], "outcome": {"size": 4}, "python": "own:judge"}
    project.write("goldens/a.json", {"input": ["A table, please."], "expect": expect})
    done = project.run("test")
    assert done.status == 0, done.out + done.err


def test_a_line_in_the_config_has_its_keys_and_the_presets_their_names(project):
    """The schema does not list these."""
    settings = (
        "background_noise = 12, noise = 'car', handset = 'quiet', echo = 30, echo_delay = 200, codec = 'pcma', "
        "packet_loss = '5%', loss_burst = 2, jitter = 10, delay = 50, outage = 300, outage_every = '9s'"
    )
    presets = ["clean", "landline", "mobile", "bad-mobile", "speakerphone", "car", "cafe", "bad-wifi"]
    write_project(project)
    schedule = f"[schedules.all]\ncron = '@daily'\nlines = {['own', *presets]}\n"
    project.write("linesim.toml", f"lines.own = {{{settings}}}\n{CONFIG}{schedule}")
    done = project.run("test", "--tag", "ok")
    assert done.status == 0, done.err
