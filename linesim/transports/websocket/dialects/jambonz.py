"""The audio socket of jambonz's `listen` and `stream` verbs: 16-bit PCM in binary frames, and JSON commands."""

import uuid
from collections.abc import Mapping
from typing import Any

from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.agent_log.parse import dig
from linesim.transports.call_data import refuse_own_names
from linesim.transports.websocket.dialects.dialect import Dialect, stream_start
from linesim.transports.websocket.linear_audio import codec_at, read_wav
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    Digits,
    InvalidMessage,
    Mark,
    Notice,
    Signal,
    StreamMessage,
    StreamSetup,
    StreamStart,
    StreamStop,
    Transfer,
    decode_audio,
)

_NO_SID = str(uuid.UUID(int=0))
_CLIP = "clip"
_CLIP_RATE = 16_000  # jambonz plays a raw clip at this rate unless it is told another.
_DTMF_CLOCK_RATE = 8000
_TRANSFER_NOTICE = Notice(
    "the agent asked for its transfer on the audio socket, where jambonz itself does not act on it. "
    "linesim takes the agent's word that its application does."
)


class _JambonzCarrier:
    """Acts as jambonz with a mono stream, two-way audio and `passDtmf`. Its parameters are the verb's `metadata`.

    A mark's name in the playout queue has a prefix: `_CLIP` for the end of a clip, or else the number of
    `clearMarks` commands that came before it.
    """

    def __init__(self, setup: StreamSetup) -> None:
        self._setup = setup
        refuse_own_names(setup.golden_parameters, self._call_attributes())
        self.wire = WireFormat(linear_pcm(setup.rate), reliable=True, digits=True)
        self.receive_codec = self._stream_codec = linear_pcm(setup.pcm.reply_rate or setup.rate)
        self._mark_clears = 0
        self._is_clearing = False

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [payload]
            case StreamStart():
                return [self._call_attributes() | self._setup.parameters]
            case Mark(name):
                return self._confirm(*name.split(" ", 1))
            case Clear():
                self._is_clearing = False
            case Digits(keys):
                duration = signal.duration_ms * _DTMF_CLOCK_RATE // 1000
                return [{"event": "dtmf", "dtmf": key, "duration": duration} for key in keys]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        match message:
            case bytes():
                self.receive_codec = self._stream_codec
                return [AudioChunk(message)]
            case {"type": "playAudio", "data": {"audioContent": str(content)} as clip}:
                return [self._read_clip(content, clip), Mark(f"{_CLIP} {_text(clip.get('id'))}")]
            case {"type": "killAudio"}:
                self._is_clearing = True
                return [Clear()]
            case {"type": "mark", "data": {"name": str(name)}}:
                return [Mark(f"{self._mark_clears} {name}")]
            case {"type": "clearMarks"}:
                self._mark_clears += 1
                return []
            case {"type": "disconnect"}:
                return [StreamStop()]
            case {"type": "transfer", "data": data} if destination := _transfer_destination(data):
                return [_TRANSFER_NOTICE, Transfer(destination)]
            case {"type": "command", "command": "redirect", "data": list(verbs)} if (
                destination := _redirect_destination(verbs)
            ):
                return [_TRANSFER_NOTICE, Transfer(destination)]
            case {"type": "transcription" | "json" | "error"}:
                return []
        commands = "playAudio, killAudio, mark, clearMarks, disconnect or transfer"
        raise InvalidMessage(f"a message that is not a whole {commands} of jambonz's")

    def _call_attributes(self) -> dict[str, Any]:
        setup = self._setup
        return {
            "sampleRate": setup.rate,
            "mixType": "mono",
            "callSid": setup.call_sid,
            "direction": "inbound",
            "from": setup.from_number,
            "to": setup.to_number,
            "callId": str(uuid.uuid4()),
            "sipStatus": 200,
            "callStatus": "in-progress",
            "accountSid": setup.account or _NO_SID,
            "applicationSid": _NO_SID,
            "traceId": uuid.uuid4().hex,
        }

    def _confirm(self, prefix: str, name: str) -> list[StreamMessage]:
        if prefix == _CLIP:
            return [{"type": "playDone", "data": {"id": name} if name else {}}]
        if prefix != str(self._mark_clears):
            return []
        return [
            {"type": "mark", "data": {"name": name, "event": "cleared" if self._is_clearing else "playout"}}
        ]

    def _read_clip(self, content: str, clip: Mapping[str, Any]) -> AudioChunk:
        audio = decode_audio(content)
        if clip.get("audioContentType") in ("wav", "wave"):
            self.receive_codec, audio = read_wav(audio.payload)
        elif clip.get("audioContentType") == "raw":
            self.receive_codec = codec_at(clip.get("sampleRate", _CLIP_RATE))
        else:
            raise InvalidMessage('a playAudio whose audioContentType is not "raw" or "wav"')
        return audio


class _JambonzAgent:
    def __init__(self, setup: StreamSetup) -> None:
        self.receive_codec = linear_pcm(setup.rate)
        self.wire = WireFormat(self.receive_codec, reliable=True)

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [payload]
            case Clear():
                return [{"type": "killAudio"}]
            case StreamStop():
                return [{"type": "disconnect"}]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        match message:
            case bytes():
                return [AudioChunk(message)]
            case {"event": "dtmf", "dtmf": str(key)}:
                return [Digits(key)]
            case {"sampleRate": _}:
                return [stream_start(message)]
        return []


def _transfer_destination(data: Any) -> str:
    """Return where a `transfer` leads. jambonz leaves the form of its data to the application."""
    keys = ("to", "referTo", "number", "sipUri", "name")
    return _text(data) or next(filter(None, (_text(dig(data, key)) for key in keys)), "")


def _redirect_destination(verbs: list[Any]) -> str:
    for verb in verbs:
        match verb:
            case {"verb": "dial", "target": [first, *_]}:
                return _transfer_destination(first)
            case {"verb": "sip:refer" | "enqueue" | "conference"}:
                return _transfer_destination(verb)
            case {"verb": "hangup"}:
                break
    return ""


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


JAMBONZ = Dialect(
    _JambonzCarrier,
    _JambonzAgent,
    rate_key="rate",
    rates=(8000, 16_000, 24_000, 48_000),
    subprotocols=(
        "audio.jambonz.org",
        "audio.drachtio.org",
    ),  # Its docs name the first, and its SDKs the second.
)
