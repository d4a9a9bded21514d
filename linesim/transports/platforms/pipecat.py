"""Pipecat's own WebSocket transport: protobuf frames that carry audio, interruptions and RTVI messages."""

import json
from collections.abc import Iterator
from urllib.parse import parse_qsl, urlsplit

from linesim.audio.samples import SPEECH_RATE
from linesim.config.agent import parse_pcm_rate
from linesim.errors import LinesimError
from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.agent_log.in_call import InCallLog
from linesim.transports.agent_log.rtvi import Json
from linesim.transports.call_data import ONLY_PARAMETERS, with_http_parameters
from linesim.transports.connection import Inbound, Target
from linesim.transports.platforms.call import PlatformCall
from linesim.transports.platforms.platform import Platform, SocketRequest
from linesim.transports.registry import Transport
from linesim.transports.rtvi import RTVI_LABEL, RtviClient
from linesim.transports.websocket.address import SOCKET_SCHEMES, headers_for, normalise_url
from linesim.transports.websocket.client import MAX_DIALS_A_SECOND
from linesim.transports.websocket.linear_audio import codec_at, read_wav, to_mono
from linesim.transports.websocket.link import CloseReason
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    InvalidMessage,
    Reply,
    Signal,
    StreamMessage,
    parse_message,
)

# These are the field numbers of Pipecat's frames.proto.
_AUDIO_FRAME, _MESSAGE_FRAME, _INTERRUPTION_FRAME = 2, 4, 5
_SAMPLES, _SAMPLE_RATE, _CHANNELS = 3, 4, 5
_MESSAGE_DATA = 1

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAX_FIELDS = 32
_MAX_VARINT_BYTES = 10
_NOT_A_FRAME = "a message that is not a protobuf frame, as ProtobufFrameSerializer writes it"

Fields = dict[int, int | bytes]


class PipecatSocket(Platform):
    """One call to a bot whose transport has a `ProtobufFrameSerializer`."""

    scheme, title = "pipecat", "Pipecat"
    hosted = confirms_start = False

    rtvi: RtviClient
    """The call sets this once the socket is open."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        try:
            self._url = normalise_url(target.address.strip().partition("+")[2], SOCKET_SCHEMES)
            query = dict(parse_qsl(urlsplit(self._url).query, keep_blank_values=True))
            self.receive_codec = linear_pcm(parse_pcm_rate(query.get("rate", SPEECH_RATE)))
        except ValueError as error:
            raise LinesimError(
                f"The agent's address cannot be called: {error} Write pipecat+wss://host/ws-client."
            ) from None
        self.wire = WireFormat(self.receive_codec, reliable=True, digits=True)
        self._headers = with_http_parameters({}, target.parameters)

    async def locate(self, inbound: Inbound) -> SocketRequest:
        headers = headers_for(self.target, self._url, self._url)
        headers.update(self._headers)
        return SocketRequest(self._url, dict(headers))

    def write(self, signal: Signal) -> list[StreamMessage]:
        if not isinstance(signal, AudioChunk):
            return []
        audio: Fields = {_SAMPLES: signal.payload, _SAMPLE_RATE: self.wire.codec.rate, _CHANNELS: 1}
        return [encode_fields({_AUDIO_FRAME: encode_fields(audio)})]

    def read(self, message: StreamMessage) -> Iterator[Signal]:
        frame = self._read_frame(message)
        if isinstance(audio := frame.get(_AUDIO_FRAME), bytes):
            yield self._read_audio(decode_fields(audio))
        elif _INTERRUPTION_FRAME in frame:
            yield Clear()

    def _read_frame(self, message: StreamMessage) -> Fields:
        """Return the frame's fields, once any RTVI message in it is handled. One that is lost may be a tool call."""
        try:
            if not isinstance(message, bytes):
                raise InvalidMessage(_NOT_A_FRAME)
            frame = decode_fields(message)
            if isinstance(inner := frame.get(_MESSAGE_FRAME), bytes):
                self._read_message(decode_fields(inner).get(_MESSAGE_DATA))
        except InvalidMessage as error:
            self.rtvi.log.mark_incomplete(f"the bot sent {error}.")
            raise
        return frame

    def _read_message(self, data: int | bytes | None) -> None:
        message = parse_message(data.decode(errors="replace") if isinstance(data, bytes) else "")
        if isinstance(message, dict) and message.get("label") == RTVI_LABEL:
            self.rtvi.handle(message)

    def _read_audio(self, audio: Fields) -> AudioChunk:
        samples, channels = audio.get(_SAMPLES, b""), audio.get(_CHANNELS, 1)
        if not isinstance(samples, bytes) or not isinstance(channels, int):
            raise InvalidMessage(_NOT_A_FRAME)
        if samples[:4] == b"RIFF" and samples[8:12] == b"WAVE":  # The bot has `add_wav_header`.
            self.receive_codec, chunk = read_wav(samples)
            return chunk
        self.receive_codec = codec_at(audio.get(_SAMPLE_RATE))
        return to_mono(samples, channels)

    async def finish(self, inbound: Inbound, log: InCallLog) -> None:
        """Do nothing, since the RTVI client has ended the log, which it must do while the socket is open."""


