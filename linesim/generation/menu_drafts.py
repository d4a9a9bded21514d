"""Writes a draft golden for each path through an explored keypad menu."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from linesim.caller.keypad import OPENING_LINE
from linesim.config.project import Project
from linesim.generation.files import golden_names, load_draft, to_yaml, unused_name, write_new
from linesim.language.facts import stems
from linesim.language.menu_wording import refusal_of_key
from linesim.language.menus import read_menu
from linesim.language.words import contains
from linesim.record.menu import MenuNode
from linesim.scenarios.load import load_goldens

_KEY_NAMES = {"*": "star", "#": "pound"}
_WITHOUT_DRAFT = ("unknown", "unexplored", "not_pressed")
_TERMS = 2
_PLAIN_ADDRESS = re.compile(r"[\w+.:@;=-]+")  # In any other, a loader could find a tag or a file.
_ANY_WORD = r"\w"
_PAUSE_MARGIN_MS = 500
# A draft hangs up just before a transfer's announcement ends, since the agent may leave the call as soon as it has.
_CUT_MS, _CUT_WORDS = 400, 2
# These words say nothing about where a key led, or change from call to call.
_UNTELLING = re.compile(
    r"press|pound|star|please|thanks?|good\w*|\w+(day|teen|ty)|morning|afternoon|evening|tomorrow|zero|three|four|five"
    r"|seven|eight|nine|eleven|twelve|hundred|thousand|dollars?|cents?|redacted"
)


def write_menu_drafts(root: MenuNode, folder: Path, project: Project, *, is_spoken: bool) -> Iterator[Path]:
    """Yield each file as it is written. No name is one that the folder or the project's goldens have."""
    taken = golden_names([folder, project.folder / "goldens"])
    for node in root.walk():
        goes_on = any(choice.outcome not in _WITHOUT_DRAFT for choice in node.choices)
        if node is root or node.outcome in _WITHOUT_DRAFT or goes_on:
            continue
        name = unused_name("-".join(["menu", *(_KEY_NAMES.get(key, key) for key in node.keys)]), taken)
        taken.add(name)
        golden = _golden(name, root.path_to(node.keys), is_spoken, project.config.run.reply_gap_ms)
        text = to_yaml(
            golden, [f"Drafted by `linesim explore`, from the call {node.call}.", *_advice(node, is_spoken)]
        )
        load_draft(text, folder, lambda path: load_goldens([path]))
        yield write_new(folder / f"{name}.yaml", text)


def _advice(node: MenuNode, is_spoken: bool) -> Iterator[str]:
    if node.outcome == "dead_end":
        yield f"This path is a dead end ({node.reason}), so the golden breaks until that is mended."
    if node.outcome == "transfer" and is_spoken and node.transferred_to is None and not node.text:
        yield "This path ends in a transfer, and a person may answer in the seconds before the golden hangs up."
    yield "Check the words that it expects, and then remove `draft`."


def _golden(name: str, path: list[MenuNode], is_spoken: bool, reply_gap_ms: float) -> dict[str, Any]:
    last = path[-1]
    description = " > ".join(node.label for node in path[1:])
    golden: dict[str, Any] = {
        "name": name,
        "description": description or name,
        "tags": ["menu"],
        "draft": True,
    }
    if is_spoken:
        golden["spoken_only"] = True
    if (gap_ms := max(node.longest_pause_ms for node in path) + _PAUSE_MARGIN_MS) > reply_gap_ms:
        golden["reply_gap_ms"] = math.ceil(gap_ms / 100) * 100
    steps: list[Any] = [_step(node, menu) for menu, node in pairwise(path)]
    if last.outcome == "transfer" and last.transferred_to is None:  # A caller waits after "please hold".
        if is_spoken and last.text:
            uncut = last.model_copy(update={"text": " ".join(last.text.split()[:-_CUT_WORDS])})
            steps[-1] = _step(uncut, path[-2])
            steps.append({"hangup": True, "after": max(last.length_ms - _CUT_MS, _CUT_MS)})
        else:
            steps[-1] |= {"reply": False}
    golden["input"] = steps if is_spoken else [OPENING_LINE, *steps]
    if last.transferred_to is not None and _PLAIN_ADDRESS.fullmatch(last.transferred_to):
        golden["expect"] = {"transferred_to": last.transferred_to}
    elif last.outcome == "ending":
        golden["expect"] = {"ended_by": "agent"}
    return golden


def _step(node: MenuNode, menu: MenuNode) -> dict[str, Any]:
    """A step expects words that its menu does not have, so that it breaks if the key is ignored."""
    step: dict[str, Any] = {"dtmf": node.keys[-1]}
    if node.outcome == "dead_end":
        others = " ".join(choice.label for choice in menu.choices if choice is not node)
        refusal = refusal_of_key(node.text)
        unwanted = (
            [refusal] if refusal and contains(node.text, refusal) else _terms(node.text, node.label, others)
        )
        return step | {"expect": {"not": unwanted} if unwanted else {"regex": _ANY_WORD}}
    heard = read_menu(node.text)
    telling = " ".join(label for _, label in heard.options) if node.outcome == "menu" else heard.introduction
    terms = _terms(node.text, menu.text, telling) or _terms(node.text, menu.text) or _terms(node.text, "")
    return step | ({"expect": {"says": terms}} if terms else {})


def _terms(text: str, known: str, among: str = "") -> list[str]:
    """Return the longest words of the text that are not in `known`. With `among`, they are also in that."""
    words = dict.fromkeys(re.findall(r"(?<![\w'’])[^\W\d_]{4,}(?![\w'’])", text.lower()))
    fitting = [
        word
        for word in words
        if stems(word) - stems(known)
        and not _UNTELLING.fullmatch(word)
        and (not among or stems(word) & stems(among))
    ]
    return [word for word in sorted(fitting, key=len, reverse=True) if contains(text, word)][:_TERMS]
