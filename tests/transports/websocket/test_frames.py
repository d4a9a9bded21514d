"""Our own framing agrees with the library's, and audio that is collected unparsed is what parsing would give."""

import asyncio
import base64
import contextlib
import json
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from websockets.asyncio.client import ClientConnection
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, Side
from websockets.server import ServerProtocol
from websockets.uri import parse_uri

from linesim.transports.websocket.collector import AudioCollector
from linesim.transports.websocket.frames import DirectConnection, encode_frame
from linesim.transports.websocket.signals import decode_audio
from tests.support import virtual


def frame(opcode, data, fin=True, mask=False):
    return Frame(opcode, data, fin).serialize(mask=mask)


TEXTS = st.text(max_size=200).map(lambda text: frame(Opcode.TEXT, text.encode()))
BINARIES = st.sampled_from([0, 1, 125, 126, 320, 40_000, 70_000]).map(
    lambda size: frame(Opcode.BINARY, bytes(size))
)
ODD = [
    frame(Opcode.PING, b"are you there"),
    frame(Opcode.TEXT, b"in ", fin=False) + frame(Opcode.PING, b"") + frame(Opcode.CONT, b"parts"),
    frame(Opcode.TEXT, b"unfinished", fin=False),
    frame(Opcode.BINARY, frame(Opcode.TEXT, b"a frame in a frame")),
    frame(Opcode.TEXT, b"\xff is not UTF-8"),
    frame(Opcode.TEXT, b"masked", mask=True),
    frame(Opcode.CLOSE, b"\x03\xe8bye"),
    b"\x81\x7e\x00\x04long",  # Its length has more bytes than it needs.
    b"\xc1\x02no",  # A reserved bit is set.
]


async def read_with(kind, frames, cuts, pauses=True):
    """Return the messages, how the connection closed, and how many of the messages came through the callback."""
    connection, messages, direct = kind(ClientProtocol(parse_uri("ws://127.0.0.1/"))), [], []
    connection.connection_made(Mock(is_closing=lambda: False))
    request = connection.protocol.connect()
    connection.protocol.send_request(request)
    response = ServerProtocol().accept(request).serialize()
    if kind is DirectConnection:
        connection.deliver_to(lambda data: (messages.append(data), direct.append(data)), binary_is_text=False)

    async def receive():
        with contextlib.suppress(ConnectionClosed):
            while True:
                message = await connection.recv()
                await asyncio.sleep(0)
                messages.append(message)

    data, ends = response + b"".join(frames), [len(response)]
    for each in frames:
        ends.append(ends[-1] + len(each))
    stops = sorted({len(data), *(max(ends[index % len(ends)] + shift, 1) for index, shift in cuts)})
    reading = asyncio.create_task(receive())
    for start, stop in zip([0, *stops], stops, strict=False):
        if data[start:stop]:
            connection.data_received(data[start:stop])
        if pauses:
            await asyncio.sleep(0.001)
    await asyncio.sleep(0.001)
    connection.connection_lost(None)
    await reading
    return messages, (connection.protocol.close_rcvd, connection.protocol.close_sent), len(direct)


@settings(max_examples=60, deadline=None)
@given(
    st.lists(TEXTS | TEXTS | BINARIES | st.sampled_from(ODD), max_size=8),
    st.lists(st.tuples(st.integers(0, 8), st.sampled_from([0, 0, 0, -3, -1, 1, 2, 4])), max_size=12),
)
@example([ODD[3]], [(0, 0), (0, 2)])
@example([ODD[6], frame(Opcode.TEXT, b"too late")], [(0, 0), (1, 0)])
@example([ODD[2], frame(Opcode.TEXT, b"out of turn")], [(0, 0), (1, 0)])
def test_any_frames_in_any_pieces_are_read_as_the_library_reads_them(frames, cuts):
    ours, theirs = (
        virtual.run(read_with(kind, frames, cuts)) for kind in (DirectConnection, ClientConnection)
    )
    assert ours[:2] == theirs[:2]


@pytest.mark.parametrize(("pauses", "direct"), [(True, 2), (False, 0)])
def test_a_plain_frame_wakes_no_task_unless_it_would_overtake_a_message(pauses, direct):
    frames = [ODD[1], frame(Opcode.TEXT, b"one"), frame(Opcode.BINARY, b"two")]
    messages, _, count = virtual.run(read_with(DirectConnection, frames, [(0, -3), (1, 0), (2, 0)], pauses))
    assert (messages, count) == (["in parts", "one", b"two"], direct)


@pytest.mark.parametrize("masked", [True, False])
def test_the_library_reads_our_frames(masked):
    reader = Protocol(Side.SERVER if masked else Side.CLIENT)
    for size in (0, 125, 126, 65_535, 65_536):
        reader.receive_data(
            encode_frame(b"\x07" * size, masked=masked) + encode_frame("é" * size, masked=masked)
        )
        read = [(each.opcode, each.data, each.fin) for each in reader.events_received()]
        assert read == [(Opcode.BINARY, b"\x07" * size, True), (Opcode.TEXT, "é".encode() * size, True)]
    assert (encode_frame("a", masked=masked) != encode_frame("a", masked=masked)) == masked


def media(audio, **more):
    return json.dumps({"event": "media", **more, "media": {"payload": base64.b64encode(audio).decode()}})


def taught(message, audio):
    collector = AudioCollector(SimpleNamespace(timestamp=b"", arrivals=list))
    collector.learn(message, audio)
    return collector


@settings(max_examples=150, deadline=None)
@given(st.binary(min_size=20, max_size=20), st.integers(0, 70), st.text('A/=\\",}é\n', max_size=3))
def test_a_changed_message_is_collected_only_if_it_is_the_same_but_for_its_audio(audio, at, inserted):
    collector, plain = taught(media(bytes(20)), bytes(20)), media(audio)
    changed = plain[:at] + inserted + plain[at + len(inserted) :]
    frames = [encode_frame(each, masked=False) for each in (plain, changed, plain)]
    rest, (payloads, _) = collector.collect(b"".join(frames)), collector.take()
    if rest:
        assert changed != plain and (payloads, rest) == ([audio], frames[1] + frames[2])
    else:
        message = json.loads(changed)
        assert payloads == [audio, decode_audio(message["media"].pop("payload")).payload, audio]
        assert message == {"event": "media", "media": {}}


@pytest.mark.parametrize(
    "message",
    [media(b"\xff" * 3, copy="////"), media(b"\xff" * 3).replace("/", "\\/"), b"header" + b"\xff" * 3],
    ids=["the audio twice", "escaped", "binary with a header"],
)
def test_nothing_is_collected_if_the_place_of_the_audio_is_not_certain(message):
    data = encode_frame(message, masked=False)
    assert taught(message, b"\xff" * 3).collect(data) == data


def test_raw_audio_is_collected_whole_and_within_a_limit():
    collector, data = taught(bytes(320), bytes(320)), encode_frame(b"\x01" * 320, masked=False)
    assert collector.collect(data[:-1]) == data[:-1]
    assert collector.collect(data * 300) == data * 100
    assert collector.take()[0] == [b"\x01" * 320] * 200
