"""A light SIP agent that replies later once it holds more than a number of calls. It tells the caller nothing.

    python -m benchmarks.slowing_agent CALLS EXTRA_MS LIFETIME_S

It prints its address. It shares no code with linesim's SIP or RTP, and finds the caller's speech by its level.
"""

import contextlib
import random
import re
import select
import socket
import struct
import sys
import time
from collections import deque
from pathlib import Path

import numpy as np

from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level
from linesim.line.codecs import PCMU

HOST = "127.0.0.1"
RECORDING = Path(__file__).parents[1] / "fixtures" / "pickup.wav"

_TICK_S, _PACKET_BYTES, _RTP_HEADER_BYTES = 0.02, 160, 12
_SILENCE = b"\xff" * _PACKET_BYTES
_USUAL_DELAY_S, _DELAY_SPREAD_S = 0.6, 0.08
_END_OF_SPEECH_S, _LEAST_LOUD_PACKETS = 0.4, 8
# A mu-law byte has its exponent, inverted, in bits 4 to 6. An exponent of 3 is about -30 dBov.
_IS_LOUD = bytes((~byte >> 4 & 7) >= 3 for byte in range(256))
_LOUD_SAMPLES = 16


class _Call:
    def __init__(self, invite: str, speech: list[bytes]) -> None:
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((HOST, 0))
        self.socket.connect((HOST, int(re.findall(r"m=audio (\d+)", invite)[0])))
        self.socket.setblocking(False)
        self._speech, self._playing = speech, deque[bytes]()
        self._sent, self._source = 0, random.getrandbits(32)
        self._loud_packets, self._last_loud = 0, 0.0
        self._speak_at: float | None = time.monotonic() + _USUAL_DELAY_S

    def tick(self, now: float, extra_s: float) -> None:
        with contextlib.suppress(OSError):  # This is raised when no packet is left, or the caller has gone.
            while True:
                if self.socket.recv(2048)[_RTP_HEADER_BYTES:].translate(_IS_LOUD).count(1) >= _LOUD_SAMPLES:
                    self._loud_packets, self._last_loud = self._loud_packets + 1, now
        if self._loud_packets and now >= self._last_loud + _END_OF_SPEECH_S:
            if self._loud_packets >= _LEAST_LOUD_PACKETS:
                self._speak_at = self._last_loud + random.gauss(_USUAL_DELAY_S, _DELAY_SPREAD_S) + extra_s
            self._loud_packets = 0
        if self._speak_at is not None and now >= self._speak_at:
            self._playing, self._speak_at = deque(self._speech), None
        header = struct.pack("!BBHII", 0x80, 0, self._sent & 0xFFFF, self._sent * _PACKET_BYTES, self._source)
        self._sent += 1
        with contextlib.suppress(OSError):
            self.socket.send(header + (self._playing.popleft() if self._playing else _SILENCE))


def _response(request: str, own_port: int, media_port: int | None) -> bytes:
    copied = re.findall(r"(?mi)^(?:Via|From|To|Call-ID|CSeq):[^\r]*", request)
    lines = [f"{line};tag=1" if line.startswith("To:") and "tag=" not in line else line for line in copied]
    body = ""
    if media_port is not None:
        lines += [f"Contact: <sip:{HOST}:{own_port}>", "Content-Type: application/sdp"]
        body = f"v=0\r\no=- 1 1 IN IP4 {HOST}\r\ns=-\r\nc=IN IP4 {HOST}\r\nt=0 0\r\nm=audio {media_port} RTP/AVP 0\r\n"
    return "\r\n".join(["SIP/2.0 200 OK", *lines, f"Content-Length: {len(body)}", "", body]).encode()


def main(most_calls: int, extra_ms: int, lifetime_s: int) -> None:
    samples = at_speech_level(read_audio(RECORDING, PCMU.rate)).samples
    speech = list(PCMU.encoder().encode(np.pad(samples, (0, -len(samples) % _PACKET_BYTES))))
    calls: dict[str, _Call] = {}
    with socket.socket(type=socket.SOCK_DGRAM) as sip:
        sip.bind((HOST, 0))
        port, due = sip.getsockname()[1], time.monotonic()
        print(f"sip:agent@{HOST}:{port}", flush=True)
        end = due + lifetime_s
        while due < end:
            if select.select([sip], [], [], max(due - time.monotonic(), 0))[0]:
                data, peer = sip.recvfrom(65_535)
                request = data.decode()
                call_id = re.findall(r"(?mi)^Call-ID: *(\S+)", request)[0]
                if request.startswith("INVITE"):
                    call = calls[call_id] = calls.get(call_id) or _Call(request, speech)
                    sip.sendto(_response(request, port, call.socket.getsockname()[1]), peer)
                elif request.startswith("BYE"):
                    if ended := calls.pop(call_id, None):
                        ended.socket.close()
                    sip.sendto(_response(request, port, None), peer)
            if time.monotonic() >= due:
                for call in calls.values():
                    call.tick(due, extra_ms / 1000 if len(calls) > most_calls else 0)
                due += _TICK_S


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
