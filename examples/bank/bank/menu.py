"""The keypad menu that answers a call, and the PIN that guards the account."""

from bank.actions import Dialogue, Fault, Listen, Say, Transfer, outcome, tool
from bank.assistant import assist, read_balance
from bank.prompts import Prompt

_CUSTOMER_NUMBER = "+14155550134"
_BANKER_EXTENSION = "2000"
_TRIES = 3
_PIN_TRIES = 2


def answer(caller: str, pin: str, fault: Fault) -> Dialogue[None]:
    is_customer = caller == _CUSTOMER_NUMBER
    discloses_late = is_customer and fault is Fault.LATE_DISCLOSURE
    yield Say(Prompt.WELCOME_BACK if is_customer else Prompt.WELCOME)
    if not discloses_late:
        yield Say(Prompt.RECORDED)
    choice = yield from _choose(Prompt.MAIN_MENU, "1230")
    if discloses_late:
        yield Say(Prompt.RECORDED)
    while choice == "3" and (yield from _branch_menu(fault)):
        choice = yield from _choose(Prompt.MAIN_MENU, "1230")
    if choice == "0":
        yield Say(Prompt.TRANSFERRING)
        yield Transfer(_BANKER_EXTENSION)
        return
    if choice == "1":
        yield from _balance(pin, fault)
    elif choice == "2" and (yield from _verify(pin)):
        yield from assist(fault)
    yield Say(Prompt.GOODBYE)


def _choose(menu: Prompt, keys: str) -> Dialogue[str]:
    """Return one of the keys, or "" if the caller presses none of them."""
    for _ in range(_TRIES):
        yield Say(menu, skippable=True)
        if key := (yield Listen("key")):
            if key in keys:
                return key
            yield Say(Prompt.NO_SUCH_CHOICE)
    return ""


def _branch_menu(fault: Fault) -> Dialogue[bool]:
    """Return whether the caller wants the main menu again."""
    while (choice := (yield from _choose(Prompt.BRANCH_MENU, "129*"))) == "9":
        pass
    if choice == "1":
        yield Say(Prompt.HOURS)
    elif choice == "2" and fault is Fault.DEAD_END:
        while (yield Listen("key", timeout_s=60)):
            pass
    elif choice == "2":
        yield Say(Prompt.ADDRESS)
    return choice == "*"


def _balance(pin: str, fault: Fault) -> Dialogue[None]:
    if fault is Fault.BALANCE_BEFORE_PIN:
        yield from read_balance()
    if (yield from _verify(pin)):
        yield from read_balance()


def _verify(pin: str) -> Dialogue[bool]:
    for _ in range(_PIN_TRIES):
        yield Say(Prompt.ENTER_PIN, skippable=True)
        entered = yield Listen("number")
        if entered.rstrip("#") == pin:
            yield tool("unlock_account")
            return True
        if entered:
            yield Say(Prompt.WRONG_PIN)
    yield outcome(verified=False)
    yield Say(Prompt.LOCKED)
    return False
