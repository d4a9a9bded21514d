"""A SIP address (RFC 3261, section 19.1)."""

import re
from dataclasses import dataclass, field, replace

from linesim.config.secrets import REDACTED
from linesim.transports.sip.grammar import (
    Parameters,
    SipSyntaxError,
    format_host_port,
    format_parameters,
    parse_host_port,
    parse_parameters,
    printable,
)

_FORBIDDEN = re.compile(r'[^!-~]|[<>"\\]')
_PASSWORD = re.compile(r"^((?:sips?:)?+[^:@]*:).*@", re.IGNORECASE | re.DOTALL)
SECRET_NAME = r"key|token|secret|passw|pwd|auth|signature|credential|jwt|cookie"
_SECRET_PARTS = (
    re.compile(r"(\bsips?:[^\s:@<>]{0,200}:)[^\s@<>]{1,500}(?=@)", re.IGNORECASE),
    re.compile(r"(\b(?:sips?|https?):[^\s?<>]{0,500}\?)[^\s<>]+", re.IGNORECASE),
    re.compile(rf'(;[\w.-]{{0,40}}(?:{SECRET_NAME})[\w.-]{{0,40}}=)(?:"[^"\n]*"|[^\s;,<>]+)', re.IGNORECASE),
)


def redact_uris(text: str) -> str:
    """Redacts the passwords, the embedded headers and the secret parameters of every address in the text."""
    for pattern in _SECRET_PARTS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


@dataclass(frozen=True)
class SipUri:
    """Every part keeps its percent escapes."""

    host: str
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    parameters: Parameters = ()
    headers: str = ""
    scheme: str = "sip"

    @classmethod
    def parse(cls, text: str) -> "SipUri":
        try:
            return cls._parse(text)
        except SipSyntaxError as error:
            shown = printable(_PASSWORD.sub(r"\1***@", text), 100)
            raise SipSyntaxError(
                f'"{shown}" is not a SIP address: {error}. Write it like sip:agent@127.0.0.1:5060.'
            ) from None

    @classmethod
    def _parse(cls, text: str) -> "SipUri":
        if forbidden := _FORBIDDEN.search(text):
            raise SipSyntaxError(f"it holds the character {forbidden[0]!a}")
        scheme, _, rest = text.partition(":")
        if scheme.lower() not in ("sip", "sips"):
            raise SipSyntaxError('it does not start with "sip:"')
        identity, at, rest = rest.rpartition("@")
        user, colon, password = identity.partition(":")
        if "@" in identity or (at and not user):
            raise SipSyntaxError('"@" belongs once, between the user and the host')
        rest, _, headers = rest.partition("?")
        host_port, *parts = rest.split(";")
        host, port = parse_host_port(host_port)
        parameters = parse_parameters(parts)
        return cls(host, port, user or None, password if colon else None, parameters, headers, scheme.lower())

    def __str__(self) -> str:
        password = "" if self.password is None else f":{self.password}"
        identity = f"{self.user}{password}@" if self.user else ""
        place = format_host_port(self.host, self.port) + format_parameters(self.parameters)
        return f"{self.scheme}:{identity}{place}" + (f"?{self.headers}" if self.headers else "")

    @property
    def transport(self) -> str:
        if self.scheme == "sips":
            return "tls"
        return (dict(self.parameters).get("transport") or "udp").lower()

    @property
    def port_or_default(self) -> int:
        return self.port or (5061 if self.transport == "tls" else 5060)

    def for_request(self) -> "SipUri":
        """Without the parts that must not go on the wire."""
        return replace(self, password=None, headers="")
