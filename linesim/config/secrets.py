"""Reads secrets from the environment and from .env, and redacts them from everything that is stored or shown."""

import base64
import contextlib
import html
import io
import json
import os
import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus, unquote

from dotenv.parser import parse_stream

from linesim.errors import LinesimError
from linesim.userfiles.text import FileError, read_text

if TYPE_CHECKING:
    from linesim.language.pins import PinMasker

REDACTED = "[redacted]"

_MIN_LENGTH = 6  # Redacting a shorter value, such as a port, would garble ordinary words and numbers.
_SECRET_NAME = re.compile(
    r"key|token|secret|passw|auth|\bsig\b|signature|credential|jwt|cookie", re.IGNORECASE
)
_SECRET_VARIABLE = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)$")
_POSSIBLE_SECRET_NAME = re.compile(r"code|pass|pwd|session|ticket|access", re.IGNORECASE)
_TOKEN_LIKE = re.compile(r"(?=.*[A-Za-z])(?:(?=.*\d)\S{12,}|\S{16,})")
_PLAIN_KEY = re.compile(r"[a-z]{1,12}(_[a-z]{1,12}|_p\d\d){0,4}")
_PREFIX_LENGTH = 10  # A shorter piece of a truncated secret reveals too little to matter.
_MAX_CACHED_TEXTS, _MAX_CACHED_LENGTH = 2048, 500
_URL_PASSWORD = re.compile(
    r"(\b(?:sips?:|[a-z]{2,8}://)[^\s:/@]{0,200}:)([^\s/@]{1,500})(?=@)", re.IGNORECASE
)
_URL_PARAMETER = re.compile(r"([?&]([\w.-]{1,60})=)([^\s&#\"']+)")
# A user name without a password is a token.
_URL_USER = re.compile(r"\b(?:http|ws)s?://([^\s:/@?#\"']{1,500}):?@", re.IGNORECASE)
_SIP_PARAMETER = re.compile(r";([\w.-]{1,60})=([^\s;?&>\"']+)")
_MARKED_PIN = re.compile(rf"(?i)\[\s*(?:digits|spell):? *({re.escape(REDACTED)}[ #*]*)\]")
# These keys of a record name things, so a PIN that happens to be in one of their values must not change it.
_NAMING_KEYS = frozenset(
    ("id", "call", "name", "agent", "label", "line", "cells", "folder", "recording", "source", "row", "setup")
)
_DATA_KEYS = frozenset(("args", "data", "outcome", "facts"))

_MAX_VALUE_LENGTH = 1 << 20
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^${}]*))?\}")
_ASSIGNMENT = re.compile(r"(?i)(?:export +|set +|\$env:)?([\w.-]+) *[=:]")


class UnsetVariable(LinesimError):
    """A variable that is needed is in neither the environment nor .env."""


