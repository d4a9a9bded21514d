"""Which of a platform's calls was ours. Another call's log could pass a broken agent, so this never guesses."""

import re
from dataclasses import dataclass
from typing import Any

from linesim.transports.agent_log.download import Unreadable
from linesim.transports.agent_log.source import FinishedCall

_SKEW_S = 3.0
_RINGING_S = 30.0
_HANG_UP_S = 10.0
_MARGIN_S = 30.0


@dataclass(frozen=True)
class Listed:
    """A call as the platform knows it, in Unix time."""

    id: str
    started: float | None
    ended: float | None
    from_number: Any
    to_number: Any
    headers: list[Any]
    """Wherever it may keep the SIP headers."""
    carrier_ids: list[Any]

    @property
    def call_ids(self) -> list[Any]:
        """Platforms change the case and the hyphens of a header's name, and drop its "X-"."""
        named = [pair for place in self.headers if isinstance(place, dict) for pair in place.items()]
        return [value for name, value in named if re.sub(r"^x|[-_]", "", name.lower()) == "linesimcallid"]


def window(call: FinishedCall) -> tuple[float, float]:
    """When the platform may think that the call began, by a clock that is well off ours."""
    if call.started is None:
        raise Unreadable("the call has no start time to find it by", final=True)
    return call.started.timestamp() - _MARGIN_S, call.started.timestamp() + _RINGING_S + _MARGIN_S


def choose(call: FinishedCall, listed: list[Listed], platform: str) -> Listed:
    unclaimed = [each for each in listed if not each.call_ids]
    found = (
        [each for each in listed if call.call_id in each.call_ids]
        or [each for each in unclaimed if any(id and id in each.carrier_ids for id in call.ids.values())]
        or [each for each in unclaimed if _same_numbers(call, each) and _same_start(call, each)]
    )
    if len(found) > 1:
        cure = "Have the trunk pass X- headers on, or use --concurrency 1"
        raise Unreadable(f"{len(found)} of {platform}'s calls could be this one. {cure}", final=True)
    if not found or not (call.call_id in found[0].call_ids or _same_end(call, found[0])):
        cure = "Check the key's account, caller_id and this machine's clock"
        raise Unreadable(f"{platform} lists no call with this one's id, or its numbers and times. {cure}")
    return found[0]


def _same_start(call: FinishedCall, listed: Listed) -> bool:
    if call.started is None or listed.started is None:
        return False
    latest = call.started.timestamp() + _RINGING_S
    latest = min(latest, call.ended.timestamp()) if call.ended else latest
    return call.started.timestamp() - _SKEW_S <= listed.started <= latest


def _same_end(call: FinishedCall, listed: Listed) -> bool:
    """It may end before ours, by a transfer. One that goes on after ours is someone else's."""
    return listed.ended is not None and (
        not call.ended or listed.ended <= call.ended.timestamp() + _HANG_UP_S
    )


def _same_numbers(call: FinishedCall, listed: Listed) -> bool:
    pairs = [(call.from_number, listed.from_number), (call.to_number, listed.to_number)]
    known = [(_bare(ours), _bare(theirs)) for ours, theirs in pairs if _bare(ours) and _bare(theirs)]
    return bool(known) and all(ours == theirs for ours, theirs in known)


def _bare(number: Any) -> str:
    """A number's digits, or a SIP address's user."""
    user = (
        re.split("[@;]", re.sub(r"^(sips?|tel):", "", number.lower()))[0] if isinstance(number, str) else ""
    )
    return re.sub(r"\D", "", user) if re.fullmatch(r"[\d\s()+.-]+", user) else user
