"""baresip, a softphone that we did not write, as the far end of real calls on 127.0.0.1."""

import contextlib
import json
import secrets
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import soundfile
import trustme

from linesim.audio.samples import Audio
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
rtp_ports 20002-30000
sip_certificate {folder}/certificate.pem
module_path {modules}
module g711.so
{more}
module srtp.so
module aufile.so
module aubridge.so
module_tmp account.so
module_app menu.so
module_app ctrl_tcp.so
ctrl_tcp_listen {host}:{control_port}
"""
_RECORDING = "module sndfile.so\nsnd_path {folder}\n"
_CODEC_MODULES = {
    "opus": "module opus.so\nopus_stereo no\nopus_sprop_stereo no\nausrc_channels 1",
    "g722": "module g722.so",
    "gsm": "module gsm.so",
    "g726": "module g726.so",
}


@dataclass
class Baresip:
    port: int
    process: subprocess.Popen
    log_path: Path
    control_port: int
    transport: str = "udp"

    @property
    def address(self):
        """It takes TLS on the port after its usual one."""
        port = self.port + (self.transport == "tls")
        return f"sip:agent@{HOST}:{port}{_parameter(self.transport)}"

    @property
    def ca_file(self):
        """The authority that signed its certificate, which is for 127.0.0.1."""
        return self.log_path.with_name("ca.pem")

    @property
    def log(self):
        """All that it has printed, with every SIP message."""
        return self.log_path.read_text(errors="replace")

    def heard(self):
        """What it decoded of its one call, with `records`. The file is whole once it has exited."""
        (path,) = self.log_path.parent.glob("dump-*-dec.wav")
        return Audio(*soundfile.read(path, dtype="float32"))

    def wait_for(self, text):
        """Blocks until the log holds `text`. False if baresip exits first."""
        deadline = time.monotonic() + _PATIENCE_S
        while self.process.poll() is None and text not in self.log:
            assert time.monotonic() < deadline, f"baresip never printed {text!r}:\n{self.log}"
            time.sleep(0.02)
        return text in self.log

    def command(self, name, parameters=""):
        """One of its menu's commands, such as `hold`, `resume`, `reinvite` or `sndcode`, in the current call."""
        request = json.dumps({"command": name, "params": parameters}).encode()
        with socket.create_connection((HOST, self.control_port), _PATIENCE_S) as control:
            control.sendall(b"%d:%b," % (len(request), request))
            reply = b""
            while b'"response"' not in reply:
                reply += (part := control.recv(4096))
                assert part, f"baresip did not take {name}:\n{self.log}"

    def hang_up(self):
        """It ends its calls with BYE, and then exits."""
        self.process.terminate()


@contextlib.contextmanager
def baresip(
    tmp_path,
    *,
    plays,
    dials=None,
    codec=None,
    transport="udp",
    srtp=False,
    registers=None,
    records=False,
    lifetime_s=300,
):
    """Picks up every call at once, or calls the address `dials`.

    It plays the 16-bit mono WAV `plays` into each call, and hangs up when that ends. `codec` is the only one
    that it takes, such as "PCMA" or "opus/48000/1". With `srtp` it insists on SRTP. `registers` is an address
    of record, its password and the registrar's address: it has registered by the time that it is yielded.
    With `records` it keeps what it hears. After `lifetime_s` it exits, even if the test was killed.
    """
    account = _account(codec, transport, srtp, registers)
    for _ in range(_START_TRIES):  # another process may take the free port before baresip does
        port, control_port = free_port(), free_port(socket.SOCK_STREAM)
        folder = _configure(tmp_path / f"baresip-{port}", port, control_port, Path(plays).resolve(), codec)
        (folder / "accounts").write_text(account)
        with (folder / "config").open("a") as config:
            config.write(_RECORDING.format(folder=folder) if records else "")
        command = [program("baresip", "baresip-core"), "-4", "-s", "-f", folder, "-t", str(lifetime_s)]
        with running(command + (["-e", f"/dial {dials}"] if dials else []), folder / "log") as process:
            peer = Baresip(port, process, folder / "log", control_port, transport)
            if peer.wait_for("baresip is ready") and (not registers or peer.wait_for("binding")):
                yield peer
                return
    raise AssertionError(f"baresip did not start:\n{peer.log}")


def free_port(kind=socket.SOCK_DGRAM):
    """It lies between RTP's ports and those that the kernel hands out, so no other socket takes it by chance."""
    while True:
        with socket.socket(type=kind) as probe, contextlib.suppress(OSError):
            probe.bind((HOST, 20_001 + secrets.randbelow(12_000)))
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


def _configure(folder, port, control_port, plays, codec):
    """From nothing, since the example configuration loads STUN and a sound card."""
    folder.mkdir(parents=True, exist_ok=True)
    program("baresip", "baresip-core")
    config = _CONFIG.format(
        host=HOST,
        port=port,
        control_port=control_port,
        plays=plays,
        rate=soundfile.info(plays).samplerate,
        folder=folder,
        modules=installed("/usr/lib/baresip/modules", "baresip-core"),
        more=_CODEC_MODULES.get((codec or "").lower().split("/")[0].split("-")[0], ""),
    )
    (folder / "config").write_text(config)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(folder / "certificate.pem")
    return folder


def _account(codec, transport, srtp, registers):
    record, password, registrar = registers or (f"sip:agent@{HOST}", None, None)
    parts = [f"<{record}{_parameter(transport)}>", "answermode=auto"]
    parts += ["regint=600", f"auth_pass={password}", f'outbound="{registrar}"'] if registers else ["regint=0"]
    parts += [f"audio_codecs={codec}"] if codec else []
    parts += ["mediaenc=srtp-mand"] if srtp else []
    return ";".join(parts) + "\n"


def _parameter(transport):
    return "" if transport == "udp" else f";transport={transport}"
