"""Decides whether a call that comes in is from a caller that `calls_from` names."""

import contextlib
import re
from dataclasses import dataclass

import phonenumbers
from phonenumbers import MatchType

from linesim.errors import LinesimError
from linesim.transports.sip.grammar import SipSyntaxError, ip_address, printable
from linesim.transports.sip.headers import Address
from linesim.transports.sip.message import Request
from linesim.transports.sip.plan import phone_number, user_of
from linesim.transports.sip.uri import SipUri

_USER = re.compile(r"[\w+-]{1,100}", re.ASCII)


@dataclass(frozen=True)
class AllowedCaller:
    user: str | None = None
    """The number or the user name that the caller must give."""
    domain: str | None = None
    """The host in the caller's SIP address."""
    source: str | None = None
    """The IP address that the INVITE must come from."""

    @classmethod
    def parse(cls, text: str) -> "AllowedCaller":
        """Raises `LinesimError`."""
        if address := ip_address(text):
            return cls(source=str(address))
        if re.match("(?i)sips?:", text) and (uri := SipUri.parse(text)).user:
            return cls(uri.user, uri.host.lower())
        if user := phone_number(text.removeprefix("tel:")) or (text if _USER.fullmatch(text) else None):
            return cls(user)
        raise LinesimError(
            f'"{printable(text)}" in calls_from is not understood. Write a number like +15555550100, '
            "an address like sip:agent@example.com, or the IP address that the agent's calls come from."
        )

    def matches(self, invite: Request, source_host: str) -> bool:
        if self.user is None:
            return unmapped(source_host) == self.source
        return any(
            same_user(self.user, user_of(uri)) and self.domain in (None, _domain(uri))
            for uri in _identities(invite)
        )


def unmapped(host: str) -> str:
    """Returns the IPv4 address that a socket on `::` reports in IPv6 form, or else the host as it is."""
    return str(getattr(ip_address(host), "ipv4_mapped", None) or host)


def same_user(ours: str, theirs: str) -> bool:
    """A trunk may give a number with or without its plus, or in its national form."""
    first, second = phone_number(ours), phone_number(theirs)
    if first is None or second is None:
        return ours == theirs
    if first.removeprefix("+") == second.removeprefix("+"):
        return True
    return phonenumbers.is_number_match(first, second) in (MatchType.EXACT_MATCH, MatchType.NSN_MATCH)


def _identities(invite: Request) -> list[str]:
    uris = [invite.from_.uri]
    for item in invite.headers.items("P-Asserted-Identity"):  # RFC 3325
        with contextlib.suppress(SipSyntaxError):
            uris.append(Address.parse(item).uri)
    return uris


def _domain(uri: str) -> str:
    try:
        return SipUri.parse(uri).host.lower()
    except SipSyntaxError:
        return ""
