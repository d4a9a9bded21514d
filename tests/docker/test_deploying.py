"""What can be known of docker/ and its manual without a container engine."""

import re
import shlex
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest
import typer.main
from distributed.cli import dask_scheduler, dask_worker
from ruamel.yaml import YAML

from linesim.cli import app
from linesim.config.project import Project
from linesim.runs.agents import find_agent
from linesim.speech.engines import DEMO_VOICE

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
SERVICES = YAML(typ="safe").load(ROOT / "docker/compose.yaml")["services"]
PAGES = "".join((ROOT / "docs" / name).read_text() for name in ("cluster.md", "deploying.md"))
WRITTEN = re.findall(r"^(?:ExecStart=\S*/|\s*- run: )?((?:linesim|dask) [a-z-]+ (?:--|tcp:).*)$", PAGES, re.M)


def parsed(command):
    program, name, *flags = shlex.split(command)
    dask = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}
    commands = typer.main.get_command(app).commands if program == "linesim" else dask
    return commands[name].make_context(name, flags).params


@pytest.mark.parametrize("command", WRITTEN)
def test_a_command_in_the_manual_parses(command):
    assert parsed(command)


def test_the_units_and_the_workflows_commands_are_among_those():
    assert any(" serve " in each for each in WRITTEN) and any("--junit" in each for each in WRITTEN)
    with pytest.raises(Exception, match="No such option"):
        parsed("linesim serve --no-such-flag")


def test_the_image_gets_all_that_the_wheel_is_made_of_and_no_more():
    copied = {
        name for line in re.findall(r"^COPY (?!--from)(.+)", DOCKERFILE, re.M) for name in line.split()[:-1]
    }
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = settings["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert copied == {
        "pyproject.toml",
        settings["project"]["readme"],
        *wheel["packages"],
        *wheel["force-include"],
    }
    assert all((ROOT / name).exists() for name in copied)
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*" and {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert any(fnmatch("goldens/.env", rule) for rule in rules[1:])


def test_nothing_runs_as_root_and_each_volume_covers_a_folder_of_that_user():
    assert re.findall(r"^USER (.+)", DOCKERFILE.rpartition("FROM ")[2], re.M) == ["1000:1000"]
    owned = re.search(r"install -d -o linesim -g linesim (.+)", DOCKERFILE)[1].split()
    for service in SERVICES.values():
        assert "user" not in service and (ROOT / service["build"]["dockerfile"]).exists()
        for volume in service.get("volumes", []):
            source, target = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", volume).split(":")[:2]
            assert (ROOT / "docker" / source).exists() if source.startswith(".") else target in owned


def test_the_services_find_each_other():
    flags = {name: parsed(service["command"]) for name, service in SERVICES.items()}
    scheduler = f"tcp://{flags['scheduler']['host']}:{flags['scheduler']['port']}"
    assert flags["daemon"]["cluster"] == flags["worker"]["scheduler"] == scheduler
    assert flags["scheduler"]["host"] in SERVICES
    project = Project.open(ROOT / "docker")
    settings = find_agent(project, project.config.default_agent).target.settings
    assert settings.spoken == f"sip:demo@demo-agent:{flags['demo-agent']['port']}"
    assert (settings.log, settings.voice) == (
        f"{flags['demo-agent']['log_dir']}/{{call_id}}.jsonl",
        DEMO_VOICE,
    )
    for name, port in [
        ("daemon", flags["daemon"]["port"]),
        ("demo-agent", flags["demo-agent"]["webrtc_port"]),
        ("scheduler", flags["scheduler"]["dashboard_address"]),
    ]:
        assert str(port) in SERVICES[name]["healthcheck"]["test"][-1]


def test_only_the_daemon_is_published_on_loopback_and_only_it_has_secrets():
    assert {name: each["ports"] for name, each in SERVICES.items() if "ports" in each} == {
        "daemon": ["127.0.0.1:8750:8750"]
    }
    assert [name for name, each in SERVICES.items() if {"env_file", "environment"} & set(each)] == ["daemon"]
    assert SERVICES["daemon"]["environment"]["LINESIM_TOKEN"].startswith("${LINESIM_TOKEN:?")
