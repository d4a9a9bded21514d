"""From a target's address and settings to whom we call and as whom. Nothing here does I/O."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError, suggest_name
from linesim.line.codecs import CODECS, PCMU, Codec
from linesim.transports.connection import CALL_ID_HEADER, Target
from linesim.transports.sip.authentication import Credentials
from linesim.transports.sip.barring import check_not_barred
from linesim.transports.sip.syntax import (
    HeaderField,
    Headers,
    NameAddr,
    SipSyntaxError,
    SipUri,
    canonical_name,
    printable,
    redact_uris,
)

DEFAULT_USER = "linesim"
MAX_HEADER_BYTES = 4096

_TRANSPORTS = ("udp", "tcp", "tls")
_SEPARATORS = re.compile(r"[ ().-]")
_PHONE_NUMBER = re.compile(r"\+?[0-9]{2,20}")
_USER = re.compile(r"[A-Za-z0-9_.!~*'()&=+$-]{1,100}")
_RESERVED_HEADERS = re.compile(
    r"via|from|to|call-id|cseq|contact|max-forwards|(record-)?route|content-.*|(proxy-)?authorization"
    rf"|session-expires|min-se|{CALL_ID_HEADER.lower()}"
)


@dataclass(frozen=True)
class SipDestination:
    uri: SipUri
    proxy: SipUri | None = None
    credentials: Credentials | None = None
    caller_id: str | None = None
    """A number, a user name or a SIP address."""
    headers: tuple[HeaderField, ...] = ()

    def __post_init__(self) -> None:
        for uri in (self.uri, self.first_hop):
            if uri.transport not in _TRANSPORTS:
                raise LinesimError(
                    f"SIP over {printable(uri.transport).upper()} is not supported. Use udp, tcp or tls."
                )
        if self.uri.transport == "tls" and self.first_hop.transport != "tls":
            raise LinesimError(
                "the address asks for TLS, but the outbound_proxy does not. Add ;transport=tls to the proxy."
            )

    @property
    def first_hop(self) -> SipUri:
        return self.proxy or self.uri

    @property
    def routes(self) -> tuple[str, ...]:
        if self.proxy is None:
            return ()
        parameters = dict(self.proxy.parameters) | {"lr": None}
        return (f"<{replace(self.proxy, parameters=tuple(parameters.items()))}>",)

    @property
    def account(self) -> str:
        """Its address is in the server's domain, which is where servers look it up."""
        name = self.credentials.username.partition("@")[0] if self.credentials else DEFAULT_USER
        return str(SipUri(self.uri.host, user=quote(name, safe="+"), scheme=self.uri.scheme))

    @property
    def asserts_identity(self) -> bool:
        return bool(self.caller_id) and all(name.lower() != "p-asserted-identity" for name, _ in self.headers)

    def caller(self, local_host: str) -> str:
        if self.caller_id is None:
            return self.account if self.credentials else str(SipUri(local_host, user=DEFAULT_USER))
        host = self.uri.host if self.credentials else local_host
        return self.caller_id if ":" in self.caller_id else str(SipUri(host, user=self.caller_id))

    def redirected(self, uri: SipUri) -> "SipDestination":
        """What may be secret was meant for one host alone."""
        if uri.host.lower() == self.uri.host.lower():
            return replace(self, uri=uri)
        return replace(self, uri=uri, credentials=None, headers=())


def call_destination(target: Target) -> SipDestination:
    """For a `sip:`, `sips:` or `tel:` address. Raises `LinesimError`."""
    check_not_barred(target.address, target)
    settings = target.settings
    if target.address.lower().startswith("tel:"):
        plan = _tel_destination(target)
    else:
        uri = SipUri.parse(target.address)
        credentials = credentials_of(uri, settings.username, settings.password)
        plan = SipDestination(
            uri.for_request(), _parse_proxy(settings.outbound_proxy), credentials, caller_id(target)
        )
    Headers(((CALL_ID_HEADER, target.call_id),))
    return replace(plan, headers=_custom_headers(target))


