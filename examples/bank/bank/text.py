"""Carries out the menu and the assistant in text. It needs no server, and none of the bank's requirements."""

import re
from typing import Any

from bank import menu
from bank.actions import Action, Dialogue, Fault, Listen, Log, Say, Transfer

_KEYS = re.compile(r"[\d*#, ]+")


class TextDialogue:
    """Runs one dialogue from each line of the caller's to the next."""

    def __init__(self, dialogue: Dialogue[None]) -> None:
        self._dialogue = dialogue
        self._action: Action | None = next(dialogue)

    def reply(self, text: str) -> dict[str, Any]:
        """The first reply begins with the greeting, since in text the caller writes first."""
        events: list[dict[str, Any]] = []
        unread = re.sub("[, ]", "", text) if _KEYS.fullmatch(text) else text
        has_typed_ahead = False
        while self._action is not None and (unread or not isinstance(self._action, Listen)):
            heard = ""
            match self._action:
                case Say(words, skippable) if not (skippable and has_typed_ahead):
                    events.append({"type": "said", "text": words})
                case Listen(wanted):
                    heard, unread = _read(unread, wanted)
                    has_typed_ahead = bool(unread)
                    events.append({"type": "heard", "text": heard or text})
                case Transfer(extension):
                    events.append({"type": "transfer", "to": extension})
                case Log(event):
                    events.append(event)
            try:
                self._action = self._dialogue.send(heard)
            except StopIteration:
                self._action = None
        said = " ".join(event["text"] for event in events if event["type"] == "said")
        return {"text": said, "events": events, "hang_up": self._action is None}


def _read(text: str, wanted: str) -> tuple[str, str]:
    """Return what is heard of the text, and the keys that were typed ahead."""
    if wanted == "speech":
        return text, ""
    if not _KEYS.fullmatch(text):
        return "", ""
    length = 1 if wanted == "key" else text.find("#") + 1 or len(text)
    return text[:length], text[length:]


_dialogues: dict[str, TextDialogue] = {}


def answer(text: str, call_id: str, caller_id: str | None, options: dict[str, str]) -> dict[str, Any]:
    if call_id not in _dialogues:
        _dialogues[call_id] = TextDialogue(
            menu.answer(caller_id or "", options["pin"], Fault(options["fault"]))
        )
    return _dialogues[call_id].reply(text)
