"""A call that PJSIP signals. The engine forwards every SIP message, and the call's state is read from those."""

import asyncio
import contextlib
import errno
import json
import socket
import sys
from collections.abc import AsyncIterator
from functools import partial
from importlib.util import find_spec

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.line.codecs import CODECS
from linesim.transports.connection import CallFailed, Connection, Inbound, Target
from linesim.transports.pjsip.protocol import LINGER_S, DialRequest, EngineEvent, encode_line
from linesim.transports.sip import failures
from linesim.transports.sip.call import SipConnection, trace_message, wait_for_event
from linesim.transports.sip.destination import SipDestination, call_destination, party_name, preferred_codec
from linesim.transports.sip.events import ReferReceived, RemoteHangup, RequestRejected, SessionFailed
from linesim.transports.sip.media import MediaSession
from linesim.transports.sip.message import SipMessage, SipRequest, SipResponse, parse_message
from linesim.transports.sip.offer_answer import NegotiationError
from linesim.transports.sip.server_location import find_route, try_servers
from linesim.transports.sip.syntax import NameAddr, SipSyntaxError, printable
from linesim.transports.sip.transactions import TRANSACTION_TIMEOUT_S
from linesim.transports.sip.transport import SipPeer

_EXIT_TIMEOUT_S = LINGER_S + 1.5

_CODEC_NAMES = ("pcmu", "pcma", "g722", "gsm")
"""PJSIP hangs up on a codec that it lacks itself. These are in every usual build."""

MAX_CALLS = 16  # Each call has its own process, so PJSIP's own limit is irrelevant.


def connect(target: Target) -> Connection:
    """Check the address and the settings, without I/O or a running loop. Raise `LinesimError` if one is bad."""
    if find_spec("pjsua2") is None:
        raise LinesimError("pjsua2 is not installed. Run pip install '.[pjsua2]' in linesim's checkout.")
    if target.address.lower().startswith("answer:"):
        raise _unsupported("take calls")
    destination = call_destination(target)
    _check_supported(target, destination)
    return PjsipCall(target, destination)


class _CallProgress:
    """The state of the call, as the SIP messages so far have shown it."""

    def __init__(self, destination: SipDestination, peer: SipPeer, media: MediaSession) -> None:
        self.peer, self.media = peer, media
        self.call_id: str | None = None
        self.request: SipRequest | None = None
        """This is the far end's latest request."""
        self.sdp = b""
        """This is the latest SDP answer. After a reliable 183 (RFC 3262), the 200 need not repeat it."""
        self.ended = False
        self._destination = destination
        self._response: SipResponse | None = None
        self._rang = False

    @property
    def picked_up(self) -> bool:
        return self._response is not None and 200 <= self._response.status < 300

    def received(self, message: SipMessage) -> bool:
        """Record the message. Return False if it is a failure, a stale response, or part of another call."""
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

    def failure(self, status_line: str) -> CallFailed:
        """Explain the failed call. PJSIP makes up `status_line` if the far end sent no final response."""
        if self._response is not None and self._response.status >= 300:
            return failures.rejected(self._response, self.peer, self._destination)
        status, _, phrase = printable(status_line, 100).partition(" ")
        if status == "408":
            return self.timed_out(TRANSACTION_TIMEOUT_S)
        if self._response is not None:
            return failures.connection_lost(self.peer, OSError(phrase))
        # PJSIP reports a socket error only as its strerror text.
        error = OSError(errno.ECONNREFUSED, phrase) if "refused" in phrase.lower() else OSError(phrase)
        return failures.unreachable(self.peer, error)

    def _is_stale(self, response: SipResponse) -> bool:
        if (last := self._response) is None:
            return False
        if last.status >= 200:
            return response.cseq.number <= last.cseq.number
        return response.cseq.number < last.cseq.number