def trunk_destination(target: Target, trunk: TrunkConfig) -> SipDestination:
    uri = SipUri.parse(trunk.address if re.match("(?i)sips?:", trunk.address) else f"sip:{trunk.address}")
    return SipDestination(
        replace(uri.for_request(), user=None),
        _parse_proxy(target.settings.outbound_proxy or trunk.outbound_proxy),
        credentials_of(uri, trunk.username, trunk.password),
        caller_id(target),
    )


def preferred_codec(target: Target) -> Codec:
    name = target.codec or PCMU.name
    if name not in CODECS:
        raise LinesimError(f'there is no codec "{printable(name)}". {suggest_name(name, CODECS)}')
    return CODECS[name]


def caller_id(target: Target) -> str | None:
    text = target.settings.caller_id or (target.trunk and target.trunk.caller_id)
    if not text:
        return None
    check_not_barred(text, target)  # an outbound agent is told to ring it, and any other may ring it back
    if re.match("(?i)sips?:", text):
        return str(SipUri.parse(text).for_request())
    if not (plain := phone_number(text) or (text if _USER.fullmatch(text) else None)):
        raise LinesimError(
            f'the caller_id "{printable(text)}" is not understood. '
            "Write it like +15555550199 or sip:tester@example.com."
        )
    return plain


def _custom_headers(target: Target) -> tuple[HeaderField, ...]:
    fields = tuple(target.settings.headers.items())
    try:
        Headers(fields)
    except SipSyntaxError as error:
        raise LinesimError(f"{error}. Mend it in the agent's headers.") from None
    for name, _ in fields:
        if _RESERVED_HEADERS.fullmatch(canonical_name(name)):
            raise LinesimError(
                f"linesim writes the {name} header itself. Take it out of the agent's headers."
            )
    if sum(len(name + value) + 4 for name, value in fields) > MAX_HEADER_BYTES:
        raise LinesimError(f"the agent's headers hold over {MAX_HEADER_BYTES} characters. Shorten them.")
    return fields


def phone_number(text: str) -> str | None:
    """Without the separators that people write."""
    number = _SEPARATORS.sub("", unquote(text))
    return number if _PHONE_NUMBER.fullmatch(number) else None


def user_of(uri: str) -> str:
    return re.split(r"[@;:]", uri.partition(":")[2])[0]


def party_name(address: NameAddr) -> str:
    """As a platform's records name it: its phone number if it has one, or else its address."""
    return phone_number(user_of(address.uri)) or printable(redact_uris(address.uri), 200)


def _tel_destination(target: Target) -> SipDestination:
    number = phone_number(target.address[len("tel:") :])
    if number is None:
        raise LinesimError(
            f'"{printable(target.address)}" is not a phone number. Write it like tel:+15555550100.'
        )
    if target.trunk is None:
        raise LinesimError(
            f'tel:{number} needs a trunk to be dialled through. Give the agent trunk = "NAME" in '
            "linesim.toml, and describe that under [trunks.NAME]."
        )
    plan = trunk_destination(target, target.trunk)
    parameters = dict(plan.uri.parameters) | ({"user": "phone"} if number.startswith("+") else {})
    return replace(plan, uri=replace(plan.uri, user=number, parameters=tuple(parameters.items())))


def _parse_proxy(text: str | None) -> SipUri | None:
    if text is None:
        return None
    return replace(
        SipUri.parse(text if re.match("(?i)sips?:", text) else f"sip:{text}").for_request(), user=None
    )


def credentials_of(uri: SipUri | None, username: str | None, password: str | None) -> Credentials | None:
    if password is None and uri is not None and uri.password is not None:
        username, password = username or unquote(uri.user or ""), unquote(uri.password)
    if password is not None and not username:
        raise LinesimError("there is a SIP password, but no username. Give both.")
    if username and not username.isprintable():
        raise LinesimError("the SIP username holds a line break or a control character. Take that out.")
    return Credentials(username, password or "") if username else None
