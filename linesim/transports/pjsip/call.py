"""A call that PJSIP signals. Its engine shows us every message, from which we learn how the call stands.

The way in, for calls that PJSIP signals.

What the messages of a call have shown so far, and so why it was not answered.

The process that an engine runs in, seen from its call.
"""

import asyncio
import contextlib
import errno
import json
import socket
import sys
from collections.abc import AsyncIterator
from importlib.util import find_spec

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.line.codecs import CODECS
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Connection, Inbound, Target
from linesim.transports.pjsip.protocol import LINGER_S, DialRequest, EngineEvent, encode_line
from linesim.transports.sip import call, failures, server_location, transport
from linesim.transports.sip.call import SipConnection, wait_for_event
from linesim.transports.sip.destination import SipDestination, call_destination, party_name, preferred_codec
from linesim.transports.sip.events import ReferReceived, RemoteHangup, RequestRejected, SessionFailed
from linesim.transports.sip.media import MediaSession
from linesim.transports.sip.message import SipRequest, SipResponse, parse_message
from linesim.transports.sip.offer_answer import NegotiationError
from linesim.transports.sip.syntax import NameAddr, SipSyntaxError, printable
from linesim.transports.sip.transactions import TRANSACTION_TIMEOUT_S
from linesim.transports.sip.transport import SipPeer

_EXIT_S = LINGER_S + 1.5

CODEC_NAMES = ("pcmu", "pcma", "g722", "gsm")
"""PJSIP hangs up on a codec that it lacks itself. These are in every usual build."""

_MAX_CALLS = 16


class _CallProgress:
    def __init__(self, plan: SipDestination, peer: SipPeer) -> None:
        self.peer = peer
        self.call_id: str | None = None
        self.request: SipRequest | None = None
        """The far end's latest."""
        self.sdp = b""
        """The latest answer to our INVITE. After a reliable 183 (RFC 3262), the 200 need not repeat it."""
        self.merged_with = False
        self._plan = plan
        self._response: SipResponse | None = None
        self._rang = False

    @property
    def picked_up(self) -> bool:
        return self._response is not None and 200 <= self._response.status < 300

    def received(self, message: SipRequest | SipResponse) -> bool:
        """False for a message that is no news: another call's, or one that was repeated or overtaken."""
        if message.call_id != self.call_id:
            return False
        if isinstance(message, SipRequest):
            self.request = message
            return True
        if message.cseq.method not in ("INVITE", "UPDATE") or self._is_stale(message):
            return False
        self._response, self._rang = message, self._rang or 100 < message.status < 200
        self.sdp = message.sdp or self.sdp
        return message.status < 300

    def timed_out(self, waited_s: float) -> CallFailed:
        if self._response is None:
            return failures.no_response(self.peer, waited_s)
        return failures.unanswered(self.peer, waited_s, rang=self._rang)

    def failure(self, cause: str) -> CallFailed:
        """`cause` is PJSIP's status and phrase, which it makes up where the far end gave none."""
        if self._response is not None and self._response.status >= 300:
            return failures.rejected(self._response, self.peer, self._plan)
        status, _, phrase = printable(cause, 100).partition(" ")
        if status == "408":
            return self.timed_out(TRANSACTION_TIMEOUT_S)
        if self._response is not None:
            return failures.connection_lost(self.peer, OSError(phrase))
        refused = "refused" in phrase.lower()
        return failures.unreachable(
            self.peer, OSError(errno.ECONNREFUSED, phrase) if refused else OSError(phrase)
        )

    def _is_stale(self, response: SipResponse) -> bool:
        if (last := self._response) is None:
            return False
        return response.cseq.number < last.cseq.number + (last.status >= 200)


class EngineProcess:
    def __init__(
        self, process: asyncio.subprocess.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process, self._reader, self._writer = process, reader, writer
        self.hung_up = False

    @classmethod
    async def start(cls) -> "EngineProcess":
        """In a session of its own, so that Ctrl-C leaves it the time to hang up. Raises `OSError`."""
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as cleanup:
            cleanup.enter_context(ours)
            reader, writer = await asyncio.open_connection(sock=ours)
            cleanup.callback(writer.close)
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "linesim.transports.pjsip.engine", str(theirs.fileno())),
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
                start_new_session=True,
            )
            cleanup.pop_all()
        return cls(process, reader, writer)

    def tell(self, what: DialRequest | str | None) -> None:
        if not self.hung_up:
            self._writer.write(encode_line(what))

    async def news(self) -> AsyncIterator[EngineEvent]:
        """Until the process ends."""
        with contextlib.suppress(OSError):
            while (text := await self._reader.readline()).endswith(b"\n"):
                yield EngineEvent(*json.loads(text))

    def hang_up(self) -> None:
        self.hung_up = True
        with contextlib.suppress(OSError):
            self._writer.write_eof()

    async def stop(self) -> int:
        """Hangs up, and gives the exit status. A process that takes too long is killed."""
        self.hang_up()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_S):
                return await self._process.wait()
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        return await self._process.wait()

    def close(self) -> None:
        self._writer.close()


