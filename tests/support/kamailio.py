"""Kamailio on 127.0.0.1, as a trunk: a registrar, and a proxy that asks for digest and stays on the route."""

import contextlib
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.baresip import HOST, free_port, running
from tests.support.outside import program

PASSWORD = "correct horse"
_START_TRIES = 5
_PATIENCE_S = 60

# It relays only to those who have registered, and along routes that it has recorded.
_CONFIG = """\
#!KAMAILIO
debug=0
log_stderror=yes
children=1
tcp_children=1
dns=no
rev_dns=no
auto_aliases=no
listen=udp:@HOST@:@PORT@
listen=tcp:@HOST@:@PORT@
loadmodule "tm.so"
loadmodule "sl.so"
loadmodule "rr.so"
loadmodule "pv.so"
loadmodule "xlog.so"
loadmodule "textops.so"
loadmodule "siputils.so"
loadmodule "auth.so"
loadmodule "usrloc.so"
loadmodule "registrar.so"
modparam("auth", "algorithm", "@ALGORITHM@")

request_route {
    if (is_method("OPTIONS") && !has_totag()) { sl_send_reply("200", "OK"); exit; }
    if (is_method("CANCEL")) { if (t_check_trans()) { t_relay(); } exit; }
    if (is_method("ACK")) { if (loose_route() || t_check_trans()) { t_relay(); } exit; }
    t_check_trans();
    if (is_method("REGISTER")) {
        if (!pv_www_authenticate("trunk", "@PASSWORD@", "0")) { www_challenge("trunk", "1"); exit; }
        save("location");
        xlog("L_ERR", "registered $tU for $hdr(Expires)\\n");
        exit;
    }
    if (!pv_proxy_authenticate("trunk", "@PASSWORD@", "0")) { proxy_challenge("trunk", "1"); exit; }
    consume_credentials();
    if (has_totag()) {
        if (!loose_route()) { sl_send_reply("404", "Not Here"); exit; }
    } else {
        remove_hf("Route");
        record_route();
        if (!lookup("location")) { sl_send_reply("404", "Not Found"); exit; }
    }
    xlog("L_ERR", "relayed $rm from $fU\\n");
    t_relay();
}
"""
_OPTIONS = (
    f"OPTIONS sip:{HOST} SIP/2.0\r\nVia: SIP/2.0/TCP {HOST};branch=z9hG4bK1\r\nFrom: <sip:test@{HOST}>;tag=1\r\n"
    f"To: <sip:{HOST}>\r\nCall-ID: ready\r\nCSeq: 1 OPTIONS\r\nContent-Length: 0\r\n\r\n"
).encode()


@dataclass
class Kamailio:
    port: int
    process: subprocess.Popen
    log_path: Path

    @property
    def address(self):
        return f"sip:{HOST}:{self.port}"

    @property
    def log(self):
        """With a line for each request that it took: `registered USER for SECONDS`, `relayed METHOD from USER`."""
        return self.log_path.read_text(errors="replace")

    def wait_for(self, text):
        deadline = time.monotonic() + _PATIENCE_S
        while text not in self.log and time.monotonic() < deadline:
            time.sleep(0.02)
        return text in self.log


@contextlib.contextmanager
def kamailio(tmp_path, algorithm="MD5"):
    """Every user has the password `PASSWORD`."""
    for _ in range(_START_TRIES):  # another process may take the free port before Kamailio does
        port = free_port()
        folder = tmp_path / f"kamailio-{port}"
        folder.mkdir(parents=True, exist_ok=True)
        config = _CONFIG
        for name, value in {"HOST": HOST, "PORT": port, "PASSWORD": PASSWORD, "ALGORITHM": algorithm}.items():
            config = config.replace(f"@{name}@", str(value))
        (folder / "config").write_text(config)
        options = ["-DD", "-E", "-m", "16", "-f", folder / "config", "-Y", folder, "-w", folder]
        with running([program("kamailio", "kamailio"), *options], folder / "log") as process:
            proxy = Kamailio(port, process, folder / "log")
            if _started(proxy):
                yield proxy
                return
    raise AssertionError(f"Kamailio did not start:\n{proxy.log}")


def _started(proxy):
    deadline = time.monotonic() + _PATIENCE_S
    while proxy.process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)
        with contextlib.suppress(OSError), socket.create_connection((HOST, proxy.port), 5) as probe:
            probe.sendall(_OPTIONS)
            if probe.recv(4096).startswith(b"SIP/2.0 200"):
                return True
    return False