class _EngineProcess:
    """The child process that runs PJSIP for one call."""

    def __init__(
        self, process: asyncio.subprocess.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process, self._reader, self._writer = process, reader, writer
        self.hung_up = False

    @classmethod
    async def start(cls) -> "_EngineProcess":
        """Start the engine in its own session, so that it has time to hang up after Ctrl-C."""
        parent_end, child_end = socket.socketpair()
        with child_end, contextlib.ExitStack() as cleanup:
            cleanup.enter_context(parent_end)
            reader, writer = await asyncio.open_connection(sock=parent_end)
            cleanup.callback(writer.close)
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "linesim.transports.pjsip.engine", str(child_end.fileno())),
                pass_fds=[child_end.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
                start_new_session=True,
            )
            cleanup.pop_all()
        return cls(process, reader, writer)

    def send(self, message: DialRequest | str | None) -> None:
        if not self.hung_up:
            self._writer.write(encode_line(message))

    async def events(self) -> AsyncIterator[EngineEvent]:
        """Yield the engine's events until its process ends."""
        with contextlib.suppress(OSError):
            while (text := await self._reader.readline()).endswith(b"\n"):
                yield EngineEvent(*json.loads(text))

    def hang_up(self) -> None:
        self.hung_up = True
        with contextlib.suppress(OSError):
            self._writer.write_eof()

    async def stop(self) -> int:
        """Hang up, and return the exit status. Kill the process if it takes too long."""
        self.hang_up()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_TIMEOUT_S):
                return await self._process.wait()
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        return await self._process.wait()

    def close(self) -> None:
        self._writer.close()


