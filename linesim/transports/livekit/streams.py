"""LiveKit's data streams, which carry one message as a header, chunks and a trailer."""

import secrets
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from livekit.protocol import models

from linesim.transports.agent_log.parse import MAX_LOG_BYTES

_MAX_OPEN_STREAMS = 100
_CHUNK_BYTES = 15_000


@dataclass
class DataStream:
    """One stream. Its `attributes` are those of its header, and then those of its trailer."""

    id: str
    topic: str
    sender: str
    attributes: dict[str, str]
    length: int | None
    content: bytearray = field(default_factory=bytearray)
    chunks: int = 0


class StreamReader:
    """Puts together the streams on some topics. `on_broken` gets the topic of each that cannot be read whole."""

    def __init__(self, topics: Collection[str], on_broken: Callable[[str], None]) -> None:
        self._topics, self._on_broken = topics, on_broken
        self._open: dict[str, DataStream] = {}

    def is_reading(self, topic: str) -> bool:
        return any(stream.topic == topic for stream in self._open.values())

    def read(self, packet: models.DataPacket) -> DataStream | None:
        """Return the stream that this packet completes, if there is one."""
        match packet.WhichOneof("value"):
            case "stream_header" if packet.stream_header.topic in self._topics:
                self._begin(packet.stream_header, packet.participant_identity)
            case "stream_chunk" if packet.stream_chunk.stream_id in self._open:
                self._extend(packet.stream_chunk)
            case "stream_trailer" if packet.stream_trailer.stream_id in self._open:
                return self._finish(packet.stream_trailer)
        return None

    def _begin(self, header: models.DataStream.Header, sender: str) -> None:
        if header.stream_id in self._open:
            self._drop(header.stream_id)
        elif len(self._open) == _MAX_OPEN_STREAMS:
            self._drop(next(iter(self._open)))
        if header.compression or header.inline_content:
            self._on_broken(header.topic)
            return
        length = header.total_length if header.HasField("total_length") else None
        stream = DataStream(header.stream_id, header.topic, sender, dict(header.attributes), length)
        self._open[stream.id] = stream

    def _extend(self, chunk: models.DataStream.Chunk) -> None:
        stream = self._open[chunk.stream_id]
        held = sum(len(each.content) for each in self._open.values())
        if chunk.chunk_index != stream.chunks or held + len(chunk.content) > MAX_LOG_BYTES:
            self._drop(stream.id)
        else:
            stream.content += chunk.content
            stream.chunks += 1

    def _finish(self, trailer: models.DataStream.Trailer) -> DataStream | None:
        stream = self._open.pop(trailer.stream_id)
        if trailer.reason or stream.length not in (None, len(stream.content)):
            self._on_broken(stream.topic)
            return None
        stream.attributes.update(trailer.attributes)
        return stream

    def _drop(self, stream_id: str) -> None:
        self._on_broken(self._open.pop(stream_id).topic)


def byte_stream(topic: str, content: bytes) -> list[models.DataPacket]:
    """Return the packets that send `content` on a topic."""
    stream_id, parts = secrets.token_hex(8), models.DataStream
    header = parts.Header(
        stream_id=stream_id,
        timestamp=round(time.time() * 1000),
        topic=topic,
        mime_type="application/octet-stream",
        total_length=len(content),
        byte_header=parts.ByteHeader(name=stream_id),
    )
    chunks = (
        parts.Chunk(stream_id=stream_id, chunk_index=index, content=content[start : start + _CHUNK_BYTES])
        for index, start in enumerate(range(0, len(content), _CHUNK_BYTES))
    )
    return [
        models.DataPacket(stream_header=header),
        *(models.DataPacket(stream_chunk=chunk) for chunk in chunks),
        models.DataPacket(stream_trailer=parts.Trailer(stream_id=stream_id)),
    ]
