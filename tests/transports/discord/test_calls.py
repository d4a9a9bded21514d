"""Whole calls through the stand-in, on injected time."""

import asyncio
import itertools

import pytest

from linesim.audio.files import read_channel
from linesim.audio.levels import active_level_dbov
from linesim.line.conditions import Line
from linesim.transports.rtp.packet import HEADER
from tests.support import virtual
from tests.support.discord_server.accounts import BYSTANDER, CALLER, TOKENS
from tests.support.far_end import call
from tests.support.stand_ins import stand_in

QUESTION, GREETING, ANSWER = "What time do you close?", "Hello, how can I help?", "We close at ten."
SILENCE_FRAME = b"\xf8\xff\xfe"


def placed(folder, platform, behave, steps=(QUESTION,), line=None, **golden):
    """The agent sends nothing between its sentences, as agents on Discord do."""
    golden["input"] = list(steps)
    record = virtual.run(call(folder, behave, golden, line=line, idle=None, transport=platform))
    assert platform.open_sessions == 0
    return record


async def answer(far):
    await asyncio.sleep(0.2)
    await far.say(GREETING)
    await far.pause_after_caller(1)
    await far.say(ANSWER)


def sent_by(platform, user):
    """Returns the sequence number, the timestamp and the payload of each of the user's packets."""
    packets = platform.server.voice.client_of(user).packets
    return [(*HEADER.unpack(header)[2:4], payload) for header, payload in packets]


def test_the_caller_sends_only_while_it_speaks_and_its_lost_packets_leave_gaps(tmp_path):
    platform = stand_in("discord")
    record = placed(tmp_path, platform, answer, line=Line(packet_loss=0.2))
    assert record.verdict == "held"
    assert record.latencies_ms == pytest.approx([1020], abs=70)
    sent, turn, delivered = sent_by(platform, CALLER), record.turn("caller", 1), record.line.delivered
    assert [payload for *_, payload in sent[-5:]] == [SILENCE_FRAME] * 5
    assert all(payload.endswith(b"\xfa\xfa") for *_, payload in sent[:-5])
    assert len(sent) - 5 == delivered.packets - delivered.packets_lost
    assert delivered.packets * 20 == pytest.approx(turn.end_ms - turn.start_ms + 200, abs=100)
    gaps = sum(after[0] - before[0] - 1 for before, after in itertools.pairwise(sent))
    assert gaps == pytest.approx(delivered.packets_lost, abs=2) and gaps > 5


def test_an_agent_with_no_greeting_holds_once_the_golden_follows_the_advice(tmp_path):
    async def behave(far):
        await far.pause_after_caller(1)
        await far.say(ANSWER)

    waiting = placed(tmp_path / "waiting", stand_in("discord"), behave)
    assert (waiting.verdict, waiting.stopped.cause) == ("not_judged", "no_media")
    assert "set `greeting: false`" in waiting.stopped.reason and "firewall" not in waiting.stopped.reason
    assert placed(tmp_path / "speaking", stand_in("discord"), behave, greeting=False).verdict == "held"


def test_transmit_speech_keeps_the_noise_out_of_the_callers_pauses(tmp_path):
    platform = stand_in("discord", transport_settings={"transmit": "speech"})

    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(1)
        await far.say(ANSWER)

    record = placed(tmp_path, platform, behave, line=Line(snr_db=12))
    assert record.verdict == "held" and record.line.delivered.snr_db == pytest.approx(12, abs=2)
    assert len(sent_by(platform, CALLER)) * 20 < record.duration_ms / 2


def test_an_aside_comes_from_the_second_bot_at_full_level_and_is_in_the_recording(tmp_path):
    platform, counts = stand_in("discord", variables={"DISCORD_ASIDE_TOKEN": TOKENS[BYSTANDER]}), []

    async def behave(far):
        await answer(far)
        counts.append((len(sent_by(platform, CALLER)), len(sent_by(platform, BYSTANDER))))

    record = placed(tmp_path, platform, behave, [QUESTION, {"aside": "Have you seen my keys?"}])
    aside = record.turn("caller", 2)
    assert record.verdict == "held"
    assert counts == [(len(sent_by(platform, CALLER)), 0)]
    assert len(sent_by(platform, BYSTANDER)) * 20 == pytest.approx(
        aside.end_ms - aside.start_ms + 300, abs=120
    )
    recorded = read_channel(tmp_path / record.recording, 0, aside.start_ms, aside.end_ms)
    assert active_level_dbov(recorded) == pytest.approx(-26, abs=3)


def test_speech_that_cannot_be_decrypted_is_not_the_agents_fault(tmp_path):
    platform = stand_in("discord")

    async def behave(far):
        await far.say(GREETING)
        await far.pause_after_caller(1)
        platform.server.voice.alter = lambda sender, payload: bytes([payload[0] ^ 1]) + payload[1:]
        await far.say(ANSWER)

    record = placed(tmp_path, platform, behave)
    assert (record.verdict, record.stopped.cause) == ("not_judged", "fault")
    assert "could not be decrypted" in record.stopped.reason


def test_a_voice_server_that_goes_quiet_is_noticed_before_the_agent_is_blamed(tmp_path):
    platform = stand_in("discord")

    async def behave(far):
        await far.say(GREETING)
        await far.caller_starts()
        platform.server.voice.client_of(CALLER).acknowledges = False

    record = placed(tmp_path, platform, behave)
    assert (record.verdict, record.stopped.cause) == ("not_judged", "fault")
    assert "heartbeats" in record.stopped.reason
