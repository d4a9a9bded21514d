"""Call barring: refuses emergency and premium-rate numbers before anything is sent."""

import contextlib
import re
from typing import Literal

from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.sip.dialled import Dialled
from linesim.transports.sip.emergency import emergency_region, is_emergency
from linesim.transports.sip.grammar import SipSyntaxError, ip_address, printable
from linesim.transports.sip.premium import premium_region, premium_short_code_region
from linesim.transports.sip.uri import SipUri

_Network = Literal["loopback", "private", "internet", "phone"]
_INNERMOST_FIRST: tuple[_Network, ...] = ("loopback", "private", "internet", "phone")

# These are emergency numbers in a few countries, but they are also the commonest extensions of a PBX.
_USUAL_EXTENSIONS = {"loopback": re.compile(r"10\d|[1-9]\d{3}"), "private": re.compile(r"9?10\d")}
_PRIVATE_NAME = re.compile(r"[^.]+|.*\.(?:local|internal|lan|home\.arpa|test|invalid)")
_LONGEST_EXTENSION = 8


def refuse_barred(address: str, target: Target) -> None:
    """Raises `LinesimError` for an address, or a bare number, that this target must not dial or give out."""
    dialled = Dialled.parse(address)
    shown = f'"{printable(dialled.callee)}"'
    if is_emergency(address):
        raise LinesimError(
            f"{shown} may be an emergency number, and linesim never dials one. "
            "Give the agent's full number, or another extension."
        )
    network = "phone" if dialled.is_phone_number else _network(address, target)
    for number in sorted(dialled.numbers):
        if _is_extension(number, network, target):
            continue
        if region := emergency_region(number):
            cure = f'If it is only an extension of your own, give the agent extensions = ["{number}"].'
            if network == "phone" or number.startswith("+"):
                cure = "Give the agent's full number."
            raise LinesimError(f"{shown} is an emergency number in some countries, such as {region}. {cure}")
        if not target.settings.allow_premium_rate and (region := _premium_region(number, network, target)):
            advice = "" if number.startswith("+") else "Write it with + and its country code. "
            raise LinesimError(
                f"{shown} may be a premium-rate number (region {region}). {advice}"
                "To call it whatever it costs, give the agent allow_premium_rate = true."
            )


def _is_extension(number: str, network: _Network, target: Target) -> bool:
    usual = _USUAL_EXTENSIONS.get(network)
    return network != "phone" and (
        number in target.settings.extensions or bool(usual and usual.fullmatch(number))
    )


def _premium_region(number: str, network: _Network, target: Target) -> str | None:
    if network != "phone":
        is_whole_number = number.startswith("+") or len(number) > _LONGEST_EXTENSION
        return premium_region(number) if is_whole_number else None
    caller_id = target.settings.caller_id or (target.trunk and target.trunk.caller_id) or ""
    return premium_short_code_region(number, caller_id) or (
        premium_region(number) if len(number) > 6 else None
    )


def _network(address: str, target: Target) -> _Network:
    """Returns the outermost network that the call is handed to. A bare number is at the target's host."""
    trunk = target.trunk
    host = _host(address if ":" in address else target.address.removeprefix("answer:"))
    if trunk is not None and (":" not in address or host == _host(trunk.address)):
        return "phone"
    proxy = target.settings.outbound_proxy
    hosts = [host] if proxy is None else [host, _host(proxy)]
    return max(map(_network_of_host, hosts), key=_INNERMOST_FIRST.index)


def _host(address: str) -> str | None:
    with contextlib.suppress(SipSyntaxError):
        uri = SipUri.parse(address if re.match("(?i)sips?:", address) else f"sip:{address}")
        return uri.host.lower().rstrip(".")
    return None


def _network_of_host(host: str | None) -> _Network:
    if host is None:
        return "internet"
    if address := ip_address(host):
        return "loopback" if address.is_loopback else "internet" if address.is_global else "private"
    if host.rpartition(".")[2] == "localhost":
        return "loopback"
    return "private" if _PRIVATE_NAME.fullmatch(host) else "internet"
