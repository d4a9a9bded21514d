"""Collects a stream's audio without parsing it, from frames that differ from a parsed one only in their audio."""

from binascii import a2b_base64

from linesim.transports.timestamped_socket import TimestampedSocket
from linesim.transports.websocket.frames import Message, encode_frame
from linesim.transports.websocket.signals import encode_audio

_MAX_FRAMES, _MAX_FRAME_BYTES = 200, 4000  # These bound the time that it takes to place the audio.


class AudioCollector:
    """Holds the audio of such frames, and the kernel's timestamps, until `take` is called."""

    def __init__(self, socket: TimestampedSocket) -> None:
        self._socket = socket
        self._head = self._tail = b""
        self._size, self._is_base64 = 0, False
        self._payloads: list[bytes] = []
        self._timestamps: list[bytes] = []

    def learn(self, message: Message, payload: bytes) -> None:
        """Collect frames like this message's, which held nothing but this audio, if the audio's place is certain."""
        if isinstance(message, bytes):
            if message != payload:
                return
            audio, tail = payload, b""
        else:
            audio = encode_audio(payload).encode()
            _, *tails = message.encode().split(b'"' + audio + b'"')
            if len(tails) != 1 or "\\" in message:
                return
            tail = b'"' + tails[0]
        if 0 < len(audio) <= _MAX_FRAME_BYTES:
            frame = encode_frame(message, masked=False)
            self._head, self._tail = frame[: -len(audio) - len(tail)], tail
            self._size, self._is_base64 = len(frame), isinstance(message, str)

    def forget(self) -> None:
        self._size = 0

    def collect(self, data: bytes) -> bytes:
        """Keep the audio of the frames that the data begins with, and return the rest."""
        head, tail, size, payloads = self._head, self._tail, self._size, self._payloads
        while size and data.startswith(head) and len(data) >= size and data.endswith(tail, 0, size):
            if len(payloads) == _MAX_FRAMES:
                break
            audio = data[len(head) : size - len(tail)]
            try:
                payloads.append(a2b_base64(audio, strict_mode=True) if self._is_base64 else audio)
            except ValueError:
                break
            self._timestamps.append(self._socket.timestamp)
            if len(data) == size:
                return b""
            data = data[size:]
        return data

    def take(self) -> tuple[list[bytes], list[float]]:
        """Return the payloads that were collected, and the moments at which they arrived."""
        payloads, timestamps, self._payloads, self._timestamps = self._payloads, self._timestamps, [], []
        return payloads, self._socket.arrivals(timestamps)