class Secrets:
    """Holds a project's variables, and redacts each value that has been registered as a secret."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self.pins: PinMasker | None = None
        """It masks the PINs that have been registered, if any has."""
        self._lasting: set[str] = set()
        self._temporary: Counter[str] = Counter()
        self._known = _KnownSecrets(())
        for name, value in variables.items():
            if _SECRET_VARIABLE.search(name):
                self.register(value)

    @classmethod
    def from_environment(cls, dotenv: Path) -> "Secrets":
        return cls((_load_env(dotenv) if dotenv.is_file() else {}) | dict(os.environ))

    def expand(self, text: str) -> str:
        """Fill in each ${NAME} and ${NAME:-default}. A default is written in the open, so it is no secret."""

        def replacement(found: re.Match[str]) -> str:
            name, default = found.groups()
            return self.require(name) if default is None or self.variables.get(name) else default

        return _VARIABLE.sub(replacement, text)

    def require(self, name: str) -> str:
        """Return a variable's value and register it as a secret, or raise `UnsetVariable`."""
        value = self.variables.get(name)
        if not value:
            raise UnsetVariable(f"{name} is not set. Set it in the environment, or in .env.")
        self.register(value)
        return value

    def register(self, value: str) -> None:
        if value not in self._lasting and (forms := _redactable_forms([value])):
            self._lasting |= forms
            self._update_known()

    def register_pins(self, pins: Iterable[str], languages: Iterable[str]) -> None:
        """Redact these digits from now on, however short they are, in figures and in the words of the languages."""
        from linesim.language.pins import (
            PinMasker,  # The readers of numbers are too slow to import for `--help`.
        )

        self.pins = (self.pins or PinMasker((), (), REDACTED)).including(pins, languages)

    @contextlib.contextmanager
    def registered(self, values: Iterable[str]) -> Iterator[None]:
        """Redact one call's own secrets until the block ends. Keeping them all would make a long soak slow."""
        if not (forms := Counter(_redactable_forms(values))):
            yield
            return
        self._temporary += forms
        self._update_known()
        try:
            yield
        finally:
            self._temporary -= forms
            self._update_known()

    def _update_known(self) -> None:
        self._known = _KnownSecrets({*self._lasting, *self._temporary})

    def register_from(self, settings: Any, name: str = "") -> None:
        """Register the passwords and tokens that are written in settings, in case the far end echoes them."""
        if isinstance(settings, dict):
            for key, value in settings.items():
                self.register_from(value, key)
                if name == "headers" and isinstance(value, str):
                    self._register_from_header(value)
        elif isinstance(settings, list):
            for value in settings:
                self.register_from(value, name)
        elif isinstance(settings, str) and _SECRET_NAME.search(name):
            self.register(settings)
            self.register(settings.rpartition(" ")[2])  # This drops a scheme, such as Bearer.
        elif isinstance(settings, str):
            self._register_from_address(settings)

    def _register_from_header(self, header: str) -> None:
        """Register what looks like a token. A plain word such as "staging" must stay in transcripts."""
        for part in (header, *re.split(r"[\s;,]+|=(?=[^=])", header)):
            if _TOKEN_LIKE.fullmatch(part) and not part.startswith(("application/", "text/", "audio/")):
                self.register(part)

    def _register_from_address(self, address: str) -> None:
        for found in _URL_USER.finditer(address):
            self.register(found[1])
        for found in _SIP_PARAMETER.finditer(address):
            if _SECRET_NAME.search(found[1]):
                self.register(found[2])
        for found in _URL_PASSWORD.finditer(address):
            self.register(found[2])
        for found in _URL_PARAMETER.finditer(address):
            is_likely = _POSSIBLE_SECRET_NAME.search(found[2]) and _TOKEN_LIKE.fullmatch(found[3])
            if is_likely or _SECRET_NAME.search(found[2]):
                self.register(found[3])

    def redact(self, text: str) -> str:
        return self._without_pins(self._known[text])

    def mask_pins(self, data: Any, *, is_data: bool = False) -> Any:
        """Return JSON-like data without the PINs in its texts. In the agent's own data, no key is taken for a name."""
        if self.pins is None:
            return data
        if isinstance(data, dict):
            return {
                key: value
                if key in _NAMING_KEYS and not is_data
                else self.mask_pins(value, is_data=is_data or key in _DATA_KEYS)
                for key, value in data.items()
            }
        if isinstance(data, list):
            return [self.mask_pins(value, is_data=is_data) for value in data]
        return self._without_pins(data) if isinstance(data, str) else data

    def _without_pins(self, text: str) -> str:
        return text if self.pins is None else _MARKED_PIN.sub(r"\1", self.pins.mask(text))

    def redact_all(self, data: Any) -> Any:
        """Return a copy of JSON-like data in which every string is redacted."""
        return self.mask_pins(self._all_without_known(data))

    def _all_without_known(self, data: Any) -> Any:
        """A key of plain words is kept, because a record's own keys must survive a password such as "verdict"."""
        if isinstance(data, dict):
            return {
                key if _is_plain_key(key) else self.redact(key): (
                    value if value is None or type(value) is int else self._all_without_known(value)
                )
                for key, value in data.items()
            }
        if isinstance(data, list):
            return [self._all_without_known(value) for value in data]
        return self._known[data] if isinstance(data, str) else data


