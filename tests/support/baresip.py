"""baresip, a softphone that we did not write, as the far end of real calls on 127.0.0.1."""

import contextlib
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import soundfile

from tests.support.outside import installed, program

HOST = "127.0.0.1"
_START_TRIES = 5
_PATIENCE_S = 60

_CONFIG = """\
sip_listen {host}:{port}
net_interface {host}
dns_server {host}:{port}
audio_source aufile,{plays}
ausrc_srate {rate}
audio_player aubridge,nil
audio_alert aubridge,alert
audio_path {folder}
rtp_stats yes
module_path {modules}
module g711.so
module aufile.so
module aubridge.so
module_tmp account.so
module_app menu.so
"""


@dataclass
class Baresip:
    port: int
    process: subprocess.Popen
    log_path: Path

    @property
    def address(self):
        return f"sip:agent@{HOST}:{self.port}"

    @property
    def log(self):
        """All that it has printed, with every SIP message."""
        return self.log_path.read_text(errors="replace")

    def wait_for(self, text):
        """Blocks until the log holds `text`. False if baresip exits first."""
        deadline = time.monotonic() + _PATIENCE_S
        while self.process.poll() is None and text not in self.log:
            assert time.monotonic() < deadline, f"baresip never printed {text!r}:\n{self.log}"
            time.sleep(0.02)
        return text in self.log

    def hang_up(self):
        """It ends its calls with BYE, and then exits."""
        self.process.terminate()


@contextlib.contextmanager
def baresip(tmp_path, *, plays, dials=None, codec=None, lifetime_s=300):
    """Picks up every call at once, or calls the address `dials`.

    It plays the 16-bit mono WAV `plays` into each call, and hangs up when that ends. `codec` is the only one
    that it takes, such as "PCMA". After `lifetime_s` it exits, even if the test was killed.
    """
    for _ in range(_START_TRIES):  # another process may take the free port before baresip does
        port = free_port()
        folder = _configure(tmp_path / f"baresip-{port}", port, Path(plays).resolve(), codec)
        command = [program("baresip", "baresip-core"), "-4", "-s", "-f", folder, "-t", str(lifetime_s)]
        with running(command + (["-e", f"/dial {dials}"] if dials else []), folder / "log") as process:
            peer = Baresip(port, process, folder / "log")
            if peer.wait_for("baresip is ready"):
                yield peer
                return
    raise AssertionError(f"baresip did not start:\n{peer.log}")


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, log_path):
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            command, cwd=log_path.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT
        )
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
        process.kill()
        process.wait()


def _configure(folder, port, plays, codec):
    """From nothing, since the example configuration loads STUN and a sound card."""
    folder.mkdir(parents=True, exist_ok=True)
    program("baresip", "baresip-core")
    modules = installed("/usr/lib/baresip/modules", "baresip-core")
    rate = soundfile.info(plays).samplerate
    config = _CONFIG.format(host=HOST, port=port, plays=plays, rate=rate, folder=folder, modules=modules)
    (folder / "config").write_text(config)
    codecs = f";audio_codecs={codec}" if codec else ""
    (folder / "accounts").write_text(f"<sip:agent@{HOST}>;regint=0;answermode=auto{codecs}\n")
    return folder
