"""SIP and RTP, by PJSIP. Everything is bound to 127.0.0.1."""

import asyncio
import re
import resource
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import pjsua2 as pj

from bank.listener import FRAME_S, FRAME_SAMPLES, Listener
from bank.speech import RATE, Samples

HOST = "127.0.0.1"
_MAX_CALLS = 4  # The wheel of PJSIP is compiled for no more.

_CALL_ID_HEADER = "X-Linesim-Call-Id"


class _AudioPort(pj.AudioMediaPort):
    """Exchanges frames with PJSIP's clock thread."""

    def __init__(self) -> None:
        super().__init__()
        self.unsent, self.received = deque[bytes](), deque[Samples]()
        audio_format = pj.MediaFormatAudio()
        audio_format.init(pj.PJMEDIA_FORMAT_L16, RATE, 1, round(FRAME_S * 1e6), 16)
        self.createPort("bank", audio_format)

    def onFrameRequested(self, frame: Any) -> None:
        frame.type = pj.PJMEDIA_FRAME_TYPE_AUDIO
        try:
            frame.buf = pj.ByteVector(self.unsent.popleft())
        except IndexError:
            frame.buf = pj.ByteVector(bytes(2 * FRAME_SAMPLES))

    def onFrameReceived(self, frame: Any) -> None:
        if frame.size:
            self.received.append(np.frombuffer(bytes(frame.buf), np.int16))


class Call(pj.Call):
    """One call, in either direction."""

    def __init__(self, account: "Account", index: int = pj.PJSUA_INVALID_ID) -> None:
        super().__init__(account, index)
        self.answered, self.ended = asyncio.Event(), asyncio.Event()
        self.listener, self.keys = Listener(self.ended), deque[str]()
        self._unsent, self._ports = deque[bytes](), account.ports
        self.__disown__()  # Collected late, it would hang up the next call that has its index.

    def dial(self, address: str, call_id: str) -> None:
        """Raise `ConnectionError` if the call cannot be placed, as when every line is busy."""
        options, header = pj.CallOpParam(True), pj.SipHeader()
        header.hName, header.hValue = _CALL_ID_HEADER, call_id
        options.txOption.headers.append(header)
        options.opt.videoCount = 0
        try:
            self.makeCall(address, options)
        except pj.Error as error:
            raise ConnectionError(error.reason) from None

    async def play(self, samples: Samples, until_key: bool) -> None:
        frames = np.pad(samples, (0, -len(samples) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)
        self._unsent.extend(frame.tobytes() for frame in frames)
        while self._unsent and not (until_key and self.keys):
            await asyncio.sleep(FRAME_S)
        self._unsent.clear()

    def transfer(self, extension: str) -> None:
        self.xfer(f"sip:{extension}@{HOST}", pj.CallOpParam())

    def hang_up(self) -> None:
        if not self.ended.is_set():
            self.hangup(pj.CallOpParam())

    def onCallState(self, event: Any) -> None:
        state = self.getInfo().state
        if state == pj.PJSIP_INV_STATE_CONFIRMED:
            self.answered.set()
        elif state == pj.PJSIP_INV_STATE_DISCONNECTED:
            self._unsent.clear()
            self.ended.set()

    def onCallMediaState(self, event: Any) -> None:
        audio, port = self.getAudioMedia(-1), self._ports[self.getId()]
        port.unsent, port.received = self._unsent, self.listener.frames
        audio.startTransmit(port)
        port.startTransmit(audio)

    def onDtmfDigit(self, event: Any) -> None:
        self.keys.append(event.digit)

    def onCallTransferRequest(self, event: Any) -> None:
        event.statusCode = pj.PJSIP_SC_DECLINE  # PJSIP would otherwise dial whatever the far end names.


class Account(pj.Account):
    """Answers every call, and gives `on_call` the call, its id and the caller's number."""

    def __init__(self, on_call: Callable[[Call, str, str], None]) -> None:
        super().__init__()
        self._on_call, self.ports = on_call, [_AudioPort() for _ in range(_MAX_CALLS)]
        config = pj.AccountConfig()
        config.idUri = f"sip:bank@{HOST}"
        config.mediaConfig.transportConfig.boundAddress = config.mediaConfig.transportConfig.publicAddress = (
            HOST
        )
        config.mediaConfig.transportConfig.port = 0
        config.mediaConfig.lockCodecEnabled = False
        self.create(config)

    def onIncomingCall(self, event: Any) -> None:
        call, options = Call(self, event.callId), pj.CallOpParam()
        call_id = re.search(
            rf"^{_CALL_ID_HEADER}: *(\S+)", event.rdata.wholeMsg, re.MULTILINE | re.IGNORECASE
        )
        number = re.search(r"sip:([^@]+)@", call.getInfo().remoteUri)
        options.statusCode = pj.PJSIP_SC_OK
        call.answer(options)
        self._on_call(call, call_id[1] if call_id else "", number[1] if number else "")


def start_endpoint(port: int) -> tuple[Any, str]:
    """Return PJSIP's endpoint and its address. Its callbacks come only from `libHandleEvents`."""
    endpoint, config, transport = pj.Endpoint(), pj.EpConfig(), pj.TransportConfig()
    # As it starts, PJSIP looks up this machine's name and its route to the internet, unless it can open no socket.
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, allowed[1]))
    endpoint.libCreate()
    resource.setrlimit(resource.RLIMIT_NOFILE, allowed)
    config.uaConfig.threadCnt, config.uaConfig.maxCalls = 0, _MAX_CALLS
    config.logConfig.level = config.logConfig.consoleLevel = 1
    media = config.medConfig
    media.clockRate, media.noVad, media.threadCnt, media.hasIoqueue = RATE, True, 0, False
    media.ecTailLen, media.sndAutoCloseTime = 0, -1
    endpoint.libInit(config)
    transport.boundAddress, transport.publicAddress, transport.port = HOST, HOST, port
    index = endpoint.transportCreate(pj.PJSIP_TRANSPORT_UDP, transport)
    endpoint.libStart()
    endpoint.audDevManager().setNullDev()
    for codec in endpoint.codecEnum2():
        if not codec.codecId.startswith("PCM"):
            endpoint.codecSetPriority(codec.codecId, 0)
    return endpoint, endpoint.transportGetInfo(index).localName
