"""SIPp, as the far end of real calls on 127.0.0.1."""

import contextlib
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.baresip import HOST, free_port, running
from tests.support.outside import program

_START_TRIES = 5
_LIFETIME_S = 120


@dataclass
class Sipp:
    port: int
    process: subprocess.Popen
    folder: Path

    @property
    def address(self):
        return f"sip:agent@{HOST}:{self.port}"

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def verdict(self):
        """Blocks until it exits: 0 if every call went as its scenario says."""
        return self.process.wait(_LIFETIME_S + 10)


@contextlib.contextmanager
def sipp(tmp_path, *, calls, dials_port=None, scenario=None):
    """Takes that many calls and echoes their audio (`uas`), or places them to `dials_port` (`uac`).

    Given the XML steps of a `scenario`, it takes calls by those.
    """
    role = ["-sn", "uac", f"{HOST}:{dials_port}", "-d", "200"] if dials_port else ["-sn", "uas", "-rtp_echo"]
    if scenario:
        path = tmp_path / f"scenario-{len(list(tmp_path.glob('scenario-*')))}.xml"
        path.write_text(f'<?xml version="1.0"?>\n<scenario name="test">\n{scenario}\n</scenario>\n')
        role = ["-sf", path, "-rtp_echo"]
    for _ in range(_START_TRIES):  # another process may take a free port before SIPp does
        port = free_port()
        folder = tmp_path / f"sipp-{port}"
        folder.mkdir(parents=True, exist_ok=True)
        with running(
            [program("sipp", "sip-tester"), *role, *_options(port, calls)], folder / "log"
        ) as process:
            peer = Sipp(port, process, folder)
            if _started(peer):
                yield peer
                return
    raise AssertionError(f"SIPp did not start:\n{peer.log}")


def _options(port, calls):
    hosts = ["-i", HOST, "-mi", HOST, "-ci", HOST, "-bind_local"]
    ports = ["-p", str(port), "-mp", str(free_port() & ~1), "-cp", str(free_port())]
    limits = ["-m", str(calls), "-timeout", f"{_LIFETIME_S}s", "-timeout_error"]
    return [*hosts, *ports, *limits, "-nostdin", "-trace_stat", "-stf", "statistics", "-fd", "100ms"]


def _started(peer):
    """It writes statistics from its main loop, so only once its sockets are open."""
    statistics = peer.folder / "statistics"
    while peer.process.poll() is None:
        if statistics.exists() and statistics.read_text().count("\n") > 2:
            return True
        time.sleep(0.02)
    return peer.process.returncode in (0, 1)  # it ran its calls already; a failure to start is 254 or 255
