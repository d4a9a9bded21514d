"""The settings of SIP agents, their media, and trunks."""

import ipaddress
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from linesim.userfiles.validation import FileModel, Lowercase, OneOrMany, Text, to_lowercase

SrtpPolicy = Literal["off", "optional", "required"]

_VARIABLE_START = "${"  # A value with a variable is checked again once that is expanded.


class Trigger(FileModel):
    """The request that makes an outbound agent call. {number} and {call_id} are filled in."""

    model_config = ConfigDict(serialize_by_alias=True)

    url: Text
    method: Annotated[Literal["get", "post", "put", "patch"], Lowercase] = "post"
    headers: dict[str, Text] = Field(default={})
    json_body: JsonValue = Field(default=None, alias="json")
    form: dict[str, Text] | None = None

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if self.json_body is not None and self.form is not None:
            raise ValueError("a trigger has one body. Keep json or form.")
        return self


class SipSettings(FileModel):
    """The signalling settings of a SIP agent."""

    trunk: Text | None = None
    outbound_proxy: Text | None = None
    trigger: Trigger | None = None
    calls_from: Annotated[list[Text], OneOrMany] = Field(default=[])
    """An outbound agent's calls come from these numbers, SIP addresses or IP addresses."""
    cert_file: Text | None = None
    """The PEM certificate with which an `answer:` address takes calls over TLS."""
    key_file: Text | None = None
    """The certificate's private key, if that is not in `cert_file`."""
    extensions: Annotated[list[Text], OneOrMany] = Field(default=[])
    """These extensions of the user's own PBX may be dialled, though they are emergency numbers elsewhere."""
    allow_premium_rate: bool = False


class TrunkConfig(FileModel):
    """A SIP trunk, through which phone numbers are dialled and calls are received."""

    address: Text
    username: Text | None = None
    password: Text | None = None
    caller_id: Text | None = None
    outbound_proxy: Text | None = None


def _check_public_address(value: str) -> str:
    if _VARIABLE_START in value:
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


def _check_port_range(value: str) -> str:
    if _VARIABLE_START not in value:
        _even_ports(value)
    return value


def _parse_srtp_policy(value: Any) -> Any:
    return ("required" if value else "off") if isinstance(value, bool) else to_lowercase(value)


class MediaSettings(FileModel):
    """The RTP settings of a SIP agent."""

    public_address: Annotated[Text, AfterValidator(_check_public_address)] | None = None
    """Behind NAT, the far end is given this address in place of this machine's own."""
    srtp: Annotated[SrtpPolicy | None, BeforeValidator(_parse_srtp_policy)] = None
    """When it is unset, a call over TLS requires SRTP. Any other call offers none, and takes it if offered."""
    rtp_ports: Annotated[Text, AfterValidator(_check_port_range)] = "10000-20000"

    @property
    def even_rtp_ports(self) -> range:
        """Return the ports that RTP may use. RTCP uses the odd port after each."""
        return _even_ports(self.rtp_ports)
