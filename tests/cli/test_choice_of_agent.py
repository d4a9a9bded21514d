"""The demo agent answers only where it is named, and goldens bring their own project."""

import asyncio
from pathlib import Path

import pytest

import linesim

HOURS = "{input: [What time do you close?], expect: {says: ten}}"
SHOP = '[agents.shop]\nwritten = "python:shop:reply"\n'


@pytest.fixture(autouse=True)
def broken_project(project):
    project.write("q/linesim.toml", SHOP)
    project.write("q/shop.py", "def reply(text): return 'Never.'")
    project.write("q/goldens/hours.yaml", HOURS)
    project.write("q/personas/early.yaml", "{goal: Ask when you close., expect: {not: never}}")


@pytest.mark.parametrize("in_a_starter", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "test q/goldens",
        "test q/goldens/hours.yaml --agent shop",
        "soak q/goldens --max-calls 2",
        "soak --persona q/personas/early.yaml --turns 2 --max-calls 2",
        "simulate --persona q/personas/early.yaml --turns 2",
    ],
)
def test_files_are_run_with_the_project_above_them(project, command, in_a_starter):
    if in_a_starter:
        project.run("init")
    done = project.run(*command.split(), demo=False)
    assert done.status == 1 and "Agent: shop" in done.out and Path("q/.linesim/runs").is_dir()


@pytest.mark.parametrize("config", [None, "[run]\nseed = 1\n"])
@pytest.mark.parametrize("command", ["test", "test --voice", "soak", "margin", "simulate --persona hurried"])
def test_with_no_agent_named_nobody_is_called(project, command, config):
    project.write("goldens/hours.yaml", HOURS)
    if config:
        project.write("linesim.toml", config)
    done = project.run(*command.split(), demo=False)
    assert done.status == 2 and "--agent demo" in done.err and not Path(".linesim/runs").exists()
    assert project.run("test", "--agent", "demo", demo=False).status == 0


def test_a_program_that_names_no_agent_calls_nobody():
    async def program():
        async with linesim.call():
            pass

    with pytest.raises(linesim.LinesimError, match="no agent to call"):
        asyncio.run(program())


def test_the_starter_calls_the_demo_agent_until_one_is_configured(project):
    project.run("init")
    assert project.run("test", "--grep", "^hours$").status == 0
    project.write("shop.py", "def reply(text): return 'Never.'")
    project.write("linesim.toml", Path("linesim.toml").read_text() + SHOP)
    assert project.run("test", "--grep", "^hours$").status == 1


def test_two_projects_with_agents_are_refused_until_one_is_named(project):
    project.write("linesim.toml", '[agents.store]\nwritten = "python:store:reply"\n')
    project.write("store.py", "def reply(text): return 'At ten.'")
    done = project.run("test", "q/goldens")
    assert done.status == 2 and "q/linesim.toml" in done.err
    assert [project.run("test", "q/goldens", "--agent", name).status for name in ("store", "shop")] == [0, 1]
