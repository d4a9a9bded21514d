"""Redacts the agent's own secrets, which are known only by the names of the fields that hold them.

A run keeps such fields in the agent's log, because a judge may have to compare them again. They are kept out
of checks' reasons, of what a model is sent, and of evidence.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from linesim.config.secrets import REDACTED
from linesim.language.likeness import closest_stretch
from linesim.record.call import Check
from linesim.record.log import AgentLog
from linesim.record.turn import Turn

_SECRET_FIELD = re.compile(
    r"(^|[-_ .]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(authorization|cookie|pass(wd|word|phrase|code)|secret|token|signature|jwt"
    r"|credentials?|pin|otp|cvv|cvc"
    r"|(api|access|private|secret)[-_]?key)$",
    re.IGNORECASE,
)
_WEB_TOKEN = re.compile(r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*")
_SHORTEST = 4  # Redacting a shorter value from a sentence would garble its ordinary words and numbers.
_SAME_WORDS = 70  # This is a likeness of sound, from 0 to 100.


def without_secret_fields(data: Any) -> Any:
    """Return plain data in which the value of every field with a name such as `password` is redacted."""
    if isinstance(data, dict):
        return {
            key: REDACTED if _is_secret(key, value) else without_secret_fields(value)
            for key, value in data.items()
        }
    return [without_secret_fields(value) for value in data] if isinstance(data, list) else data


def secret_values(log: AgentLog | None) -> list[str]:
    """Return the values of the log's secret fields, plain and as JSON writes them, the longest first."""
    values = {value for event in (log.events if log else ()) for value in _values_in(event.model_dump())}
    forms = values | {json.dumps(value, ensure_ascii=False)[1:-1] for value in values}
    return sorted((form for form in forms if len(form) >= _SHORTEST), key=len, reverse=True)


def secrets_in(data: Any) -> list[str]:
    """Return the values in plain data that are in a secret field, and its JSON Web Tokens wherever they are."""
    return [*_values_in(data), *_WEB_TOKEN.findall(json.dumps(data))]


def without_values(text: str, values: Iterable[str]) -> str:
    for value in values:
        text = text.replace(value, REDACTED)
    return text


def other_wordings(turns: Iterable[Turn], redact: Callable[[str], str]) -> Iterator[str]:
    """Yield how the other recognisers wrote each secret that one of them wrote as `redact` knows it.

    One may write "4821" where another writes "four eight two one".
    """
    for phrase in (phrase for turn in turns for phrase in turn.phrases or [] if phrase.transcripts):
        texts, language = (
            [phrase.text or "", *(each.text for each in phrase.transcripts)],
            phrase.language or "en",
        )
        for secret in (secret for text in texts for secret in _redacted_parts(text, redact(text))):
            for text in texts:
                stretch = closest_stretch(text, secret, language)
                if stretch is not None and stretch.likeness >= _SAME_WORDS:
                    yield text[stretch.span.start : stretch.span.end]


def redact_reasons(checks: Iterable[Check], log: AgentLog | None, turns: Iterable[Turn] = ()) -> None:
    """Redact the values of the log's secret fields from the checks' reasons, however the turns word them."""
    logged = secret_values(log)
    values = [*other_wordings(turns, lambda text: without_values(text, logged)), *logged]
    for check in checks:
        check.reason = without_values(check.reason, values)


def _redacted_parts(text: str, redacted: str) -> Iterator[str]:
    """Yield the parts of the text that were replaced in `redacted`."""
    if redacted == text:
        return
    first, *kept = redacted.split(REDACTED)
    at = len(first)
    for number, following in enumerate(kept, 1):
        end = len(text) - len(following) if number == len(kept) else text.find(following, at + 1)
        if end > at:
            yield text[at:end]
            at = end + len(following)


def _is_secret(key: str, value: Any) -> bool:
    return not isinstance(value, bool | None) and _SECRET_FIELD.search(key) is not None


def _values_in(data: Any, *, secret: bool = False) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _values_in(value, secret=secret or _is_secret(key, value))
    elif isinstance(data, list):
        for value in data:
            yield from _values_in(value, secret=secret)
    elif secret and not isinstance(data, bool | None):
        yield str(data)