class PipecatCall(PlatformCall):
    """A `Connection` to a Pipecat bot, which speaks RTVI beside the audio."""

    def __init__(self, target: Target) -> None:
        self._socket = PipecatSocket(target)
        super().__init__(target, self._socket)
        self._rtvi: RtviClient | None = None

    def press(self, digit: str, duration_ms: int) -> None:
        if self._rtvi is not None:
            self._rtvi.press(digit)

    async def close(self) -> None:
        rtvi, self._rtvi = self._rtvi, None
        try:
            if rtvi is not None:
                await rtvi.finish()
        finally:
            await super().close()

    async def _dial(self, inbound: Inbound) -> None:
        await super()._dial(inbound)  # Nothing is read from the socket until this task next waits.
        assert self._session is not None
        rtvi = RtviClient(inbound, self._session[1], lambda message: self._send_rtvi(message, inbound))
        self._rtvi = self._socket.rtvi = rtvi
        rtvi.start()

    def _send_rtvi(self, message: Json, inbound: Inbound) -> None:
        if self._stream is not None:
            text = json.dumps(message)
            self._stream.send(
                Reply(encode_fields({_MESSAGE_FRAME: encode_fields({_MESSAGE_DATA: text.encode()})}))
            )
            if self._target.trace:
                inbound.trace("sent", text)

    def _on_close(self, closed: CloseReason) -> None:
        self._socket.rtvi.settle(is_complete=closed.hung_up and closed.warning is None)


def pipecat_transport(target: Target) -> Transport:
    is_wideband = PipecatSocket(target).wire.codec.rate >= SPEECH_RATE
    return Transport(
        PipecatSocket.scheme,
        PipecatCall,
        SPEECH_RATE if is_wideband else 8000,
        carries=ONLY_PARAMETERS,
        max_dials_a_second=MAX_DIALS_A_SECOND,
    )


def encode_fields(fields: Fields) -> bytes:
    """Return a protobuf message of unsigned integers and byte strings."""
    return b"".join(
        _encode_varint(number << 3 | _VARINT) + _encode_varint(value)
        if isinstance(value, int)
        else _encode_varint(number << 3 | _LENGTH_DELIMITED) + _encode_varint(len(value)) + value
        for number, value in fields.items()
    )


def decode_fields(data: bytes) -> Fields:
    """Return a protobuf message's fields by number, or raise `InvalidMessage`."""
    fields: Fields = {}
    position = 0
    for _ in range(_MAX_FIELDS):
        if position == len(data):
            return fields
        tag, position = _decode_varint(data, position)
        number, kind = tag >> 3, tag & 7
        if not number or kind not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_BYTES):
            break
        value, position = (
            (_FIXED_BYTES[kind], position) if kind in _FIXED_BYTES else _decode_varint(data, position)
        )
        if kind == _VARINT:
            fields[number] = value
        else:
            fields[number], position = data[position : position + value], position + value
    raise InvalidMessage(_NOT_A_FRAME)


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _decode_varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise InvalidMessage(_NOT_A_FRAME)
