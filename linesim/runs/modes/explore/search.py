"""Chooses the keys of each call, and builds the menu's tree from what the calls hear."""

from collections import Counter

from linesim.caller.keypad import Keypad, KeypadReply
from linesim.config.spec import ExploreSettings
from linesim.language.cards import mask_cards
from linesim.language.menu_wording import announced_action, committing_words, denies, is_way_out
from linesim.language.menus import MAX_MENU_LENGTH, Menu, MenuOption, is_same_label, read_menu
from linesim.language.sentences import plain_words
from linesim.record.menu import MenuNode
from linesim.runs.modes.explore.outcomes import Finding, read_outcome

_MAX_TRIES = 2
_MAX_ANSWERS = 2


class MenuSearch:
    """A depth-first search. A call follows known menus to the first choice that is left, and goes on from there.

    A dead end counts only when two calls meet it, and the agent is known to receive keys.
    """

    def __init__(self, settings: ExploreSettings) -> None:
        self.root = MenuNode()
        self.target = self.root
        """The node at which the latest call ended, or that it failed to reach."""
        self.finding: Finding | None = None
        """What that call found there. It is None if the call failed."""
        self.keypad: Keypad | None = None
        self._settings, self._tries = settings, Counter[str]()
        self._suspected: dict[str, Finding] = {}
        self._heard: list[MenuNode] = []
        self._keys_arrive = False

    def begin_call(self) -> bool:
        """Return whether there is anything left to call for."""
        self.finding, self.keypad, self._heard = None, None, []
        if (target := self._next_under(self.root)) is not None:
            self.target = target
        return target is not None

    async def walk(self, keypad: Keypad) -> None:
        """Conduct one call. It presses a key only in a menu that it has just heard offer that key."""
        self.keypad, menus = keypad, list[MenuNode]()
        node, reply = self.root, await keypad.hear_greeting(self._known(self.root))
        while True:
            if node is self.target:
                self._note(node, reply, menus)
                following = self._next_under(node) if node.outcome == "menu" else None
                if following is None or reply.hung_up or reply.has_moved_on:
                    return
                self.target, self.finding = following, None
            menus.append(node)
            choice = self.root.path_to(self.target.keys)[len(menus)]
            if reply.has_moved_on:
                self.finding = Finding(
                    "unknown", f"{node.menu_name} went on before linesim could press the key"
                )
                return
            if not _offers_again(reply.text, node, choice):
                reason = f"{node.menu_name} was not heard as before, so the key was not pressed"
                self.finding = Finding("unknown", reason)
                return
            node, reply = choice, await keypad.press(choice.keys[-1], self._known(choice))

    def end_call(self, call_id: str, finding: Finding, transferred_to: str | None) -> None:
        """Settle the call's last node. `finding` replaces the call's own, if there was a failure or a doubt."""
        node = self.target
        self._tries[node.keys] += 1
        for each in (*self._heard, node):
            each.call = call_id
        if node not in self._heard:
            node.text, node.at_ms = "", None
        node.outcome, node.reason = finding.outcome, finding.reason
        node.transferred_to = transferred_to if finding.outcome == "transfer" else None
        if node.transferred_to:
            node.reason = f"to {node.transferred_to}, {node.reason}"
        earlier = self._suspected.pop(node.keys, None)
        if finding.outcome == "dead_end" and earlier is None and node is not self.root:
            self._suspected[node.keys] = finding
            node.outcome, node.reason = "unknown", f"{finding.reason}, in one call only"
        elif finding.outcome != "dead_end" and earlier is not None:
            node.reason = "; ".join(filter(None, (node.reason, f"the call before: {earlier.reason}")))
        if node is self.root and self.finding is not None and node.outcome != "menu":
            node.outcome, node.reason = "unknown", "no keypad menu was heard"
            self._tries[node.keys] = _MAX_TRIES

    def finish(self, why: str) -> None:
        """Give each choice that no call reached the reason why."""
        for node in self.root.walk():
            if node.outcome == "unexplored" and not node.reason:
                node.reason = why
            elif node.keys in self._suspected and not self._keys_arrive:
                cause = self._suspected[node.keys].reason
                node.reason = f"{cause}, but no key had any effect, so the agent may not be receiving them"

    def _note(self, node: MenuNode, reply: KeypadReply, menus: list[MenuNode]) -> None:
        self.finding = finding = read_outcome(reply, node.label, menus)
        self._keys_arrive |= bool(menus) and finding.shows_key_arrived
        self._heard.append(node)
        (node.text,) = mask_cards([reply.text[:MAX_MENU_LENGTH]])
        node.at_ms, node.length_ms = reply.at_ms, reply.length_ms
        node.longest_pause_ms = reply.longest_pause_ms
        if finding.outcome == "menu":
            menu = read_menu(node.text)
            node.outcome, node.reason, node.unread = "menu", "", menu.unread
            node.choices = [self._choice(node, option) for option in menu.options]

    def _choice(self, menu: MenuNode, option: MenuOption) -> MenuNode:
        node, settings = MenuNode(keys=menu.keys + option.key, label=option.label), self._settings
        label, allow = option.label, f"--press '{node.name}' presses it"
        if avoided := next(
            (each for each in settings.avoid if plain_words(each) in plain_words(label)), None
        ):
            node.outcome, node.reason = "not_pressed", f'--avoid "{avoided}"'
        elif node.keys not in settings.press and (words := _commitment(read_menu(menu.text), label)):
            node.outcome, node.reason = "not_pressed", f'"{words}" may commit to something; {allow}'
        elif node.keys not in settings.press and not label:
            node.reason = f"what the key is for was not made out; {allow}"
        elif len(node.keys) > settings.depth:
            node.reason = f"deeper than --depth {settings.depth}"
        return node

    def _next_under(self, top: MenuNode) -> MenuNode | None:
        return next(filter(self._is_left, top.walk()), None)

    def _is_left(self, node: MenuNode) -> bool:
        if node.outcome == "unknown":
            return self._tries[node.keys] < _MAX_TRIES and (
                self._keys_arrive or node.keys not in self._suspected
            )
        return node.outcome == "unexplored" and not node.reason

    def _known(self, node: MenuNode) -> str:
        return node.text if node.outcome == "menu" else ""


def _commitment(menu: Menu, label: str) -> str | None:
    """Return the words, of the choice or of a request for consent before it, that show that it may commit."""
    answers = [each for _, each in menu.options if not is_way_out(each)]
    may_consent = label in answers and len(answers) <= _MAX_ANSWERS and not denies(label)
    return committing_words(label) or (announced_action(menu.introduction) if may_consent else None)


def _offers_again(text: str, known: MenuNode, choice: MenuNode) -> bool:
    """Return whether the text is the known menu, and offers the choice's key for the same thing."""
    menu = read_menu(text)
    label = menu.label_of(choice.keys[-1]) or ""
    is_riskier = _commitment(menu, label) and not _commitment(read_menu(known.text), choice.label)
    is_offered = choice.keys[-1] in dict(menu.options) and is_same_label(choice.label, label)
    return is_offered and not is_riskier and menu.is_same(read_menu(known.text))
