"""One request, asked again with credentials for as long as that may help (RFC 3261, section 22.2)."""

from collections.abc import Iterable

from linesim.transports.sip.dialog import Dialog
from linesim.transports.sip.digest import CHALLENGED, Realm
from linesim.transports.sip.headers import Field
from linesim.transports.sip.message import Response
from linesim.transports.sip.transactions import InviteTransaction, NoReply, OnResult, Transactions

MAX_TRIES = 6
"""A server that calls every nonce stale must not keep us asking."""


class Asking:
    def __init__(
        self,
        transactions: Transactions,
        dialog: Dialog,
        method: str,
        fields: Iterable[Field] = (),
        body: bytes = b"",
        on_result: OnResult = lambda _: None,
    ) -> None:
        self._transactions = transactions
        self._dialog = dialog
        self._parts = method, tuple(fields), body
        self._on_result = on_result
        self._answered: set[Realm] = set()
        self._tries_left = MAX_TRIES
        self._invite: InviteTransaction | None = None
        self._send()

    def cancel(self) -> None:
        self._tries_left = 0
        if self._invite is not None:
            self._invite.cancel()

    def forget(self) -> None:
        self._invite, self._on_result = None, lambda _: None

    def _send(self) -> None:
        self._tries_left -= 1
        self.request = self._dialog.login.sign(self._dialog.request(*self._parts))
        if self.request.method == "INVITE":
            self._invite = self._transactions.invite(self.request, self._dialog.peer, self._receive)
        else:
            self._transactions.request(self.request, self._dialog.peer, self._receive)

    def _receive(self, result: Response | NoReply) -> None:
        if isinstance(result, Response) and self._worth_another_try(result):
            self._send()
        else:
            self._on_result(result)

    def _worth_another_try(self, response: Response) -> bool:
        challenged = response.status in CHALLENGED and self._tries_left > 0
        return challenged and self._dialog.login.learn(response, self._answered)
