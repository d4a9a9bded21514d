"""A harness for whole calls over loopback sockets on injected time, with scripted far ends."""

import asyncio
import contextlib
import functools
import inspect
import random
import socket
import sys

import numpy as np
import pytest

from linesim.clock import now
from linesim.config.agent import AgentConfig
from linesim.line.network import Packet
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.sip.connect import connect
from linesim.transports.sip.incoming import SipServer
from linesim.transports.sip.message import SipRequest, StreamFramer, parse_message
from tests.support import virtual
from tests.transports.sip.messages import SDP, reply

HOST = "127.0.0.1"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs ICMP errors or /proc")


def on_virtual_time(test):
    """Run the test on injected time, with a `harness` argument that closes whatever it opened."""

    async def scenario(**arguments):
        async with contextlib.AsyncExitStack() as stack:
            await test(Harness(stack), **arguments)

    def run(**arguments):
        virtual.run(scenario(**arguments))

    run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return functools.wraps(test)(run)


def run_in_real_time(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 100))


class ScriptedPeer(asyncio.DatagramProtocol):
    """A UDP socket through which a test plays the far end."""

    def connection_made(self, transport):
        self.transport, self.port = transport, transport.get_extra_info("sockname")[1]
        self.received = asyncio.Queue()

    def datagram_received(self, data, source):
        self.source = source
        self.received.put_nowait(data)

    def send(self, data, port=None):
        self.transport.sendto(data, (HOST, port) if port else self.source)

    async def answer(self, media, extra=""):
        """Answer the next call, and return its INVITE."""
        self.invite, self.sequence = await self.expect("INVITE"), 0
        self.send(reply(self.invite, "200 OK", extra=extra, body=sdp_of(media)))
        await self.expect("ACK")
        return self.invite

    def ask(self, method, extra="", body=b""):
        """Send a request within the call that was answered. An ACK takes the last request's CSeq number."""
        self.sequence += method != "ACK"
        head = self.invite.headers
        self.send(
            f"{method} sip:linesim@{HOST} SIP/2.0\r\n"
            f"Via: SIP/2.0/UDP {HOST}:{self.port};branch=z9hG4bK{method}{self.sequence}\r\n"
            f"From: {head.get('To')};tag=far\r\nTo: {head.get('From')}\r\nCall-ID: {self.invite.call_id}\r\n"
            f"CSeq: {self.sequence} {method}\r\nContent-Length: {len(body)}\r\n{extra}\r\n".encode()
            + body
        )

    async def expect(self, name):
        """Return the next message with that method or status."""
        while True:
            if not (data := await self.received.get()).strip():
                continue  # It is a keep-alive.
            message = parse_message(data)
            if name == (message.method if isinstance(message, SipRequest) else message.status):
                return message


class ScriptedStreamPeer(ScriptedPeer):
    """The same far end over TCP or TLS, one connection at a time."""

    def __init__(self):
        self.received = asyncio.Queue()

    async def serve(self, reader, writer):
        self.writer, framer = writer, StreamFramer()
        while data := await reader.read(4096):
            for message in framer.feed(data):
                self.received.put_nowait(message)

    def send(self, data):
        self.writer.write(bytes(parse_message(data)))  # which states its length


class LossyRelay(ScriptedPeer):
    """A proxy that stays on one call's path by Record-Route, and drops a fifth of the messages."""

    def __init__(self, server_port, seed):
        self.server, self.chance, self.lost = (HOST, server_port), random.Random(seed), 0

    def datagram_received(self, data, source):
        if source != self.server:
            self.source = source
        if data.startswith(b"INVITE"):
            data = data.replace(b"\r\n", f"\r\nRecord-Route: <sip:{HOST}:{self.port};lr>\r\n".encode(), 1)
        if self.chance.random() < 0.2:
            self.lost += 1
        else:
            self.transport.sendto(data, self.source if source == self.server else self.server)


class _Forwarder(asyncio.DatagramProtocol):
    def __init__(self, forward):
        self.datagram_received = forward