class PjsipCall(SipConnection):
    """Places one call through a PJSIP engine process."""

    def __init__(self, target: Target, destination: SipDestination) -> None:
        super().__init__(target.settings.model_copy(update={"srtp": "off"}), "the agent hung up")
        self._target, self._destination = target, destination
        self._engine: _EngineProcess | None = None
        self._engine_task: asyncio.Task[None] | None = None

    async def open(self, inbound: Inbound) -> None:
        first_hop, deadline = self._destination.first_hop, now() + self._target.answer_timeout_s
        host, peer = await try_servers(first_hop, deadline, partial(find_route, first_hop.transport))
        self._raise_if_failed()  # The call may have been closed meanwhile.
        progress = _CallProgress(self._destination, peer, self._open_media(host, peer, inbound))
        request = self._dial_request(host, peer, progress.media.offer(preferred_codec(self._target)))
        self._engine_task = asyncio.create_task(self._run_engine(request, progress, inbound))
        await wait_for_event(self._setup_done, deadline - now())
        if progress.call_id is None:
            self._engine_failed("did not dial in time")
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

    def _dial_request(self, host: str, peer: SipPeer, offer: bytes) -> DialRequest:
        """Build the request. PJSIP follows a route marked `hide` without sending it, and so skips its own DNS."""
        destination, public_host = self._destination, self._settings.public_address or host
        caller, credentials = destination.from_uri(public_host), destination.credentials
        first_hop = f"<sip:{peer.host}:{peer.port};transport={peer.transport};lr;hide>"
        return DialRequest(
            uri=str(destination.uri),
            caller=caller,
            transport=peer.transport,
            host=host,
            public_host=public_host,
            routes=[first_hop, *destination.routes],
            headers=destination.invite_fields(caller, self._target.call_id),
            credentials=(credentials.username, credentials.password) if credentials else None,
            offer=offer.decode(),
        )

    async def _run_engine(self, request: DialRequest, progress: _CallProgress, inbound: Inbound) -> None:
        try:
            engine = self._engine = await _EngineProcess.start()
        except OSError as error:
            self._engine_failed(f"could not be started ({error.strerror})")
            return
        with contextlib.closing(engine):
            engine.send(None if self._failure else request)
            async for event in engine.events():
                if event.kind in ("sent", "received"):
                    self._on_message(event, progress, inbound)
                else:
                    self._on_engine_event(event, progress, engine)
            status = await engine.stop()
        if not progress.ended:
            self._engine_failed(f"stopped with status {status}")

    def _on_message(self, event: EngineEvent, progress: _CallProgress, inbound: Inbound) -> None:
        data = event.text.encode(errors="surrogateescape")
        trace_message(self._target, inbound, "sent" if event.kind == "sent" else "received", data)
        try:
            message = parse_message(data)
        except SipSyntaxError:
            return
        if event.kind == "received":
            if progress.received(message):
                self._on_received(message, progress.media)
        elif progress.call_id is None and isinstance(message, SipRequest):
            progress.call_id = inbound.identity["sip_call_id"] = message.call_id
            inbound.identity |= {"from": party_name(message.from_), "to": party_name(message.to)}

    def _on_received(self, message: SipMessage, media: MediaSession) -> None:
        if media.remote is None:
            if isinstance(message, SipResponse) and 100 < message.status < 200:
                self._on_provisional(message, media)
        elif message.sdp and (isinstance(message, SipResponse) or message.method == "ACK"):
            try:
                media.apply_answer(message.sdp)
            except NegotiationError as error:
                self.handle(SessionFailed(f"the far end renegotiated the call, but {error}"))

    def _on_engine_event(self, event: EngineEvent, progress: _CallProgress, engine: _EngineProcess) -> None:
        match event.kind:
            case "confirmed" if not self._setup_done.is_set():
                self._on_answer(progress)
            case "offer":
                engine.send(progress.media.create_reoffer().decode())
            case "answer":
                engine.send(self._answer_reoffer(progress.request, progress.media))
            case "transfer" if progress.request is not None:
                with contextlib.suppress(SipSyntaxError):
                    refer_to = NameAddr.parse(progress.request.headers.get_one("Refer-To"))
                    self.handle(ReferReceived(refer_to.uri))
            case "ended":
                self._on_end(event.text, progress)
            case "failed":
                progress.ended = True
                self._engine_failed(f"failed ({printable(event.text, 200)})")

    def _on_answer(self, progress: _CallProgress) -> None:
        try:
            progress.media.apply_answer(progress.sdp)
        except NegotiationError as error:
            self._fail(failures.unusable_answer(progress.peer, error))
        self._setup_done.set()

    def _on_end(self, status_line: str, progress: _CallProgress) -> None:
        progress.ended = True
        if not self._setup_done.is_set():
            if progress.picked_up:  # PJSIP rejected the answer, and our own check explains why.
                self._on_answer(progress)
            self._fail(progress.failure(status_line))
        if progress.request is not None and progress.request.method == "BYE":
            self.handle(RemoteHangup())
        elif self._engine is not None and not self._engine.hung_up:
            self.handle(SessionFailed(f"PJSIP ended the call ({printable(status_line, 100)})"))

    def _answer_reoffer(self, request: SipRequest | None, media: MediaSession) -> str | None:
        if request is None or media.remote is None:
            return None
        try:
            return media.answer_reoffer(request.sdp, [CODECS[name] for name in _CODEC_NAMES]).decode()
        except NegotiationError:
            self.handle(RequestRejected(request.method))
            return None

    def _engine_failed(self, problem: str) -> None:
        reason = f"the pjsua2 engine {problem}. This is no fault of the agent's: try --sip-stack builtin"
        self._fail(CallFailed(f"{reason}.", "connect", "local"))
        if self._inbound is not None and not self._inbound.ended.is_set():
            self._inbound.failed_locally = True
        self.handle(SessionFailed(reason))


def _check_supported(target: Target, destination: SipDestination) -> None:
    codec = preferred_codec(target)
    if destination.first_hop.transport == "tls":
        raise _unsupported("use TLS")
    if target.settings.srtp not in (None, "off"):
        raise _unsupported("use SRTP")
    if ":" in destination.first_hop.host + (target.settings.public_address or ""):
        raise _unsupported("use IPv6")
    if codec.rtp_name and codec.name not in _CODEC_NAMES:
        raise _unsupported(f"negotiate {codec.name}")


def _unsupported(feature: str) -> LinesimError:
    return LinesimError(f"the pjsua2 engine cannot {feature}. Use --sip-stack builtin.")