class PjsipCall(SipConnection):
    def __init__(self, target: Target, plan: SipDestination) -> None:
        super().__init__(target.settings.model_copy(update={"srtp": "off"}), "the agent hung up")
        self._target, self._plan = target, plan
        self._engine: EngineProcess | None = None
        self._engine_task: asyncio.Task[None] | None = None

    async def open(self, inbound: Inbound) -> None:
        deadline = now() + self._target.answer_timeout_s
        host, peer = await server_location.try_servers(self._plan.first_hop, deadline, self._locate)
        self._raise_if_failed()  # it may have been closed meanwhile
        media, progress = self._open_media(host, peer, inbound), _CallProgress(self._plan, peer)
        order = self._order(host, peer, media.offer(preferred_codec(self._target)))
        self._engine_task = asyncio.create_task(self._follow(order, progress, media, inbound))
        await wait_for_event(self._setup_done, deadline - now())
        if progress.call_id is None:
            self._break(_engine_failure("did not dial in time"))
        self._fail(progress.timed_out(self._target.answer_timeout_s))
        self._raise_if_failed()
        await self._wait_for_media_address()

    async def close(self) -> None:
        await super().close()
        if self._engine is not None:
            await self._engine.stop()
        if self._engine_task is not None:
            await asyncio.shield(self._engine_task)

    def _hang_up(self) -> None:
        if self._engine is not None:
            self._engine.hang_up()

    async def _locate(self, server: server_location.HostPort, deadline: float) -> tuple[str, SipPeer]:
        """The one address to bind, and the first hop's."""
        try:
            async with asyncio.timeout_at(deadline):
                peer = SipPeer(
                    await transport.resolve_host(server[0]), server[1], self._plan.first_hop.transport
                )
        except OSError as error:
            raise server_location.down(failures.unknown_host(server[0], error)) from None
        try:
            host, remote_host = transport.probe_route(peer.host, peer.port)
        except OSError as error:
            raise server_location.down(failures.unreachable(peer, error)) from None
        return host, peer._replace(host=remote_host)

    def _order(self, host: str, peer: SipPeer, offer: bytes) -> DialRequest:
        """A route marked `hide` is followed and never written, which spares PJSIP a look-up of its own."""
        plan, public_host = self._plan, self._settings.public_address or host
        caller = plan.caller(public_host)
        asserted = [("P-Asserted-Identity", f"<{caller}>")] if plan.asserts_identity else []
        return DialRequest(
            uri=str(plan.uri),
            caller=caller,
            transport=peer.transport,
            host=host,
            public_host=public_host,
            routes=[f"<sip:{peer.host}:{peer.port};transport={peer.transport};lr;hide>", *plan.routes],
            headers=[(CALL_ID_HEADER, self._target.call_id), *asserted, *plan.headers],
            credentials=(plan.credentials.username, plan.credentials.password) if plan.credentials else None,
            offer=offer.decode(),
        )

    async def _follow(
        self, order: DialRequest, progress: _CallProgress, media: MediaSession, inbound: Inbound
    ) -> None:
        try:
            engine = self._engine = await EngineProcess.start()
        except OSError as error:
            self._break(_engine_failure(f"could not be started ({error.strerror})"))
            return
        with contextlib.closing(engine):
            engine.tell(None if self._failure else order)
            async for news in engine.news():
                if news.kind in ("sent", "received"):
                    self._on_message(news, progress, media, inbound)
                else:
                    self._on_news(news, progress, media, engine)
            status = await engine.stop()
        if not progress.merged_with:
            self._break(_engine_failure(f"stopped with status {status}"))

    def _on_message(
        self, news: EngineEvent, progress: _CallProgress, media: MediaSession, inbound: Inbound
    ) -> None:
        data = news.text.encode(errors="surrogateescape")
        call.trace_message(self._target, inbound, "sent" if news.kind == "sent" else "received", data)
        try:
            message = parse_message(data)
        except SipSyntaxError:
            return
        if news.kind == "received":
            if progress.received(message):
                self._on_received(message, progress, media)
        elif progress.call_id is None and isinstance(message, SipRequest):
            progress.call_id = inbound.identity["sip_call_id"] = message.call_id
            inbound.identity |= {"from": party_name(message.from_), "to": party_name(message.to)}

    def _on_received(
        self, message: SipRequest | SipResponse, progress: _CallProgress, media: MediaSession
    ) -> None:
        if media.remote_media is not None:
            if message.sdp and (isinstance(message, SipResponse) or message.method == "ACK"):
                self._take_later_answer(message.sdp, media)
        elif isinstance(message, SipResponse) and 100 < message.status < 200:
            self._note_once("ringing")
            if message.sdp:
                media.apply_early_media(message.sdp)
                self._note_once("early_media")

    def _on_news(
        self, news: EngineEvent, progress: _CallProgress, media: MediaSession, engine: EngineProcess
    ) -> None:
        match news.kind:
            case "confirmed" if not self._setup_done.is_set():
                self._on_answer(progress, media)
            case "offer":
                engine.tell(media.reoffer().decode())
            case "answer":
                engine.tell(self._reanswer(progress.request, media))
            case "transfer" if progress.request is not None:
                with contextlib.suppress(SipSyntaxError):
                    self.handle(ReferReceived(NameAddr.parse(progress.request.headers.one("Refer-To")).uri))
            case "ended":
                self._on_end(news.text, progress, media)
            case "failed":
                progress.merged_with = True
                self._break(_engine_failure(f"failed ({printable(news.text, 200)})"))

    def _on_answer(self, progress: _CallProgress, media: MediaSession) -> None:
        try:
            media.take_answer(progress.sdp)
        except NegotiationError as refusal:
            self._fail(CallFailed(f"the agent at {progress.peer} picked up, but {refusal}", "answer"))
        self._setup_done.set()

    def _on_end(self, cause: str, progress: _CallProgress, media: MediaSession) -> None:
        progress.merged_with = True
        if not self._setup_done.is_set():
            if progress.picked_up:  # PJSIP could not use the answer, and our reason says more than its own
                self._on_answer(progress, media)
            self._fail(progress.failure(cause))
        if progress.request is not None and progress.request.method == "BYE":
            self.handle(RemoteHangup())
        elif self._engine is not None and not self._engine.hung_up:
            self.handle(SessionFailed(f"PJSIP ended the call ({printable(cause, 100)})"))

    def _reanswer(self, request: SipRequest | None, media: MediaSession) -> str | None:
        codecs = [CODECS[name] for name in CODEC_NAMES if name in CODECS]
        if request is None or media.remote_media is None:
            return None
        try:
            return media.reanswer(request.sdp, codecs).decode()
        except NegotiationError:
            self.handle(RequestRejected(request.method))
            return None

    def _take_later_answer(self, sdp: bytes, media: MediaSession) -> None:
        try:
            media.take_answer(sdp)
        except NegotiationError as refusal:
            self.handle(SessionFailed(f"the far end changed the call, but {refusal}"))

    def _break(self, reason: str) -> None:
        self._fail(CallFailed(f"{reason}.", "connect"))
        self.handle(SessionFailed(reason))


