"""Turns a target's address and settings into whom we call, by which route, and with which identity."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError, suggest_name
from linesim.line.codecs import CODECS, PCMU, Codec
from linesim.transports.call_data import with_parameter_headers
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
    has_sip_scheme,
    printable,
    redact_uris,
    with_sip_scheme,
)

DEFAULT_USER = "linesim"
_MAX_HEADER_BYTES = 4096

_TRANSPORTS = ("udp", "tcp", "tls")
_SEPARATORS = re.compile(r"[ ().-]")
_PHONE_NUMBER = re.compile(r"\+?[0-9]{2,20}")
_USER_NAME = re.compile(r"[A-Za-z0-9_.!~*'()&=+$-]{1,100}")
_RESERVED_HEADERS = re.compile(
    r"via|from|to|call-id|cseq|contact|max-forwards|(record-)?route|content-.*|(proxy-)?authorization"
    rf"|session-expires|min-se|{CALL_ID_HEADER.lower()}"
)


@dataclass(frozen=True)
class SipDestination:
    """The Request-URI, outbound proxy, credentials and caller identity of a call or a registration."""

    uri: SipUri
    proxy: SipUri | None = None
    credentials: Credentials | None = None
    caller_id: str | None = None
    """This is a phone number, a user name or a SIP URI."""
    headers: tuple[HeaderField, ...] = ()
    parameters: tuple[HeaderField, ...] = ()
    """The headers that carry the golden's parameters. Unlike `headers`, they follow a redirect to another host."""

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
    def address_of_record(self) -> str:
        """Return our account's URI. It is in the server's domain, because servers look accounts up there."""
        name = self.credentials.username.partition("@")[0] if self.credentials else DEFAULT_USER
        return str(SipUri(self.uri.host, user=quote(name, safe="+"), scheme=self.uri.scheme))

    def from_uri(self, local_host: str) -> str:
        if self.caller_id is None:
            return self.address_of_record if self.credentials else str(SipUri(local_host, user=DEFAULT_USER))
        host = self.uri.host if self.credentials else local_host
        return self.caller_id if ":" in self.caller_id else str(SipUri(host, user=self.caller_id))

    def invite_fields(self, from_uri: str, call_id: str) -> list[HeaderField]:
        """Return the extra headers of an INVITE. A caller id is also asserted, as RFC 3325 describes."""
        fields = [(CALL_ID_HEADER, call_id), *self.headers, *self.parameters]
        if self.caller_id and all(name.lower() != "p-asserted-identity" for name, _ in self.headers):
            fields.insert(0, ("P-Asserted-Identity", f"<{from_uri}>"))
        return fields

    def redirected(self, uri: SipUri) -> "SipDestination":
        """Return the destination after a redirect. Credentials and custom headers never go to another host."""
        if uri.host.lower() == self.uri.host.lower():
            return replace(self, uri=uri)
        return replace(self, uri=uri, credentials=None, headers=())


def call_destination(target: Target) -> SipDestination:
    """Return the destination of a `sip:`, `sips:` or `tel:` address. Raise `LinesimError` if it is invalid."""
    check_not_barred(target.address, target)
    settings = target.settings
    if target.address.lower().startswith("tel:"):
        destination = _tel_destination(target)
    else:
        uri = SipUri.parse(target.address)
        credentials = credentials_of(uri, settings.username, settings.password)
        destination = SipDestination(
            uri.for_request(), _parse_proxy(settings.outbound_proxy), credentials, caller_id(target)
        )
    Headers(((CALL_ID_HEADER, target.call_id),))  # This raises if the id cannot be sent.
    parameters = tuple(with_parameter_headers({}, target.parameters).items())
    return replace(destination, headers=_custom_headers(target, parameters), parameters=parameters)


def trunk_destination(target: Target, trunk: TrunkConfig) -> SipDestination:
    uri = SipUri.parse(with_sip_scheme(trunk.address))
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
    text = target.caller_id or target.settings.caller_id or (target.trunk and target.trunk.caller_id)
    if not text:
        return None
    check_not_barred(text, target)  # An outbound agent is told to call it, and any agent may call it back.
    if has_sip_scheme(text):
        return str(SipUri.parse(text).for_request())
    if not (plain := phone_number(text) or (text if _USER_NAME.fullmatch(text) else None)):
        raise LinesimError(
            f'the caller_id "{printable(text)}" is not understood. '
            "Write it like +15555550199 or sip:tester@example.com."
        )
    return plain


def credentials_of(uri: SipUri | None, username: str | None, password: str | None) -> Credentials | None:
    if password is None and uri is not None and uri.password is not None:
        username, password = username or unquote(uri.user or ""), unquote(uri.password)
    if password is not None and not username:
        raise LinesimError("there is a SIP password, but no username. Give both.")
    if username and not username.isprintable():
        raise LinesimError("the SIP username holds a line break or a control character. Remove it.")
    return Credentials(username, password or "") if username else None


def phone_number(text: str) -> str | None:
    """Return the number without its visual separators, or None if the text is not a phone number."""
    number = _SEPARATORS.sub("", unquote(text))
    return number if _PHONE_NUMBER.fullmatch(number) else None


def user_of(uri: str) -> str:
    return re.split(r"[@;:]", uri.partition(":")[2])[0]


def party_name(address: NameAddr) -> str:
    """Return the party as a hosted platform records it: by phone number, or else by URI."""
    return phone_number(user_of(address.uri)) or printable(redact_uris(address.uri), 200)


def _custom_headers(target: Target, parameters: tuple[HeaderField, ...]) -> tuple[HeaderField, ...]:
    """Return the agent's own headers, without those that the golden's parameters or caller id replace."""
    replaced = {name.lower() for name, _ in parameters}
    if target.caller_id is not None:
        replaced.add("p-asserted-identity")
    fields = tuple(each for each in target.settings.headers.items() if each[0].lower() not in replaced)
    try:
        Headers(fields)
    except SipSyntaxError as error:
        raise LinesimError(f"{error}. Correct it in the agent's headers.") from None
    for name, _ in fields:
        if _RESERVED_HEADERS.fullmatch(canonical_name(name)):
            raise LinesimError(
                f"linesim writes the {name} header itself. Remove it from the agent's headers."
            )
    if sum(len(name + value) + 4 for name, value in fields) > _MAX_HEADER_BYTES:
        raise LinesimError(f"the agent's headers hold over {_MAX_HEADER_BYTES} characters. Shorten them.")
    if sum(len(name + value) + 4 for name, value in Headers((*fields, *parameters))) > _MAX_HEADER_BYTES:
        raise LinesimError(
            f"with the parameters, the headers hold over {_MAX_HEADER_BYTES} characters. Shorten them."
        )
    return fields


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
    destination = trunk_destination(target, target.trunk)
    parameters = dict(destination.uri.parameters) | ({"user": "phone"} if number.startswith("+") else {})
    return replace(
        destination, uri=replace(destination.uri, user=number, parameters=tuple(parameters.items()))
    )


def _parse_proxy(text: str | None) -> SipUri | None:
    return None if text is None else replace(SipUri.parse(with_sip_scheme(text)).for_request(), user=None)