class NatRelay:
    """A NAT to one server. What is sent to `port` leaves from `outside`, and 30 s of silence close the path."""

    def __init__(self, server_port):
        self.server, self.passed_inwards = (HOST, server_port), []

    def outwards(self, data, source):
        self.client, self.last_sent = source, now()
        self.outer.sendto(data, self.server)

    def inwards(self, data, source):
        if source == self.server and now() - self.last_sent < 30:
            self.passed_inwards.append(data)
            self.inner.sendto(data, self.client)


@contextlib.asynccontextmanager
async def nat_relay(server_port):
    nat, bind = NatRelay(server_port), asyncio.get_running_loop().create_datagram_endpoint
    nat.inner, _ = await bind(lambda: _Forwarder(nat.outwards), (HOST, 0))
    nat.outer, _ = await bind(lambda: _Forwarder(nat.inwards), ("127.0.0.2", 0))
    nat.port, nat.outside = nat.inner.get_extra_info("sockname")[1], nat.outer.get_extra_info("sockname")
    with contextlib.closing(nat.inner), contextlib.closing(nat.outer):
        yield nat


class Harness:
    def __init__(self, stack):
        self._stack = stack
        self.notes = []
        self.ringing = asyncio.Queue()
        self.ours = Inbound(8000, lambda kind, facts: self.notes.append((kind, *facts.values())))
        self.theirs = Inbound(8000)

    async def far(self, protocol=None, host=HOST):
        loop = asyncio.get_running_loop()
        transport, far = await loop.create_datagram_endpoint(lambda: protocol or ScriptedPeer(), (host, 0))
        self._stack.callback(transport.close)
        return far

    async def far_stream(self, tls=None):
        far = ScriptedStreamPeer()
        far.port = await self.serve(far.serve, tls)
        return far

    async def serve(self, handler, tls=None):
        async def until_cancelled(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
                await handler(reader, writer)

        server = await asyncio.start_server(until_cancelled, HOST, 0, ssl=tls)
        self._stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    def dead_stream_port(self):
        holder = self._stack.enter_context(socket.socket())
        holder.bind((HOST, 0))
        return holder.getsockname()[1]

    def dead_port(self):
        """Return a closed UDP port. A socket connected to itself refuses all others, and reserves the port."""
        holder = self._stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        holder.bind((HOST, 0))
        holder.connect(holder.getsockname())
        return holder.getsockname()[1]

    async def server(self, on_call=None):
        server = await SipServer.listen(HOST, 0, on_call or self.ringing.put_nowait, tcp=True)
        self._stack.push_async_callback(server.close)
        return server

    def dial(self, to, call_id="call-1", settings=None, inbound=None, make=connect, **options):
        address = to if isinstance(to, str) else f"sip:agent@{HOST}:{to.port}"
        call = make(Target(address, call_id, settings=AgentConfig(**settings or {}), **options))
        self._stack.push_async_callback(call.close)
        opening = asyncio.create_task(call.open(inbound or self.ours))
        opening.add_done_callback(
            lambda task: task.cancelled() or task.exception()
        )  # not every test awaits it
        return call, opening

    async def answered(self, extra="", **options):
        """Return a call that a scripted far end has answered, that far end, and its audio socket."""
        far, media = await self.far(), await self.far()
        call, opening = self.dial(far, **options)
        await far.answer(media, extra)
        await opening
        return call, far, media

    def noted(self, kind):
        return [note[-1] for note in self.notes if note[0] == kind]

    async def connect(self, to, **options):
        placed, opening = self.dial(to, **options)
        taken = await self.ringing.get()
        self._stack.push_async_callback(taken.close)
        await asyncio.gather(opening, taken.open(self.theirs))
        return placed, taken


async def failure(opening):
    with pytest.raises(CallFailed) as caught:
        await opening
    return caught.value


async def speak(call, level):
    call.send(Packet(call.wire.codec.encoder().encode(np.full(160, level, np.float32))[0], call.wire.codec))
    await asyncio.sleep(0.02)


def loudest(inbound):
    return pytest.approx(inbound.track.take(inbound.track.end)[0].max(initial=0), abs=0.02)


def sdp_of(far):
    return SDP.replace(b"4000", b"%d" % far.port)
