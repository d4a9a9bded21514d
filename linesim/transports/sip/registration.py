"""Keeping our address known to a registrar (RFC 3261, section 10.2)."""

import contextlib
from collections.abc import Callable

from linesim.transports.sip.asking import Asking
from linesim.transports.sip.dialog import Dialog
from linesim.transports.sip.grammar import SipSyntaxError, seconds
from linesim.transports.sip.headers import Address
from linesim.transports.sip.message import Response
from linesim.transports.sip.timers import Schedule
from linesim.transports.sip.transactions import NoReply, OnResult, Transactions

EXPIRES_S = 300
KEEP_ALIVE_S = 20
"""NATs forget an idle UDP path after as little as 30 s."""

_SHORTEST_REFRESH_S = 1


class Registration:
    def __init__(self, transactions: Transactions, makings: Dialog, on_result: OnResult) -> None:
        """`on_result` learns how each REGISTER went. After a failure there are no more."""
        self.dialog = makings
        self._transactions = transactions
        self._on_result = on_result
        self._schedule = Schedule(transactions.timers)
        self._expires_s = EXPIRES_S
        self._register()

    def remove(self, on_done: Callable[[], None]) -> None:
        self._schedule.clear()
        self._expires_s = 0
        self._asking.cancel()
        self._ask(lambda _: on_done())

    def disconnected(self, cause: NoReply) -> None:
        self._on_reply(cause)

    def _register(self) -> None:
        self._ask(self._on_reply)

    def _ask(self, on_result: OnResult) -> None:
        fields = (*self.dialog.introduction(), ("Expires", str(self._expires_s)), ("User-Agent", "linesim"))
        self._asking = Asking(self._transactions, self.dialog, "REGISTER", fields, on_result=on_result)

    def _on_reply(self, result: Response | NoReply) -> None:
        if not self._expires_s:
            return
        self._schedule.clear()
        if isinstance(result, Response) and self._lengthen(result):
            self._register()
            return
        if isinstance(result, Response) and result.status < 300:
            self._schedule.limit(max(self._granted_s(result) / 2, _SHORTEST_REFRESH_S), self._register)
            self._schedule.repeat(self._keep_alive, KEEP_ALIVE_S, KEEP_ALIVE_S)
        self._on_result(result)

    def _lengthen(self, response: Response) -> bool:
        """Section 10.2.8, once."""
        least_s = seconds(response.headers.get("Min-Expires") or "") or 0
        if response.status == 423 and least_s > self._expires_s == EXPIRES_S:
            self._expires_s = least_s
            return True
        return False

    def _granted_s(self, response: Response) -> int:
        """The response lists every device of the account. If ours was rewritten, the soonest is safe."""
        granted = {}
        for item in response.headers.items("Contact"):
            with contextlib.suppress(SipSyntaxError):
                contact = Address.parse(item)
                if expires_s := seconds(dict(contact.parameters).get("expires") or ""):
                    granted[contact.uri] = expires_s
        stated_s = seconds(response.headers.get("Expires") or "") or self._expires_s
        return granted.get(self.dialog.contact) or min([stated_s, *granted.values()])

    def _keep_alive(self) -> None:
        self._transactions.outbox.append((b"\r\n\r\n", self.dialog.peer))  # RFC 5626, section 3.5.1
