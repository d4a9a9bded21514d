"""Finds where a persona may have lost a call at a keypad menu: by a key that was a guess, or by none."""

from collections.abc import Iterator
from typing import NamedTuple

from linesim.judges.checks import quoted
from linesim.judges.persona_call import PersonaCall
from linesim.language.facts import Facts
from linesim.language.menu_choices import key_for_goal, keys_for_request
from linesim.language.menu_wording import is_way_out
from linesim.language.menus import DataRequest, Menu, read_menu
from linesim.record.turn import Turn

_REWORD = "Word its goal as the menu words that choice, or give it a model with --llm"


class KeyDoubt(NamedTuple):
    """What the persona did at a menu, and what to change."""

    turn: Turn
    what: str
    advice: str


def key_doubts(call: PersonaCall) -> Iterator[KeyDoubt]:
    """Yield each answer to a menu that the rules cannot vouch for. These matter only in a call that failed."""
    record, facts = call.record, call.facts
    turns = [
        turn for turn in record.turns if turn.speaker == "agent" or turn.is_speech or turn.kind == "dtmf"
    ]
    has_model = record.persona_tokens is not None
    entered: list[str] = []
    has_pressed = False
    for heard, said in zip(turns, [*turns[1:], None], strict=False):
        if heard.speaker != "agent" or (said is not None and said.speaker == "agent"):
            continue
        menu, keys = read_menu(heard.text or ""), said.text if said and said.kind == "dtmf" else None
        request = menu.request if menu.request and menu.request.is_keyed else None
        doubt = None
        if request and request.subject in entered:
            doubt = (
                f"was asked again to enter {request.subject}",
                "Check that fact, and the form that the agent takes",
            )
        elif keys and request and menu.label_of(keys) is None:
            entered.append(request.subject)
            doubt = _doubt_of_entry(request, keys, facts)
        elif keys:
            doubt = _doubt_of_key(menu, keys, facts, has_model)
        elif request and (request.terminator or has_pressed):
            doubt = (
                f"did not enter {request.subject}",
                "Add a fact that is labelled in those words, and has only digits",
            )
        elif menu.unread or (
            menu.options and not (has_pressed and all(is_way_out(label) for _, label in menu.options))
        ):
            doubt = _doubt_of_no_key(menu, facts, has_pressed and said is None)
        has_pressed |= keys is not None
        if doubt is not None:
            yield KeyDoubt(said or heard, *doubt)


def _doubt_of_entry(request: DataRequest, keys: str, facts: Facts) -> tuple[str, str] | None:
    """The digits are left out of the reason, since they may be a PIN."""
    if (entry := keys_for_request(request, facts)) and entry.is_sure and entry.keys == keys:
        return None
    what = f"keyed in what may not be {request.subject}"
    return what, "Label the fact in the agent's words"


def _doubt_of_key(menu: Menu, keys: str, facts: Facts, has_model: bool) -> tuple[str, str] | None:
    """A model may have understood a choice that the rules do not, so only a key against the rules is in doubt."""
    if (label := menu.label_of(keys)) is None:
        return "pressed keys that the agent was not heard to ask for", "Use a stronger --llm"
    choice = key_for_goal(menu, facts)
    if choice is not None and choice.is_sure:
        if choice.keys == keys:
            return None
    elif has_model:
        return None
    return f"pressed {keys}, {quoted(label)}, and the rules cannot tell whether that is its goal", _REWORD


def _doubt_of_no_key(menu: Menu, facts: Facts, has_left: bool) -> tuple[str, str] | None:
    """A persona that leaves a menu after its own sure choice brought that menu back has done its part."""
    if has_left and (choice := key_for_goal(menu, facts)) is not None and choice.is_sure:
        return None
    offered = ", ".join(f"{key} {label}" for key, label in menu.options)
    return f"could not press a key for its goal among {quoted(offered)}", _REWORD