def _engine_failure(what: str) -> str:
    return f"the pjsua2 engine {what}. This is no fault of the agent's: try --sip-stack builtin"


def call_limit() -> int:
    """How many calls may run at once. Each has a process of its own, whatever limit PJSIP was built with."""
    return _MAX_CALLS


def connect(target: Target) -> Connection:
    """Checks the address and the settings, with no I/O and no running loop. Raises `LinesimError`."""
    if find_spec("pjsua2") is None:
        raise LinesimError("pjsua2 is not installed. Run pip install '.[pjsua2]' in linesim's checkout.")
    if target.address.lower().startswith("answer:"):
        raise _unsupported("take calls")
    plan = call_destination(target)
    _check_supported(target, plan)
    return PjsipCall(target, plan)


def _check_supported(target: Target, plan: SipDestination) -> None:
    codec = preferred_codec(target)
    if plan.first_hop.transport == "tls":
        raise _unsupported("use TLS")
    if target.settings.srtp not in (None, "off"):
        raise _unsupported("use SRTP")
    if ":" in plan.first_hop.host + (target.settings.public_address or ""):
        raise _unsupported("use IPv6")
    if codec.rtp_name and codec.name not in CODEC_NAMES:
        raise _unsupported(f"negotiate {codec.name}")


def _unsupported(what: str) -> LinesimError:
    return LinesimError(f"the pjsua2 engine cannot {what}. Use --sip-stack builtin.")