class _KnownSecrets(dict[str, str]):
    """Maps any text to the same without these secrets. It keeps recent texts, because every call repeats most."""

    def __init__(self, forms: Iterable[str]) -> None:
        # The longest is first, because one secret may contain another.
        self._forms = sorted(forms, key=lambda form: (-len(form), form))

    def __missing__(self, text: str) -> str:
        redacted = text if len(text) < _MIN_LENGTH else self._redact(text)
        if len(self) >= _MAX_CACHED_TEXTS:
            self.clear()
        if len(text) <= _MAX_CACHED_LENGTH:
            self[text] = redacted
        return redacted

    def _redact(self, text: str) -> str:
        for secret in self._forms:
            text = text.replace(secret, REDACTED)
        for secret in self._forms:
            if secret[:_PREFIX_LENGTH] in text and not re.search(
                r"[\s:]|%3A", secret[:_PREFIX_LENGTH], re.IGNORECASE
            ):
                text = _redact_truncated(text, secret)
        text = _URL_PASSWORD.sub(rf"\1{REDACTED}", text)
        return _URL_PARAMETER.sub(lambda m: m[1] + REDACTED if _SECRET_NAME.search(m[2]) else m[0], text)


@lru_cache(maxsize=1024)
def _is_plain_key(key: object) -> bool:
    return not isinstance(key, str) or _PLAIN_KEY.fullmatch(key) is not None


def _redactable_forms(values: Iterable[str]) -> set[str]:
    long_enough = (value for value in values if len(value) >= _MIN_LENGTH)
    return {form for value in long_enough for form in _encodings(value) if len(form) >= _MIN_LENGTH}


def _encodings(value: str) -> Iterator[str]:
    """Yield the value as a far end may echo it: in a URL, JSON or HTML, or within base64 as in Basic auth."""
    for plain in {value, unquote(value)}:
        data = plain.encode(errors="replace")
        yield from (plain, quote(data, safe=""), quote(data), quote_plus(data), html.escape(plain))
        yield from (json.dumps(plain)[1:-1], json.dumps(plain)[1:-1].replace("/", "\\/"))
        for before in range(3):  # The first and last characters depend on the bytes around the value.
            coded = base64.b64encode(bytes(before) + data).decode()
            yield coded[(0, 2, 3)[before] : (before + len(data)) * 4 // 3]


def _redact_truncated(text: str, secret: str) -> str:
    """Redact the start of a secret where a long message was shortened in the middle of it."""

    def replacement(found: re.Match[str]) -> str:
        is_word = found[0].isalpha() and found[0][1:].islower()
        return REDACTED if secret.startswith(found[0]) and not is_word else found[0]

    return re.sub(rf"{re.escape(secret[:_PREFIX_LENGTH])}\S{{0,2000}}?(?=\.\.\.|$)", replacement, text)


def _load_env(path: Path) -> dict[str, str]:
    """Return the variables of a .env file, and skip other lines. An error never shows a value: it may be secret."""
    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        typed = binding.original.string.lstrip()
        line = binding.original.line + binding.original.string.removesuffix(typed).count("\n")
        if binding.key is None or binding.value is None or ":" in binding.key:
            if meant := _ASSIGNMENT.match(typed):
                cause = f"this line cannot be read. Write {meant[1]}='value', and close the quote."
                raise FileError(path, line, cause)
        elif (first := typed.partition("=")[2].lstrip(" \t")[:1]) in tuple("“”‘’„"):
            cause = f"the value is in typographic quotes. Write {binding.key}='value', with straight ones."
            raise FileError(path, line, cause)
        elif first == "'":
            values[binding.key] = binding.value
        else:
            known = ChainMap(values, os.environ)
            size = sum(len(known.get(name, "")) for name, _ in _VARIABLE.findall(binding.value))
            if size > _MAX_VALUE_LENGTH:
                raise FileError(path, line, "this value is over 1 MB once it is filled in. Shorten it.")
            values[binding.key] = _expand_env_value(binding.value, known)
    return values


def _expand_env_value(value: str, known: Mapping[str, str]) -> str:
    """Expand each ${NAME}. An unset one inside a longer value is kept, because it may be part of a password."""

    def replacement(found: re.Match[str]) -> str:
        if found[2] is not None:
            return known.get(found[1]) or found[2]
        return known.get(found[1], "" if found[0] == value else found[0])

    return _VARIABLE.sub(replacement, value)
