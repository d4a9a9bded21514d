"""The HTTP request that makes an outbound agent call us."""

import re
from typing import Any
from urllib.parse import quote

import httpx

from linesim.config.sip import Trigger
from linesim.errors import LinesimError
from linesim.transports import web
from linesim.transports.connection import Target
from linesim.transports.sip.grammar import TOKEN, printable

_BLANK = re.compile(r"\{(number|call_id)\}")


def check(trigger: Trigger) -> None:
    try:
        url = httpx.URL(_filled(trigger.url, {"number": "0", "call_id": "0"}))
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 65536:
        raise LinesimError("the trigger's url is not understood. Write it like https://example.com/calls.")
    for name, value in trigger.headers.items():
        if not (TOKEN.fullmatch(name) and value.isascii() and value.isprintable()):
            raise LinesimError(
                f'the trigger\'s header "{printable(name)}" cannot be sent. Keep it to one line of ASCII.'
            )


async def send(target: Target, trigger: Trigger, number: str) -> None:
    """Raises `CallFailed`."""
    values = {"number": number, "call_id": target.call_id}
    url = _filled(trigger.url, {name: quote(value, safe="") for name, value in values.items()})
    parts = {"headers": trigger.headers, "json": trigger.json_body, "data": trigger.form}
    reply = await web.request(target, trigger.method.upper(), url, **_filled(parts, values))
    if not 200 <= reply.status < 300:
        raise web.refused(url, reply.status)


def _filled(template: Any, values: dict[str, str]) -> Any:
    if isinstance(template, dict):
        return {key: _filled(inner, values) for key, inner in template.items()}
    if isinstance(template, list):
        return [_filled(inner, values) for inner in template]
    return _BLANK.sub(lambda found: values[found[1]], template) if isinstance(template, str) else template
