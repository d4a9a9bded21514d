"""Keeping our address known to a registrar (RFC 3261, section 10.2)."""

import contextlib
from collections.abc import Callable

from linesim.transports.sip.dialog import AuthenticatedRequest, Dialog
from linesim.transports.sip.message import SipResponse
from linesim.transports.sip.syntax import NameAddr, SipSyntaxError, parse_seconds
from linesim.transports.sip.transactions import NoResponse, ResultHandler, StateTimers, TransactionLayer

EXPIRES_S = 300
KEEP_ALIVE_S = 20
"""NATs forget an idle UDP path after as little as 30 s."""

_SHORTEST_REFRESH_S = 1


class Registration:
    def __init__(self, transactions: TransactionLayer, makings: Dialog, on_result: ResultHandler) -> None:
        """`on_result` learns how each REGISTER went. After a failure there are no more."""
        self.dialog = makings
        self._transactions = transactions
        self._on_result = on_result
        self._schedule = StateTimers(transactions.timers)
        self._expires_s = EXPIRES_S
        self._register()

    def remove(self, on_done: Callable[[], None]) -> None:
        self._schedule.clear()
        self._expires_s = 0
        self._asking.cancel()
        self._ask(lambda _: on_done())

    def disconnected(self, cause: NoResponse) -> None:
        self._on_reply(cause)

    def _register(self) -> None:
        self._ask(self._on_reply)

    def _ask(self, on_result: ResultHandler) -> None:
        fields = (*self.dialog.contact_fields(), ("Expires", str(self._expires_s)), ("User-Agent", "linesim"))
        self._asking = AuthenticatedRequest(
            self._transactions, self.dialog, "REGISTER", fields, on_result=on_result
        )

    def _on_reply(self, result: SipResponse | NoResponse) -> None:
        if not self._expires_s:
            return
        self._schedule.clear()
        if isinstance(result, SipResponse) and self._lengthen(result):
            self._register()
            return
        if isinstance(result, SipResponse) and result.status < 300:
            self._schedule.limit(max(self._granted_s(result) / 2, _SHORTEST_REFRESH_S), self._register)
            self._schedule.repeat(self._keep_alive, KEEP_ALIVE_S, KEEP_ALIVE_S)
        self._on_result(result)

    def _lengthen(self, response: SipResponse) -> bool:
        """Section 10.2.8, once."""
        least_s = parse_seconds(response.headers.get("Min-Expires") or "") or 0
        if response.status == 423 and least_s > self._expires_s == EXPIRES_S:
            self._expires_s = least_s
            return True
        return False

    def _granted_s(self, response: SipResponse) -> int:
        """The response lists every device of the account. If ours was rewritten, the soonest is safe."""
        granted = {}
        for item in response.headers.items("Contact"):
            with contextlib.suppress(SipSyntaxError):
                contact = NameAddr.parse(item)
                if expires_s := parse_seconds(dict(contact.parameters).get("expires") or ""):
                    granted[contact.uri] = expires_s
        stated_s = parse_seconds(response.headers.get("Expires") or "") or self._expires_s
        return granted.get(self.dialog.contact) or min([stated_s, *granted.values()])

    def _keep_alive(self) -> None:
        self._transactions.outbox.append((b"\r\n\r\n", self.dialog.peer))  # RFC 5626, section 3.5.1
