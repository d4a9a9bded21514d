"""A project in a folder, with the command line run inside this process, which is far quicker than another."""

import json
import os
import signal
import sys
import textwrap
from types import SimpleNamespace

import pytest

from linesim.cli import main
from tests.support.command import name_the_demo


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setenv("COLUMNS", "200")
    modules, handler = set(sys.modules), signal.getsignal(signal.SIGINT)

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text) if isinstance(text, str) else json.dumps(text))

    def run(*arguments, demo=True):
        """With `demo=False`, a folder that has no linesim.toml is not given one that names the demo agent."""
        if demo:
            name_the_demo(".", arguments)
        monkeypatch.setattr(sys, "argv", ["linesim", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capfd.readouterr()
        assert "linesim itself failed" not in out + err, out + err
        return SimpleNamespace(status=exit.value.code, out=out, err=err)

    def judged(*arguments):
        """The run's record, with its status, what was shown, and the verdicts of its first call by judge."""
        done = run(*arguments, "--json")
        assert done.out, done.err
        record = json.loads(done.out)
        checks = {}
        for check in record["calls"][0]["checks"]:
            checks.setdefault(check["judge"], []).append(check["verdict"])
        return SimpleNamespace(status=done.status, shown=done.err, checks=checks, **record)

    yield SimpleNamespace(folder=tmp_path, write=write, run=run, judged=judged, setenv=monkeypatch.setenv)
    signal.signal(signal.SIGINT, handler)
    for name in set(sys.modules) - modules:
        if (getattr(sys.modules[name], "__file__", None) or "").startswith(f"{tmp_path}{os.sep}"):
            del sys.modules[name]
