"""Signals one call with pjsua2. It runs as a program, whose argument is the descriptor of a socket to the call.

The library prints to stdout, blocks, aborts on a failed assertion and allows one endpoint in a process, so it
is isolated from the media clock and from other calls.
"""

import contextlib
import json
import re
import resource
import select
import socket
import sys
import time
from typing import Any

import pjsua2 as pj

from linesim.transports.pjsip.protocol import LINGER_S, DialRequest, EngineEvent, encode_line

_POLL_MS = 10
_MESSAGE_LOG_LEVEL = 4
_LOGGED = re.compile(r"[. ]*([TR])X \d+ bytes [^\n]*\n(.*)\n--end msg--\s*", re.DOTALL)
_FINAL_RESPONSE = re.compile(
    r"SIP/2\.0 (?:(?!40[17])[2-6].*\nCSeq: *\d+ +BYE|[3-6].*\nCSeq: *\d+ +INVITE)", re.DOTALL | re.IGNORECASE
)


class _ParentChannel:
    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._lines = channel, channel.makefile("rb")

    def send(self, event: EngineEvent) -> None:
        with contextlib.suppress(OSError):
            self._channel.sendall(encode_line(event))

    def read(self) -> Any:
        try:
            return json.loads(self._lines.readline())
        except (OSError, ValueError):
            return None

    def ask(self, event: EngineEvent) -> Any:
        self.send(event)
        return self.read()

    def has_hung_up(self) -> bool:
        return bool(select.select([self._channel], [], [], 0)[0])


class _MessageLog(pj.LogWriter):  # type: ignore[misc]
    """Forwards SIP messages from PJSIP's log, since its callbacks miss the ACK and SDP over 1024 bytes."""

    def __init__(self, parent: _ParentChannel) -> None:
        super().__init__()
        self._parent = parent
        self.last_received = ""

    def write(self, entry: Any) -> None:
        if found := _LOGGED.fullmatch(entry.msg):
            self._parent.send(EngineEvent("sent" if found[1] == "T" else "received", found[2]))
            if found[1] == "R":
                self.last_received = found[2]


class _Pjsua2Call(pj.Call):  # type: ignore[misc]
    def __init__(self, account: Any, parent: _ParentChannel, offer: str) -> None:
        super().__init__(account)
        self._parent = parent
        self._next_sdp: str | None = offer

    def onCallSdpCreated(self, event: Any) -> None:
        sdp, self._next_sdp = self._next_sdp or self._parent.ask(EngineEvent("offer")), None
        if sdp:
            event.sdp.wholeSdp = sdp

    def onCallRxOffer(self, event: Any) -> None:
        self._next_sdp = self._parent.ask(EngineEvent("answer"))
        if self._next_sdp is None:
            event.statusCode = pj.PJSIP_SC_NOT_ACCEPTABLE_HERE

    def onCallTransferRequest(self, event: Any) -> None:
        """Decline the transfer, or PJSIP would dial whatever number the far end named."""
        event.statusCode = pj.PJSIP_SC_DECLINE
        self._parent.send(EngineEvent("transfer"))

    def onCallState(self, event: Any) -> None:
        info = self.getInfo()
        if info.state == pj.PJSIP_INV_STATE_CONFIRMED:
            self._parent.send(EngineEvent("confirmed"))
        elif info.state == pj.PJSIP_INV_STATE_DISCONNECTED:
            self._parent.send(EngineEvent("ended", f"{info.lastStatusCode} {info.lastReason}"))


def _create_library(endpoint: Any) -> None:
    """Create the library while no descriptor can be opened.

    To seed its random numbers, PJSIP looks up this machine's name and probes the route to a public address. No
    setting stops that, but it skips both when it cannot open a socket.
    """
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        endpoint.libCreate()
    except pj.Error:  # A build that uses epoll or kqueue needs a descriptor.
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        endpoint.libCreate()
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def _start_library(endpoint: Any, log: _MessageLog, request: DialRequest) -> None:
    config = pj.EpConfig()
    config.uaConfig.threadCnt = config.medConfig.threadCnt = 0
    config.uaConfig.userAgent = f"linesim (PJSIP {endpoint.libVersion().full})"
    config.logConfig.level = config.logConfig.consoleLevel = _MESSAGE_LOG_LEVEL
    config.logConfig.decor, config.logConfig.writer = 0, log.__disown__()  # The endpoint frees the writer.
    endpoint.libInit(config)
    transport = pj.TransportConfig()
    transport.boundAddress, transport.publicAddress = request.host, request.public_host
    kind = pj.PJSIP_TRANSPORT_TCP if request.transport == "tcp" else pj.PJSIP_TRANSPORT_UDP
    endpoint.transportCreate(kind, transport)
    endpoint.libStart()
    endpoint.audDevManager().setNoDev()


def _create_account(request: DialRequest) -> Any:
    config = pj.AccountConfig()
    config.idUri, config.natConfig.sipOutboundUse = f"<{request.caller}>", 0
    for route in request.routes:
        config.sipConfig.proxies.append(route)
    if request.credentials:
        username, password = request.credentials
        config.sipConfig.authCreds.append(pj.AuthCredInfo("digest", "*", username, 0, password))
    media = config.mediaConfig
    media.useLoopMedTp, media.enableLoopback = True, False  # PJSIP's own stream gets no socket.
    media.lockCodecEnabled = False
    media.transportConfig.boundAddress = media.transportConfig.publicAddress = request.host
    account = pj.Account()
    account.create(config)
    return account


def _dial(call: _Pjsua2Call, request: DialRequest) -> None:
    options = pj.CallOpParam(True)
    options.opt.videoCount = 0
    for name, value in request.headers:
        header = pj.SipHeader()
        header.hName, header.hValue = name, value
        options.txOption.headers.append(header)
    call.makeCall(f"<{request.uri}>", options)


def _hang_up(endpoint: Any, call: _Pjsua2Call, log: _MessageLog) -> None:
    if call.isActive():
        log.last_received, deadline = "", time.monotonic() + LINGER_S
        call.hangup(pj.CallOpParam())
        while time.monotonic() < deadline and not _FINAL_RESPONSE.match(log.last_received):
            endpoint.libHandleEvents(_POLL_MS)


def _run_call(endpoint: Any, parent: _ParentChannel, request: DialRequest) -> None:
    log = _MessageLog(parent)
    _start_library(endpoint, log, request)
    account = _create_account(request)
    call = _Pjsua2Call(account, parent, request.offer)
    if not parent.has_hung_up():
        _dial(call, request)
    while not parent.has_hung_up():
        endpoint.libHandleEvents(_POLL_MS)
    _hang_up(endpoint, call, log)


def main(descriptor: int) -> None:
    parent = _ParentChannel(socket.socket(fileno=descriptor))
    if (request := parent.read()) is None:
        return
    endpoint = pj.Endpoint()
    _create_library(endpoint)
    try:
        _run_call(endpoint, parent, DialRequest(*request))
    except pj.Error as error:
        parent.send(EngineEvent("failed", error.reason))
    endpoint.libDestroy(pj.PJSUA_DESTROY_NO_NETWORK)


if __name__ == "__main__":
    main(int(sys.argv[1]))
