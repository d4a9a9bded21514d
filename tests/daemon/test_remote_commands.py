"""--daemon URL on the run commands."""

import os
import re
import signal
import threading

import pytest

from tests.support.baresip import free_port
from tests.support.daemon import dialled, until


def steady(text):
    """Without what differs between any two runs."""
    text = re.sub(r"\d{8}-\d{6}-\w{4}|(?<=-1-)\w{12}", "ID", text)
    # A table's last column is a measured time, set to the right. It keeps its width, whether 9 ms or 10.
    text = re.sub(r"(?m) {2,}\d+$", lambda cell: "0".rjust(len(cell[0])), text)
    return [re.sub(r"[\d.,]+", "N", line) for line in text.splitlines() if not re.match(r" *\d|Load|─", line)]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("test --tag ok --tag bad --iterations 2 --label x", 1),
        ("test --grep hours", 0),
        ("test --tag none", 2),
        ("simulate --persona agreeable --turns 2 --llm none", 2),
        ("soak --tag bad --max-calls 2 --seed 1", 1),
    ],
)
def test_it_prints_what_a_local_run_prints(daemon, shop, arguments, status):
    remote = shop.run(*arguments.split(), "--daemon", daemon.url)
    assert len(daemon.service.store.jobs) == (arguments != "test --tag none")
    local = shop.run(*arguments.split())
    assert (remote.status, local.status) == (status, status), remote.err
    assert steady(remote.out + remote.err) == steady(local.out + local.err)


def test_json_and_junit_come_back(daemon, shop):
    done = shop.run("test", "--tag", "bad", "--json", "--junit", "out.xml", "--daemon", daemon.url)
    (folder,) = (shop.folder / ".linesim/runs").iterdir()
    assert done.out == (folder / "run.json").read_text() and "Broken" in done.err
    assert 'failures="1"' in (shop.folder / "out.xml").read_text()


def test_junit_does_not_replace_another_file_and_no_run_is_begun(daemon, shop):
    done = shop.run("test", "--junit", "goldens/a.yaml", "--daemon", daemon.url)
    assert done.status == 2 and "name: hours" in (shop.folder / "goldens/a.yaml").read_text()
    assert daemon.get("/runs") == []


def test_ctrl_c_cancels_the_run(daemon, shop):
    pressing = threading.Thread(
        target=lambda: until(lambda: dialled(shop)) and os.kill(os.getpid(), signal.SIGINT)
    )
    pressing.start()
    done = shop.run("test", "--grep", "waits", "--daemon", daemon.url)
    pressing.join()
    assert done.status == 130 and "Interrupted" in done.out
    assert daemon.get("/runs")[0]["state"] == "cancelled"


def test_a_run_that_cannot_start_is_status_2(daemon, shop):
    done = shop.run("test", "--tag", "ok", "--fault", "mute", "--daemon", daemon.url)
    assert done.status == 2 and "error: --fault makes the demo agent misbehave" in done.err


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"test {flag} x" for flag in ("--agent-log", "--prompt", "--tts", "--stt")),
        *(f"test {flag} x" for flag in ("--judge-model", "--out", "--cluster")),
        "test goldens",
        "soak goldens",
        "simulate --persona agreeable --llm openai:x",
    ],
)
def test_what_cannot_travel_is_refused(shop, arguments):
    done = shop.run(*arguments.split(), "--daemon", f"127.0.0.1:{free_port()}")
    assert done.status == 2 and re.search("cannot .* to a daemon", done.err)


def test_a_daemon_that_is_not_there(shop):
    done = shop.run("test", "--daemon", f"127.0.0.1:{free_port()}")
    assert done.status == 2 and "Is `linesim serve` running?" in done.err


def test_tui_hands_over_to_watch_and_then_reports(daemon, shop, monkeypatch):
    arguments = ("test", "--tag", "bad", "--tui", "--daemon", daemon.url)
    assert "needs a terminal" in shop.run(*arguments).err and daemon.get("/runs") == []
    shop.write("python", '#!/bin/sh\necho "$@" > asked\n')
    (shop.folder / "python").chmod(0o755)
    monkeypatch.setattr("sys.executable", str(shop.folder / "python"))
    monkeypatch.setattr("linesim.cli.display.require_terminal", lambda *_: None)
    done = shop.run(*arguments)
    assert done.status == 1 and "Broken: 1 broken" in done.out
    asked = (shop.folder / "asked").read_text().split()
    assert asked[-4:] == ["watch", daemon.get("/runs")[0]["id"], "--daemon", daemon.url]
