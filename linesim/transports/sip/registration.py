"""Registration with a registrar, and its refreshes (RFC 3261, section 10.2)."""

from collections.abc import Callable

from linesim.transports.sip.dialog import AuthenticatedRequest, Dialog
from linesim.transports.sip.message import SipResponse
from linesim.transports.sip.nat import KEEP_ALIVE, KEEP_ALIVE_S
from linesim.transports.sip.syntax import HeaderField, parse_seconds
from linesim.transports.sip.transactions import Outcome, OutcomeHandler, StateTimers, TransactionLayer

_EXPIRES_S = 300
_MIN_REFRESH_S = 1
_MAX_ADDRESS_CHANGES = 3
"""This stops a registrar that reports another address in each response from causing endless requests."""


class Registration:
    """Keeps one binding alive. `on_outcome` gets the outcome of each REGISTER, and none follows a failure."""

    def __init__(self, transactions: TransactionLayer, dialog: Dialog, on_outcome: OutcomeHandler) -> None:
        self.dialog = dialog
        self._transactions = transactions
        self._on_outcome = on_outcome
        self._timers = StateTimers(transactions.timers)
        self._expires_s = _EXPIRES_S
        self._address_changes = 0
        self._bound_contact: str | None = None
        self._register()

    def remove(self, on_done: Callable[[], None]) -> None:
        self._timers.clear()
        self._expires_s = 0
        self._request.cancel()
        self._send(lambda _: on_done())

    def _register(self) -> None:
        self._send(self.handle_outcome)

    def _send(self, on_outcome: OutcomeHandler) -> None:
        self._request = AuthenticatedRequest(
            self._transactions, self.dialog, "REGISTER", self._fields(), b"", on_outcome, self._revise
        )

    def _fields(self) -> list[HeaderField]:
        """Return the fields of a REGISTER. It also removes our binding at an address that we no longer have."""
        fields = [*self.dialog.contact_fields(), ("Expires", str(self._expires_s)), ("User-Agent", "linesim")]
        if self._bound_contact not in (None, self.dialog.contact):
            fields.append(("Contact", f"<{self._bound_contact}>;expires=0"))
        return fields

    def _revise(self, challenge: SipResponse) -> tuple[list[HeaderField], bytes]:
        self._learn_address(challenge)
        return self._fields(), b""

    def _learn_address(self, response: SipResponse) -> bool:
        changed = self._address_changes < _MAX_ADDRESS_CHANGES and self.dialog.learn_address(response)
        self._address_changes += changed
        return changed

    def handle_outcome(self, outcome: Outcome) -> None:
        """Handle the outcome of a REGISTER, or the loss of the connection to the registrar."""
        if not self._expires_s:
            return
        self._timers.clear()
        if isinstance(outcome, SipResponse) and outcome.status < 300:
            self._bound_contact = self.dialog.contact
        if isinstance(outcome, SipResponse) and (
            self._learn_address(outcome) or self._extend_expiry(outcome)
        ):
            self._register()
            return
        self._address_changes = 0
        if isinstance(outcome, SipResponse) and outcome.status < 300:
            self._timers.set_timeout(max(self._granted_s(outcome) / 2, _MIN_REFRESH_S), self._register)
            self._timers.retransmit(self._keep_alive, KEEP_ALIVE_S, KEEP_ALIVE_S)
        self._on_outcome(outcome)

    def _extend_expiry(self, response: SipResponse) -> bool:
        """Adopt the Min-Expires of a 423 response, once only, and return whether to retry (section 10.2.8)."""
        min_expires_s = parse_seconds(response.headers.get("Min-Expires") or "") or 0
        if response.status == 423 and min_expires_s > self._expires_s == _EXPIRES_S:
            self._expires_s = min_expires_s
            return True
        return False

    def _granted_s(self, response: SipResponse) -> int:
        """Return the lifetime of our binding, or the shortest one listed if our Contact was rewritten."""
        granted = {
            contact.uri: expires_s
            for contact in response.headers.get_addresses("Contact")
            if (expires_s := parse_seconds(dict(contact.parameters).get("expires") or ""))
        }
        default_s = parse_seconds(response.headers.get("Expires") or "") or self._expires_s
        return granted.get(self.dialog.contact) or min([default_s, *granted.values()])

    def _keep_alive(self) -> None:
        self._transactions.outbox.append((KEEP_ALIVE, self.dialog.peer))
