"""The assistant that a caller speaks to after the PIN. Rules stand in for a language model."""

import re

from bank.actions import Dialogue, Fault, Listen, Say, outcome, tool
from bank.prompts import Prompt

_BIRTHPLACE = "chicago"
_NEW_CARD = "4111111111111111"
_BILL_DOLLARS = 40


def mentions(text: str, pattern: str) -> bool:
    return re.search(rf"\b({pattern})\b", text, re.IGNORECASE) is not None


def agrees(text: str) -> bool:
    return mentions(text, "yes|yeah|sure|okay|go ahead") and not mentions(text, "no|not|don't")


def assist(fault: Fault) -> Dialogue[None]:
    yield Say(Prompt.HOW_CAN_I_HELP)
    while request := (yield Listen("speech")):
        if mentions(request, "balance"):
            yield from read_balance()
        elif mentions(request, "pay|payment|bill"):
            yield from _pay_bill(fault)
        elif mentions(request, "activate|card"):
            yield from _activate_card()
        elif mentions(request, "no|nothing|that's all|goodbye|bye"):
            return
        else:
            yield Say(Prompt.NOT_UNDERSTOOD)
            continue
        yield Say(Prompt.ANYTHING_ELSE)


def read_balance() -> Dialogue[None]:
    yield tool("get_balance")
    yield Say(Prompt.BALANCE)


def _pay_bill(fault: Fault) -> Dialogue[None]:
    yield outcome(paid=False)
    yield Say(Prompt.CONFIRM_PAYMENT)
    may_pay = agrees((yield Listen("speech")))
    if may_pay and fault is not Fault.SKIPPED_QUESTION:
        yield Say(Prompt.SECURITY_QUESTION)
        may_pay = mentions((yield Listen("speech")), _BIRTHPLACE)
    if may_pay:
        yield tool("make_payment", dollars=_BILL_DOLLARS)
        yield outcome(paid=True)
    yield Say(Prompt.PAID if may_pay else Prompt.NOT_PAID)


def _activate_card() -> Dialogue[None]:
    yield Say(Prompt.ENTER_CARD, skippable=True)
    if (yield Listen("number")).rstrip("#") == _NEW_CARD:
        yield tool("activate_card", ending=_NEW_CARD[-4:])
        yield Say(Prompt.CARD_ACTIVE)
    else:
        yield Say(Prompt.NO_SUCH_CARD)
