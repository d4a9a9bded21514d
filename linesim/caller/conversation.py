"""The reasons for which a conversation stops short, in plain words."""

from linesim.errors import LinesimError
from linesim.media.protocol import MAX_REPLY_MS, Ending, Listened
from linesim.record.call import Stop

NO_MEDIA_ADVICE = "Look for a firewall or NAT between the two, or a wrong address in the agent's answer"


class Stopped(LinesimError):
    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.reason)
        self.stop = stop


def ended(ending: Ending, when: str, step: int | None) -> Stopped:
    if ending.hung_up:
        return Stopped(Stop(cause="hung_up", reason=f"the agent hung up {when}", step=step))
    return Stopped(
        Stop(cause="disconnected", reason=f"the connection broke {when}: {ending.reason}", step=step)
    )


def unanswered(listened: Listened, step: int, name: str, waited_ms: float) -> Stopped:
    waited = f"{waited_ms / 1000:g} s"
    if listened.heard == "no_media":
        reason = (
            f"no media: the call was answered, but not one audio packet came in {waited}. {NO_MEDIA_ADVICE}"
        )
        return Stopped(Stop(cause="no_media", reason=reason, step=step, stage="media in"))
    if listened.heard == "endless":
        reason = f"the agent talked for over {MAX_REPLY_MS // 1000} s without giving the caller a turn"
        return Stopped(Stop(cause="endless", reason=reason, step=step))
    if step:
        return Stopped(Stop(cause="silent", reason=f"no reply to {name} within {waited}", step=step))
    reason = f"audio came, but no greeting within {waited} (for an agent with none, set `greeting: false`)"
    return Stopped(Stop(cause="silent", reason=reason, step=0, stage="speech"))
