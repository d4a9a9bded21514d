"""The settings of a SIP call's audio."""

import ipaddress
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from linesim.userfiles.document import Form
from linesim.userfiles.values import Text, lowered

SrtpPolicy = Literal["off", "optional", "required"]

_UNFILLED = "${"  # such a value is checked again once its variable is filled in


def _own_address(value: str) -> str:
    if _UNFILLED in value:
        return value
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        address = None
    if address is None or address.is_unspecified or address.is_multicast or "%" in value:
        raise ValueError(
            "this should be the IP address at which agents reach this machine, like 203.0.113.7."
        )
    return str(address)


def _even_ports(value: str) -> range:
    found = re.fullmatch(r"([0-9]{1,5}) *- *([0-9]{1,5})", value)
    if found is None:
        raise ValueError('write the first port and the last, like "10000-20000".')
    first, last = int(found[1]), int(found[2])
    if not 1024 <= first <= last <= 65535:
        raise ValueError("ports lie between 1024 and 65535, and the lower one comes first.")
    if ports := range(first + first % 2, last, 2):
        return ports
    raise ValueError('a call needs an even port and the one after it, like "10000-10001".')


def _port_range(value: str) -> str:
    if _UNFILLED not in value:
        _even_ports(value)
    return value


def _policy(value: Any) -> Any:
    return ("required" if value else "off") if isinstance(value, bool) else lowered(value)


class MediaSettings(Form):
    public_address: Annotated[Text, AfterValidator(_own_address)] | None = None
    """Named to the far end in place of this machine's own, from behind NAT."""
    srtp: Annotated[SrtpPolicy | None, BeforeValidator(_policy)] = None
    """When it is unset, a call over TLS requires SRTP. Any other call offers none, and takes it if offered."""
    rtp_ports: Annotated[Text, AfterValidator(_port_range)] = "10000-20000"

    @property
    def even_rtp_ports(self) -> range:
        """Those that RTP may take. RTCP takes the one after."""
        return _even_ports(self.rtp_ports)
