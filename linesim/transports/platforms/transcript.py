"""The words of a call to a speech-to-speech model, whose transcripts come late and whose audio comes early."""

from dataclasses import dataclass
from typing import Any

from linesim.line.codecs import Codec
from linesim.transports.agent_log.parse import MAX_EVENTS, MAX_TEXT
from linesim.transports.websocket.signals import InvalidMessage, Mark, PendingEvent


@dataclass
class Utterance:
    """One turn's text, which may come in fragments."""

    text: str = ""

    def add_text(self, fragment: str) -> None:
        self.text = (self.text + fragment)[: MAX_TEXT + 1]  # The log's reader reports a text of that length.


@dataclass
class SpokenReply(Utterance):
    """One reply of the model, and how much of its audio has played."""

    item_id: str = ""
    content_index: int = 0
    audio_ms: float = 0
    """The length of its audio, without what was dropped from the queue."""
    end_ms: float = 0
    """Where its audio ends, counted over all the audio that has been received."""
    is_complete: bool = False
    is_cut: bool = False


class Transcript:
    """Reserves each turn's place in the agent's log, and writes its event once the call is over.

    The platforms give no time for a word, so only a reply that played to its end is logged as `said`.
    """

    def __init__(self) -> None:
        self._queued: list[SpokenReply] = []
        self._received_ms = self._played_ms = 0.0
        self._turns = 0
        self._has_caller_text = False

    def start_line(self, *, marks_step: bool) -> tuple[Utterance, PendingEvent]:
        """Begin a line of the caller. With `marks_step`, it shows where a step began even if it gets no text."""
        self._count_turn()
        line = Utterance()

        def event() -> dict[str, Any] | None:
            is_kept = line.text.strip() or (marks_step and self._has_caller_text)
            return (
                {"type": "heard", "text": line.text.strip(), "separate_recogniser": True} if is_kept else None
            )

        return line, PendingEvent(event)

    def add_caller_text(self, line: Utterance, fragment: str) -> None:
        line.add_text(fragment)
        self._has_caller_text |= bool(fragment.strip())

    def start_reply(self, item_id: str = "", content_index: int = 0) -> tuple[SpokenReply, PendingEvent]:
        self._count_turn()
        reply = SpokenReply(item_id=item_id, content_index=content_index)
        self._queued.append(reply)
        return reply, PendingEvent(lambda: self._reply_event(reply))

    def add_audio(self, reply: SpokenReply, payload: bytes, codec: Codec) -> None:
        length_ms = 1000 * len(payload) / (codec.rate * (2 if codec.name == "pcm" else 1))
        self._received_ms += length_ms
        reply.audio_ms, reply.end_ms = reply.audio_ms + length_ms, self._received_ms

    def mark(self) -> Mark:
        """Return a mark for the end of the audio so far. Give it to `reach` once it has played."""
        return Mark(repr(self._received_ms))

    def reach(self, mark: Mark) -> None:
        self._played_ms = float(mark.name)

    def clear(self, dropped_ms: float) -> list[SpokenReply]:
        """Note that the end of the queue was dropped. Return the replies that this cut, in their order."""
        cut = []
        for reply in reversed(self._queued):
            own_ms = min(dropped_ms, reply.audio_ms)
            reply.audio_ms, dropped_ms = reply.audio_ms - own_ms, dropped_ms - own_ms
            if own_ms or not reply.is_complete:
                reply.is_cut = True
                cut.append(reply)
        self._queued = []
        self._played_ms = self._received_ms
        return cut[::-1]

    def _reply_event(self, reply: SpokenReply) -> dict[str, Any] | None:
        if not (text := reply.text.strip()):
            return None
        has_played = not reply.is_cut and reply.audio_ms > 0 and reply.end_ms <= self._played_ms
        return {"type": "said" if has_played else "x-interrupted", "text": text}

    def _count_turn(self) -> None:
        self._turns += 1
        if self._turns > MAX_EVENTS:
            raise InvalidMessage(f"more than {MAX_EVENTS:,} turns")
