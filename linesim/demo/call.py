"""One call to the demo agent: pick up, hold the conversation, hang up."""

import asyncio
import sys
from pathlib import Path

from linesim.demo.conversation import Conversation
from linesim.demo.log import CallLog
from linesim.demo.media import Media
from linesim.demo.models import Models
from linesim.demo.phrases import Say
from linesim.transports.connection import CallFailed, Inbound, IncomingCall

_RATE = 8000


async def take_call(call: IncomingCall, models: Models, log_dir: Path, faults: frozenset[str]) -> None:
    """Cancelling it hangs up."""
    log, inbound = CallLog(log_dir, call.call_id), Inbound(_RATE)
    try:
        await call.open(inbound)
        media = Media(call, inbound, faults, await models.speak(Say.READING_BACK))
        await _until_either_ends(Conversation(media, models, log, faults), inbound)
        if inbound.ended.is_set() and not inbound.hung_up:
            log.write("error", message=inbound.end_reason)
    except CallFailed as error:
        log.write("error", message=str(error))
    except Exception as error:  # one call's fault must not stop the agent
        log.write("error", message=repr(error))
        print(f"The demo agent dropped a call: {error!r}", file=sys.stderr)
    finally:
        log.write("end")
        await call.close()


async def _until_either_ends(conversation: Conversation, inbound: Inbound) -> None:
    talking, ending = asyncio.create_task(conversation.hold()), asyncio.create_task(inbound.ended.wait())
    try:
        await asyncio.wait([talking, ending], return_when=asyncio.FIRST_COMPLETED)
    finally:
        ending.cancel()
        talking.cancel()
        await asyncio.wait([talking, ending])
    if not talking.cancelled():
        talking.result()
