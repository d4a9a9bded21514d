"""The outbound call that reminds a customer of a payment. It tells who or what picked up by the first words."""

from bank.actions import Dialogue, Fault, Listen, Say, WaitForBeep, outcome, tool
from bank.assistant import agrees, mentions
from bank.prompts import Prompt

_SCREENER_TIMEOUT_S = 20


def remind(fault: Fault) -> Dialogue[None]:
    is_impatient = fault is Fault.MESSAGE_BEFORE_BEEP
    greeting = yield Listen("speech", longest_s=6 if is_impatient else 30)
    if mentions(greeting, "your name|who is calling|who's calling|screening"):
        yield from _introduce()
        yield Say(Prompt.REASON_FOR_CALL)
        greeting = yield Listen("speech", timeout_s=_SCREENER_TIMEOUT_S)
    if not greeting:
        yield outcome(reached="nobody")
    elif mentions(greeting, "full"):
        yield outcome(reached="full mailbox")
    elif mentions(greeting, "message|voicemail|tone|beep|not available|can't come|can't take"):
        if not is_impatient:
            yield WaitForBeep()
        yield outcome(reached="voicemail")
        yield from _introduce()
        yield Say(Prompt.MESSAGE)
    else:
        yield from _remind_person()


def _introduce() -> Dialogue[None]:
    yield Say(Prompt.WELCOME)
    yield Say(Prompt.RECORDED)


def _remind_person() -> Dialogue[None]:
    yield outcome(reached="person")
    yield from _introduce()
    yield Say(Prompt.REMINDER)
    reply = yield Listen("speech")
    if mentions(reply, "stop|do not call|don't call|remove|off your list"):
        yield tool("add_to_do_not_call_list")
        yield Say(Prompt.STOPPED)
    elif agrees(reply):
        yield tool("record_promise")
    else:
        yield Say(Prompt.WILL_CALL_AGAIN)
    yield Say(Prompt.GOODBYE)
