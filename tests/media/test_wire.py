"""Tests the line by the packets that reach the far end's socket."""

import asyncio
import socket
import struct

import numpy as np
import pytest
import soundfile

from linesim.audio.levels import SPEECH_DBOV, level_dbov
from linesim.line.codecs import PCMU
from linesim.line.conditions import Line
from linesim.transports.rtp import stream
from linesim.transports.rtp.rtcp import is_rtcp
from tests.caller.test_calls import replying
from tests.support import virtual
from tests.support.far_end import call

HEADLINE = Line(snr_db=12, packet_loss=0.05)
GOLDEN = {"input": ["What time do you close tonight?", "And on Sunday, is it the same?"]}


@pytest.fixture
def arrivals(monkeypatch):
    """Collect the RTP datagrams that each socket reads, by port, in the order in which the ports were bound."""
    taken = {}

    class Counting(socket.socket):
        def recvmsg(self, *sizes):
            data, *rest = super().recvmsg(*sizes)
            if not is_rtcp(data):
                taken[self.getsockname()[1]].append(data)
            return data, *rest

    def bind(*arguments, real=stream.bind_port_pair):
        media, control = real(*arguments)
        bound = Counting(fileno=media.detach())
        bound.setblocking(False)
        taken[bound.getsockname()[1]] = []
        return bound, control

    monkeypatch.setattr(stream, "bind_port_pair", bind)
    return taken


def timed(delay_s):
    async def behave(far):
        await far.say("Hello, how can I help?")
        for _ in GOLDEN["input"]:
            await asyncio.sleep(4.4 + delay_s)
            await far.say("We close at ten.")

    return behave


@pytest.mark.parametrize("seed", range(4))
def test_missing_numbers_equal_packets_lost_and_the_noise_is_as_asked(tmp_path, arrivals, seed):
    record = virtual.run(call(tmp_path, timed(1), GOLDEN, line=HEADLINE, seed=seed))
    datagrams = list(arrivals.values())[1]
    numbers = [struct.unpack_from("!H", data, 2)[0] for data in datagrams]
    delivered = record.line.delivered
    assert numbers[-1] - numbers[0] + 1 == delivered.packets
    assert delivered.packets - len(set(numbers)) == delivered.packets_lost > 0

    spoken = [range(turn.start_ms - 100, turn.end_ms + 100) for turn in record.turns_of("caller")]
    at_ms = [record.answered_ms + 20 * (number - numbers[0]) for number in numbers]
    between = [
        data[12:] for data, ms in zip(datagrams, at_ms, strict=True) if not any(ms in s for s in spoken)
    ]
    assert SPEECH_DBOV - level_dbov(PCMU.decoder().decode(b"".join(between))) == pytest.approx(12, abs=1)
    assert delivered.snr_db == pytest.approx(12, abs=0.5)


def test_one_seed_degrades_the_same_words_however_fast_the_agent_answers(tmp_path):
    def steps(name, delay_s, seed):
        record = virtual.run(call(tmp_path / name, timed(delay_s), GOLDEN, line=HEADLINE, seed=seed))
        left = soundfile.read(tmp_path / name / record.recording, dtype="int16")[0][:, 0]
        turns = record.turns_of("caller")
        audio = [left[(turn.start_ms + 40) * 8 : turn.end_ms * 8] for turn in turns]
        return turns[1].start_ms, audio, [[ms - turn.start_ms for ms in turn.lost_ms] for turn in turns]

    quick, slow, other = steps("a", 0.7, 7), steps("b", 2.33, 7), steps("c", 0.7, 8)
    assert slow[0] > quick[0]
    assert all(map(np.array_equal, quick[1], slow[1])) and quick[2] == slow[2]
    assert not any(map(np.array_equal, quick[1], other[1])) and quick[2] != other[2]


def test_a_clean_line_reports_no_noise_rather_than_zero(tmp_path):
    delivered = virtual.run(call(tmp_path, replying(), GOLDEN, line=Line(codec="pcma"))).line.delivered
    assert (delivered.snr_db, delivered.packets_lost, delivered.codec) == (None, 0, "pcma")
