"""Raw PCM in binary frames, with whichever JSON messages the user describes."""

import json
from typing import Any

from linesim.config.agent import DESTINATION
from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.agent_log.parse import dig
from linesim.transports.call_data import PLACEHOLDER, placeholder_values
from linesim.transports.connection import DIGITS
from linesim.transports.websocket.dialects.dialect import Dialect
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    Digits,
    Signal,
    StreamMessage,
    StreamSetup,
    StreamStart,
    StreamStop,
    Transfer,
)


class _PcmCarrier:
    """Sends raw audio in binary frames, and the JSON messages that the user describes. It ignores any others."""

    def __init__(self, setup: StreamSetup) -> None:
        self._controls = controls = setup.pcm
        numbers = {"from": setup.from_number, "to": setup.to_number}
        self._values: dict[str, Any] = {"call_id": setup.call_id, "rate": setup.rate, **numbers}
        self._values |= {"parameters": setup.parameters, **placeholder_values(setup.parameters)}
        self.wire = WireFormat(linear_pcm(setup.rate), reliable=True, digits=controls.digit is not None)
        self.receive_codec = linear_pcm(controls.reply_rate or setup.rate)
        meanings: list[tuple[Any, Signal]] = [(controls.clear, Clear()), (controls.hang_up, StreamStop())]
        meanings += [(self._expand(controls.digit, digit=key), Digits(key)) for key in DIGITS]
        self._meanings = [(self._expand(pattern), signal) for pattern, signal in meanings if pattern]

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [payload]
            case StreamStart():
                return [self._expand(message) for message in self._controls.start]
            case Digits(keys) if self._controls.digit:
                return [self._expand(self._controls.digit, digit=key) for key in keys]
            case StreamStop():
                return [self._expand(message) for message in self._controls.stop]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        if isinstance(message, bytes):
            return [AudioChunk(message)]
        if (transfer := self._read_transfer(message)) is not None:
            return [transfer]
        return [signal for pattern, signal in self._meanings if _matches(message, pattern)][:1]

    def _read_transfer(self, message: StreamMessage) -> Transfer | None:
        pattern = self._controls.transfer
        destination = None if pattern is None else _find_destination(message, pattern)
        if not isinstance(destination, str | int) or isinstance(destination, bool) or destination == "":
            return None
        expected = self._expand(pattern)
        return Transfer(str(destination)) if _matches(message, expected, DESTINATION) else None

    def _expand(self, template: Any, **more: str) -> Any:
        """Replace each name in braces by its value. Alone, `{rate}` becomes a number and `{parameters}` an object."""
        if isinstance(template, dict):
            return {key: self._expand(value, **more) for key, value in template.items()}
        if isinstance(template, list):
            return [self._expand(value, **more) for value in template]
        if not isinstance(template, str):
            return template
        values = self._values | more
        if template in ("{rate}", "{parameters}"):
            return values[template.strip("{}")]
        values["parameters"] = json.dumps(values["parameters"])
        return PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), template)


class _PcmAgent(_PcmCarrier):
    def write(self, signal: Signal) -> list[StreamMessage]:
        return [self._controls.clear] if isinstance(signal, Clear) else super().write(signal)


def _matches(message: Any, pattern: Any, wildcard: str | None = None) -> bool:
    """Return whether the message has the pattern's values. Keys that the pattern does not name may hold anything."""
    if not isinstance(pattern, dict):
        return bool(message == pattern) or (wildcard is not None and pattern == wildcard)
    return isinstance(message, dict) and all(
        key in message and _matches(message[key], value, wildcard) for key, value in pattern.items()
    )


def _find_destination(message: Any, pattern: Any) -> Any:
    """Return what the message has where the pattern has `DESTINATION`, or None."""
    if not isinstance(pattern, dict):
        return message if pattern == DESTINATION else None
    found = (_find_destination(dig(message, key), inner) for key, inner in pattern.items())
    return next((each for each in found if each is not None), None)


PCM = Dialect(_PcmCarrier, _PcmAgent, default_rate=16_000, rate_key="rate", has_start=False)
