"""Behaviour that changes with the version of Python or of a library. CI runs this on the oldest and the newest."""

import asyncio
import importlib
import pkgutil
import re
import ssl
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile

import linesim
from linesim.config.agent import AgentConfig
from linesim.reports.page.writer import compress_recording
from linesim.speech.bench_engines import FunctionVoice
from linesim.transports import web
from linesim.transports.connection import CallFailed, Target
from tests.support.outside import program

ROOT = Path(__file__).parents[1]
LAZY_ANNOTATIONS = pytest.mark.skipif(
    sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14"
)


def test_every_module_imports():
    for module in pkgutil.walk_packages(linesim.__path__, "linesim."):
        if not re.search(
            "__main__|pjsip|kokoro_chinese|kokoro_japanese", module.name
        ):  # These need large extras.
            importlib.import_module(module.name)


def test_every_dependency_has_a_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert [each for each in project["dependencies"] if ">=" not in each] == []


def test_the_built_in_noise_opens(project):
    source = ROOT / "fixtures/pickup.wav"
    assert project.run("degrade", source, "out.wav", "--background-noise", "12").status == 0


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_recording_is_compressed_without_deprecated_calls(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.zeros((8000, 2)), 8000)
    assert compress_recording(tmp_path / "call.wav")


@LAZY_ANNOTATIONS
def test_an_agents_annotations_may_name_types_that_are_not_imported(project):
    project.write("lazy_agent.py", "def reply(text: Absent) -> Missing:\n    return 'At ten.'")
    project.write("goldens/hours.yaml", "input: When do you close?\nexpect: {says: ten}")
    assert project.run("test", "--agent", "python:lazy_agent:reply").status == 0


@LAZY_ANNOTATIONS
def test_a_voices_annotations_may_name_types_that_are_not_imported(project):
    project.write("lazy_voice.py", "def say(text: Absent) -> Missing:\n    return [0.1] * 8000, 8000")
    voice = FunctionVoice("python:lazy_voice:say", "en", project.folder)
    assert voice.read("Hello.").duration_s == 1
    voice.close()


def test_an_authority_made_with_plain_openssl_is_trusted_only_when_it_is_named(tmp_path):
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for command in (
        f"req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req -x509 {key} -subj /CN=agent -keyout agent.key -out agent.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run([program("openssl", "openssl"), *command.split()], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "agent.pem", tmp_path / "agent.key")

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async def status(ca_file):
        async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=context) as server:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
            target = Target(url, "call", settings=AgentConfig(ca_file=ca_file))
            return (await web.request(target, "GET", url)).status

    assert asyncio.run(status(str(tmp_path / "ca.pem"))) == 204
    with pytest.raises(CallFailed, match="is not trusted"):
        asyncio.run(status(None))


def test_the_plugin_stays_out_of_the_way_of_an_old_pytest():
    old = "import pytest; del pytest.Parser, pytest.Config; import linesim.pytest_plugin"
    subprocess.run([sys.executable, "-c", old], check=True)


@pytest.mark.parametrize("venv", ["none", "broken", "good"])
def test_make_demo_says_that_python_is_too_old(tmp_path, venv):
    (tmp_path / "pyproject.toml").touch()
    if venv != "none":
        (tmp_path / ".venv/bin").mkdir(parents=True)
        (tmp_path / ".venv/bin/python").symlink_to(sys.executable if venv == "good" else "gone")
        (tmp_path / ".venv/installed").touch()
    (old := tmp_path / "python3.10").write_text('#!/bin/sh\n[ "$1" = -V ] && echo Python 3.10.13\n')
    old.chmod(0o755)
    command = [program("make", "make"), "-f", ROOT / "Makefile", "demo", f"PYTHON={old}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and f"needs Python 3.11 or later, and {old} is Python 3.10.13." in done.stderr
    assert venv == "none" or (tmp_path / ".venv/installed").exists()
