"""Raw audio in binary frames, between JSON messages that the user describes."""

import re
import uuid
from typing import Any

from linesim.line.codecs import linear
from linesim.line.packets import Wire
from linesim.transports.connection import DIGITS
from linesim.transports.websocket.dialect import (
    Clear,
    Dialect,
    Digits,
    Message,
    Setup,
    Signal,
    Sound,
    Start,
    Stop,
)


class _End:
    """Both ends read alike. A message that is not described is the agent's own affair, and is passed over."""

    def __init__(self, setup: Setup) -> None:
        self._controls = controls = setup.pcm
        self._values: dict[str, Any] = {
            "call_id": setup.call_id,
            "rate": setup.rate,
            "from": setup.from_number,
            "to": setup.to_number,
        }
        self.wire = Wire(linear(setup.rate), reliable=True, digits=controls.digit is not None)
        self.hears = linear(controls.reply_rate or setup.rate)
        meanings: list[tuple[Any, Signal]] = [(controls.clear, Clear()), (controls.hang_up, Stop())]
        meanings += [(self._filled(controls.digit, digit=key), Digits(key)) for key in DIGITS]
        self._meanings = [(self._filled(pattern), signal) for pattern, signal in meanings if pattern]

    def write(self, signal: Signal) -> list[Message]:
        match signal:
            case Sound(payload):
                return [payload]
            case Start():
                return [self._filled(message) for message in self._controls.start]
            case Digits(keys) if self._controls.digit:
                return [self._filled(self._controls.digit, digit=key) for key in keys]
            case Stop():
                return [self._filled(message) for message in self._controls.stop]
        return []

    def read(self, message: Message) -> Signal | None:
        if isinstance(message, bytes):
            return Sound(message)
        return next((signal for pattern, signal in self._meanings if _holds(message, pattern)), None)

    def _filled(self, template: Any, **more: str) -> Any:
        """A name in braces is replaced. Alone in its string, `{rate}` becomes a number."""
        if isinstance(template, dict):
            return {key: self._filled(value, **more) for key, value in template.items()}
        if isinstance(template, list):
            return [self._filled(value, **more) for value in template]
        if not isinstance(template, str):
            return template
        values = self._values | more
        if template == "{rate}":
            return values["rate"]
        return re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), template)


class _Agent(_End):
    def write(self, signal: Signal) -> list[Message]:
        return [self._controls.clear] if isinstance(signal, Clear) else super().write(signal)


def _holds(message: Any, pattern: Any) -> bool:
    """Keys that the pattern does not name may hold anything."""
    if not isinstance(pattern, dict):
        return bool(message == pattern)
    return isinstance(message, dict) and all(
        key in message and _holds(message[key], value) for key, value in pattern.items()
    )


PCM = Dialect(_End, _Agent, lambda: str(uuid.uuid4()))
