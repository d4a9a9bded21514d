"""Tests SIP over TCP and TLS."""

import asyncio
import contextlib
import itertools
import ssl

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from linesim.transports.sip import transport
from linesim.transports.sip.message import MAX_MESSAGE_BYTES, StreamFramer, parse_message
from linesim.transports.sip.syntax import SipSyntaxError
from tests.transports.sip.harness import HOST, failure, loudest, on_virtual_time, speak
from tests.transports.sip.messages import INVITE, damaged, reply, request

WHOLE = bytes(parse_message(INVITE))
SENSELESS = {
    "endless": b"x" * 100_000,
    "endless-headers": b"INVITE sip:a@b SIP/2.0\r\n" + b"A: b\r\n" * 10_000,
    "http": b"HTTP/1.1 400 Bad Request\r\n\r\n",
    "huge-body": request("OPTIONS", extra="l: 999999999\r\n"),
    "negative-body": request("OPTIONS", extra="l: -1\r\n"),
}


def tcp_address(far):
    return f"sip:agent@{HOST}:{far.port};transport=tcp"


def server_tls_context(folder, name):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(name).configure_cert(context)
    return context


@given(st.lists(st.integers(0, 2 * len(WHOLE) + 6)))
def test_messages_are_found_wherever_the_stream_is_cut(cuts):
    data, framer, edges = b"\r\n" + WHOLE + b"\r\n\r\n" + WHOLE, StreamFramer(), [0, *sorted(cuts), None]
    pieces = [data[start:end] for start, end in itertools.pairwise(edges)]
    assert [message for piece in pieces for message in framer.feed(piece)] == [WHOLE, WHOLE]


@given(damaged(WHOLE) | st.binary(min_size=1, max_size=50))
def test_an_endless_stream_is_consumed_or_refused(data):
    framer, chunk, waiting = StreamFramer(), data * (4096 // len(data)), 0
    with contextlib.suppress(SipSyntaxError):
        for _ in range(12):
            list(framer.feed(chunk))
            waiting = max(waiting, len(framer._buffer))
    assert waiting <= MAX_MESSAGE_BYTES


@pytest.mark.parametrize("caller_hangs_up", [True, False])
@on_virtual_time
async def test_a_call_over_tcp(harness, caller_hangs_up):
    placed, taken = await harness.connect(tcp_address(await harness.server()))
    await speak(placed, 0.25)
    await asyncio.sleep(4000)  # past two session timers
    await (placed if caller_hangs_up else taken).close()
    assert (harness.theirs.packets, harness.theirs.hung_up, harness.ours.hung_up) == (
        1,
        caller_hangs_up,
        not caller_hangs_up,
    )


@pytest.mark.parametrize("data", [None, *SENSELESS.values()], ids=["closed", *SENSELESS])
@on_virtual_time
async def test_a_stream_that_breaks_in_mid_call_is_no_hang_up(harness, data):
    far, media = await harness.far_stream(), await harness.far()
    _, opening = harness.dial(tcp_address(far))
    await far.answer(media)
    await opening
    far.writer.write(data) if data else far.writer.close()
    await harness.ours.ended.wait()
    assert (harness.ours.hung_up, "broke in mid-call" in harness.ours.end_reason) == (False, True)
    assert ("is not SIP" if data else "the far end closed it") in harness.ours.end_reason


@pytest.mark.parametrize(
    ("rings", "stage", "reason"),
    [(False, "connect", "before any reply"), (True, "answer", "before the agent answered")],
)
@on_virtual_time
async def test_a_stream_that_breaks_before_the_answer(harness, rings, stage, reason):
    far = await harness.far_stream()
    _, opening = harness.dial(tcp_address(far))
    invite = await far.expect("INVITE")
    if rings:
        far.send(reply(invite, "180 Ringing"))
    far.writer.close()
    error = await failure(opening)
    assert (error.stage, reason in error.reason) == (stage, True)


@on_virtual_time
async def test_nothing_listens_on_tcp(harness):
    error = await failure(harness.dial(f"sip:a@{HOST}:{harness.dead_stream_port()};transport=tcp")[1])
    assert (error.stage, "(TCP). Is the agent running?" in error.reason) == ("connect", True)


@on_virtual_time
async def test_a_server_drops_senseless_and_surplus_streams_and_its_calls_go_on(harness, monkeypatch):
    async def is_dropped(data):
        reader, writer = await asyncio.open_connection(HOST, server.port)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            writer.write(data)
            return await asyncio.wait_for(reader.read(), 10) == b""
        return True

    placed, _ = await harness.connect(tcp_address(server := await harness.server()))
    assert all([await is_dropped(data) for data in SENSELESS.values()])
    monkeypatch.setattr(transport, "MAX_STREAMS", 1)
    assert await is_dropped(b"")
    await speak(placed, 0.25)
    assert (loudest(harness.theirs), harness.theirs.ended.is_set()) == (0.25, False)


@on_virtual_time
async def test_a_call_over_tls_gives_a_sips_contact_and_plain_audio_to_an_agent_that_insists(
    harness, tmp_path
):
    far, media = await harness.far_stream(server_tls_context(tmp_path, HOST)), await harness.far()
    settings = {"ca_file": "ca.pem", "srtp": "optional"}
    _, opening = harness.dial(f"sips:agent@{HOST}:{far.port}", settings=settings, folder=tmp_path)
    first = await far.expect("INVITE")
    far.send(reply(first, "480 No", extra='Warning: 381 agent "SIPS Required"\r\n'))
    far.send(reply(await far.expect("INVITE"), "488 No"))
    second = await far.answer(media)
    await opening
    assert (b"RTP/SAVP" in first.body, b"RTP/AVP" in second.body, len(harness.noted("warning"))) == (
        True,
        True,
        1,
    )
    assert (second.via.transport, second.headers.get("Contact")[:6]) == ("TLS", "<sips:")


@pytest.mark.parametrize(
    ("name", "ca_file", "reason"),
    [
        (HOST, None, "is not trusted"),
        ("other.test", "ca.pem", "mismatch"),
        (HOST, "none.pem", "cannot be read"),
    ],
)
@on_virtual_time
async def test_a_bad_certificate_gets_no_invite(harness, tmp_path, name, ca_file, reason):
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # the server's half of the failure
    far = await harness.far_stream(server_tls_context(tmp_path, name))
    address = f"sip:agent@{HOST}:{far.port};transport=tls"
    error = await failure(harness.dial(address, settings={"ca_file": ca_file}, folder=tmp_path)[1])
    assert (error.stage, reason in error.reason, far.received.empty()) == ("connect", True, True)
    assert error.cause == ("local" if ca_file == "none.pem" else "remote")


@on_virtual_time
async def test_a_redirect_never_drops_tls(harness, tmp_path):
    far, plain = await harness.far_stream(server_tls_context(tmp_path, HOST)), await harness.far()
    _, opening = harness.dial(
        f"sips:agent@{HOST}:{far.port}", settings={"ca_file": "ca.pem"}, folder=tmp_path
    )
    far.send(
        reply(await far.expect("INVITE"), "302 Moved", extra=f"Contact: <sip:a@{HOST}:{plain.port}>\r\n")
    )
    assert ("does not use TLS" in (await failure(opening)).reason, plain.received.empty()) == (True, True)
