"""One spoken call as the caller conducts it, whether a golden, a persona or a Python program decides what is said."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from linesim.audio.detector import Span
from linesim.errors import LinesimError
from linesim.line.acoustics import PreparedSpeech
from linesim.media.protocol import MAX_REPLY_MS, Cue, Ending, Listened, ListenWindow, Phone
from linesim.record.call import Stall, Stop, Turn

NO_MEDIA_ADVICE = "Look for a firewall or NAT between the two, or a wrong address in the agent's answer"


class Stopped(LinesimError):
    """The conversation cannot go on, for the reason in `stop`."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.reason)
        self.stop = stop


@dataclass(frozen=True)
class Delivery:
    """What the check before dialling changed about a turn, and what it heard. The fields are those of `Turn`."""

    voice: str | None = None
    pace: float | None = None
    clean_reference: str | None = None


class Caller(Protocol):
    """Decides what is said in a call."""

    async def converse(self) -> Stop | None:
        """Conduct the call, and return or raise why it stopped short, if it did. The runner hangs up."""


class Conversation:
    """The actions that a caller can take in one spoken call, and the turns that it has taken."""

    def __init__(self, phone: Phone, transcribe: Callable[[list[Span]], Awaitable[str]]) -> None:
        self.turns: list[Turn] = []
        self.stalls: list[Stall] = []
        self.transcribe = transcribe
        """Returns the words of the agent's speech while the call is going on, with secrets redacted."""
        self._phone = phone

    async def dial(self) -> int:
        """Return when the call was answered, or raise `CallFailed`."""
        return await self._phone.dial()

    async def say(
        self,
        cue: Cue,
        speech: PreparedSpeech,
        when: str,
        *,
        over_agent: bool,
        may_hang_up: bool = False,
        delivery: Delivery | None = None,
    ) -> Turn:
        """Say one turn. If the call ends during it, raise `Stopped` with `when` in the reason."""
        turn = await self._phone.say(cue, speech)
        turn.text, turn.over_agent = cue.text, over_agent
        if delivery is not None:
            turn.voice, turn.pace, turn.clean_reference = (
                delivery.voice,
                delivery.pace,
                delivery.clean_reference,
            )
        self.turns.append(turn)
        if turn.cut_short and (ending := await self.wait(0)) and not (may_hang_up and ending.hung_up):
            raise call_ended(ending, when, cue.step)
        return turn

    async def listen(self, window: ListenWindow) -> Listened:
        listened = await self._phone.listen(window)
        self.stalls = listened.stalls
        return listened

    async def wait(self, duration_ms: float) -> Ending | None:
        """Stay silent, and return early if the far end ends the call."""
        return await self._phone.wait(duration_ms)

    async def check_connected(self, when: str, step: int | None = None) -> None:
        """Raise `Stopped`, with `when` in the reason, if the call has ended."""
        if ending := await self.wait(0):
            raise call_ended(ending, when, step)


def call_ended(ending: Ending, when: str, step: int | None) -> Stopped:
    if ending.hung_up:
        return Stopped(Stop(cause="hung_up", reason=f"the agent hung up {when}", step=step))
    reason = f"the connection broke {when}: {ending.reason}"
    return Stopped(Stop(cause="fault" if ending.failed_locally else "disconnected", reason=reason, step=step))


def no_reply(listened: Listened, step: int, name: str, waited_ms: float) -> Stopped:
    """Explain why listening gave no reply to the step that `name` describes. Step 0 is the greeting."""
    if listened.ending is not None:
        return call_ended(
            listened.ending, f"with no reply to {name}" if step else "before any greeting", step
        )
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
