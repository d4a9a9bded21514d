"""SIPp as a light far end, which says the same thing every few seconds, and a project that calls it."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level
from linesim.line.codecs import PCMU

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
m=audio [rtpstream_audio_port] RTP/AVP 0
a=rtpmap:0 PCMU/8000
]]></send>
<recv request="ACK"/>
<nop><action><exec rtp_stream="speech.ulaw,-1,0"/></action></nop>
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


@contextlib.contextmanager
def sipp_agent(folder: Path, lifetime_s: float) -> Iterator[tuple[str, psutil.Process]]:
    """Yields its address and its process."""
    speech = at_speech_level(read_audio(_RECORDING, PCMU.rate)).samples
    period = np.pad(speech, (PCMU.rate // 2, PERIOD_S * PCMU.rate - len(speech) - PCMU.rate // 2))
    (folder / "speech.ulaw").write_bytes(b"".join(PCMU.encoder().encode(period)))
    (folder / "agent.xml").write_text(_SCENARIO)
    port, hosts = _free_port(), ["-i", HOST, "-mi", HOST, "-ci", HOST, "-bind_local"]
    ports = ["-p", str(port), "-mp", str(_free_port() & ~1), "-cp", str(_free_port())]
    command = ["sipp", "-sf", "agent.xml", *hosts, *ports, "-nostdin", "-timeout", f"{lifetime_s:.0f}s"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as sipp:
        try:
            psutil.Process(sipp.pid).cpu_affinity([max(os.sched_getaffinity(0))])
            yield f"sip:agent@{HOST}:{port}", psutil.Process(sipp.pid)
        finally:
            sipp.kill()


def _free_port() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])
