"""Secrets come from the environment or .env, and are struck from all that is stored or shown."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from dotenv import dotenv_values

from linesim.errors import LinesimError
from linesim.userfiles.text import read_text

REDACTED = "[redacted]"

_SHORTEST = 6  # striking a shorter value, such as a port, would garble ordinary words and numbers
_SECRET_NAME = re.compile(r"key|token|secret|passw|auth|\bsig\b|signature|credential|jwt", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$")
_URL_PASSWORD = re.compile(
    r"(\b(?:sips?:|[a-z]{2,8}://)[^\s:/@]{0,200}:)([^\s/@]{1,500})(?=@)", re.IGNORECASE
)
_URL_PARAMETER = re.compile(r"([?&]([\w.-]{1,60})=)([^\s&#\"']+)")


class UnsetVariable(LinesimError):
    pass


class Secrets:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self._known: set[str] = set()
        for name, value in variables.items():
            if _SECRET_VARIABLE.search(name):
                self.keep(value)

    @classmethod
    def from_environment(cls, dotenv: Path) -> "Secrets":
        stored = dotenv_values(stream=io.StringIO(read_text(dotenv))) if dotenv.is_file() else {}
        return cls({name: value for name, value in stored.items() if value is not None} | dict(os.environ))

    def fill(self, text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda found: self.require(found[1]), text)

    def require(self, name: str) -> str:
        value = self.variables.get(name)
        if not value:
            raise UnsetVariable(f"{name} is not set. Set it in the environment, or in .env.")
        self.keep(value)
        return value

    def keep(self, value: str) -> None:
        if len(value) >= _SHORTEST:
            self._known |= {value, quote(value, safe=""), unquote(value)}

    def keep_those_in(self, settings: Any, name: str = "") -> None:
        """Passwords and tokens that were written out, in case the far end echoes them back."""
        if isinstance(settings, dict):
            for key, value in settings.items():
                self.keep_those_in(value, key)
        elif isinstance(settings, list):
            for value in settings:
                self.keep_those_in(value, name)
        elif isinstance(settings, str) and _SECRET_NAME.search(name):
            self.keep(settings)
            self.keep(settings.rpartition(" ")[2])  # less a scheme, such as Bearer
        elif isinstance(settings, str):
            self._keep_from_address(settings)

    def _keep_from_address(self, address: str) -> None:
        for found in _URL_PASSWORD.finditer(address):
            self.keep(found[2])
        for found in _URL_PARAMETER.finditer(address):
            if _SECRET_NAME.search(found[2]):
                self.keep(found[3])

    def strike(self, text: str) -> str:
        for secret in sorted(self._known, key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        text = _URL_PASSWORD.sub(rf"\1{REDACTED}", text)
        return _URL_PARAMETER.sub(lambda m: m[1] + REDACTED if _SECRET_NAME.search(m[2]) else m[0], text)

    def strike_all(self, data: Any) -> Any:
        """Plain data, with every string in it struck."""
        if isinstance(data, dict):
            return {key: self.strike_all(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.strike_all(value) for value in data]
        return self.strike(data) if isinstance(data, str) else data
