"""examples/plugin is installed with pip, and its judge and transport are used in real calls."""

import json
import os
import shutil
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from linesim.audio.samples import to_int16
from tests.support.command import linesim
from tests.support.far_end import agent_speech

EXAMPLE = Path(__file__).parents[1] / "examples/plugin"
TOKEN = "made-up-pass-4821"
BYTES_A_SECOND = 32_000
CONFIG = '[agents.shop]\nspoken = "tcp://127.0.0.1:{port}"\n\n[agents.shop.transport_settings]\n{settings}\n'
GOLDEN = "greeting: false\ninput: When do you close?\nexpect:\n  brevity: {{{settings}}}\n"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment variables that make the installed plugin visible."""
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copytree(EXAMPLE, folder / "source")
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", *options, "--target", folder / "site", folder / "source"]
    subprocess.run(pip, check=True, timeout=300)
    paths = filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths), "SHOP_PASS": TOKEN, "COLUMNS": "200"}


@pytest.fixture
def agent():
    """A TCP agent on loopback that replies once the caller has spoken and then been silent for half a second."""
    reply = to_int16(agent_speech("We close at ten o'clock every night.").at(16_000).samples).tobytes()
    first_lines = []

    class Handler(socketserver.StreamRequestHandler):
        timeout = 60

        def handle(self):
            first_lines.append(self.rfile.readline().decode().split())
            spoke = replied = False
            while audio := self.rfile.read(BYTES_A_SECOND // 2):
                if max(memoryview(audio).cast("h")) > 1000:
                    spoke = True
                elif spoke and not replied:
                    self.wfile.write(reply)
                    replied = True

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.first_lines, server.port = first_lines, server.server_address[1]
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def write_project(folder, port, settings='token = "${SHOP_PASS}"', **goldens):
    (folder / "linesim.toml").write_text(CONFIG.format(port=port, settings=settings))
    (folder / "goldens").mkdir()
    for name, judge_settings in (goldens or {"brief": "max_words: 20"}).items():
        (folder / f"goldens/{name}.yaml").write_text(GOLDEN.format(settings=judge_settings))


def test_the_judge_holds_and_breaks_over_the_transport_and_the_run_outlives_the_plugin(
    installed, agent, tmp_path
):
    write_project(tmp_path, agent.port, brief="max_words: 20", terse="max_words: 2")
    done = linesim("test", "--voice", "--json", cwd=tmp_path, **installed)
    assert done.returncode == 1, done.stderr
    (run,) = (tmp_path / ".linesim/runs").glob("*/run.json")
    calls = [json.loads(path.read_text()) for path in run.parent.rglob("call.json")]
    verdicts = {
        call["golden"]["name"]: {check["judge"]: check["verdict"] for check in call["checks"]}
        for call in calls
    }
    assert (verdicts["brief"]["brevity"], verdicts["terse"]["brevity"]) == ("held", "broken")
    assert all(checks["completed"] == "held" for checks in verdicts.values())
    assert all(call["transport"] == "tcp" and "close" in call["turns"][-1]["text"] for call in calls)
    assert sorted(agent.first_lines) == sorted([TOKEN, call["id"]] for call in calls)
    stored = b"".join(path.read_bytes() for path in run.parent.rglob("*") if path.is_file())
    assert TOKEN.encode() not in stored and TOKEN not in done.stdout + done.stderr

    shown = linesim("runs", "show", run.parent.name, cwd=tmp_path, COLUMNS="200")
    assert "and the limit is 2" in shown.stdout, shown.stderr
    assert linesim("runs", "report", "--out", "report", cwd=tmp_path).returncode == 0
    assert any("brevity" in path.read_text() for path in (tmp_path / "report").glob("*.md"))
    again = linesim("test", "--voice", cwd=tmp_path, SHOP_PASS=TOKEN)
    assert again.returncode == 2 and len(agent.first_lines) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('tokn = "a"', 'linesim.toml:5: unknown key "tokn". Did you mean "token"?'),
        ("token = 5", 'linesim.toml:5: "token" should be a valid string.'),
        ("", 'linesim.toml:4: "token" is missing.'),
        ('token = "${ABSENT_PASS}"', "linesim.toml:5: ABSENT_PASS is not set."),
    ],
)
def test_a_mistake_in_the_transports_settings_is_shown_with_its_line(
    installed, agent, tmp_path, settings, message
):
    write_project(tmp_path, agent.port, settings)
    done = linesim("test", "--voice", cwd=tmp_path, **installed)
    assert done.returncode == 2 and message in done.stderr and not agent.first_lines, done.stderr


def test_the_example_imports_only_the_public_module():
    lines = [line for path in EXAMPLE.rglob("*.py") for line in path.read_text().splitlines()]
    assert {line.split()[1] for line in lines if line.startswith(("from linesim", "import linesim"))} == {
        "linesim.extend"
    }
