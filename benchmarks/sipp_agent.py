"""SIPp as a light far end, which says the same thing every few seconds, and a project that calls it."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import psutil

from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level
from linesim.line.codecs import PCMU, Codec

HOST = "127.0.0.1"
PERIOD_S = 8
_RECORDING = Path(__file__).parents[1] / "fixtures" / "pickup.wav"

_SCENARIO = """<?xml version="1.0"?>
<scenario name="agent">
<recv request="INVITE" crlf="true"/>
<send retrans="500"><![CDATA[
SIP/2.0 200 OK
[last_Via:]
[last_From:]
[last_To:];tag=[pid]-[call_number]
[last_Call-ID:]
[last_CSeq:]
Contact: <sip:[local_ip]:[local_port]>
Content-Type: application/sdp
Content-Length: [len]

v=0
o=- 1 1 IN IP4 [local_ip]
s=-
c=IN IP4 [media_ip]
t=0 0
m=audio [rtpstream_audio_port] RTP/AVP {type}
a=rtpmap:{type} {name}/8000
]]></send>
<recv request="ACK"/>
<nop><action><exec rtp_stream="speech.raw,-1,{type}"/></action></nop>
<recv request="BYE"/>
<send><![CDATA[
SIP/2.0 200 OK
[last_Via:]
[last_From:]
[last_To:]
[last_Call-ID:]
[last_CSeq:]
Content-Length: 0
]]></send>
</scenario>
"""


def write_golden(folder: Path, steps: int) -> None:
    """The call lasts about `PERIOD_S` for each step, and one more for the greeting."""
    (folder / "goldens").mkdir(exist_ok=True)
    step = f"  - {{play: {_RECORDING}, transcript: That's for pickup.}}\n"
    (folder / "goldens" / "talk.yaml").write_text(f"input:\n{step * steps}expect: {{latency_ms: 8000}}\n")


def period_payloads(codec: Codec) -> list[bytes]:
    """Return what every far end of the benchmarks repeats: a short sentence, and silence up to `PERIOD_S`."""
    speech = at_speech_level(read_audio(_RECORDING, codec.rate)).samples
    period = np.pad(speech, (codec.rate // 2, PERIOD_S * codec.rate - len(speech) - codec.rate // 2))
    return codec.encoder().encode(period)


@contextlib.contextmanager
def sipp_agent(
    folder: Path, lifetime_s: float, extra: Sequence[str] = (), codec: Codec = PCMU
) -> Iterator[tuple[str, psutil.Process]]:
    """Yield its address and its process. `extra` has further arguments for SIPp, which streams G.711 and G.722."""
    (folder / "speech.raw").write_bytes(b"".join(period_payloads(codec)))
    (folder / "agent.xml").write_text(_SCENARIO.format(type=codec.payload_type, name=codec.rtp_name))
    with _sipp(folder, lifetime_s, ["-sf", "agent.xml", *extra]) as (port, process):
        yield f"sip:agent@{HOST}:{port}", process


@contextlib.contextmanager
def sipp_calls(folder: Path, lifetime_s: float, address: str, calls: int) -> Iterator[None]:
    """Have a second SIPp hold calls to the agent at `address`, which then sends it that many streams."""
    limits = f"-r 100 -m {calls} -l {calls} -d {lifetime_s * 1000:.0f}".split()
    with _sipp(folder, lifetime_s, ["-sn", "uac", *limits, address.partition("@")[2]]):
        yield


@contextlib.contextmanager
def _sipp(folder: Path, lifetime_s: float, arguments: list[str]) -> Iterator[tuple[int, psutil.Process]]:
    port, hosts = _free_port(), ["-i", HOST, "-mi", HOST, "-ci", HOST, "-bind_local"]
    ports = ["-p", str(port), "-mp", str(_free_port() & ~1), "-cp", str(_free_port())]
    command = ["sipp", *hosts, *ports, "-nostdin", "-timeout", f"{lifetime_s:.0f}s", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as sipp:
        try:
            psutil.Process(sipp.pid).cpu_affinity([max(os.sched_getaffinity(0))])
            yield port, psutil.Process(sipp.pid)
        finally:
            sipp.kill()


def _free_port() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])
