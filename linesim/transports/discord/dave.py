"""DAVE, Discord's end-to-end encryption. The voice gateway forms an MLS group, and `davey` holds its keys."""

import contextlib
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import davey
from pydantic import BaseModel, Field

from linesim.clock import now

MAX_VERSION: int = davey.DAVE_PROTOCOL_VERSION
SILENCE_FRAME = b"\xf8\xff\xfe"
"""This Opus frame ends a member's speech, and is never encrypted end to end."""

_MARKER = b"\xfa\xfa"  # Every encrypted frame ends with this.
_PLAIN_AFTER_TRANSITION_S = 2.0  # A member may still send plain frames this long after encryption began.


class DaveOp(IntEnum):
    """The voice gateway's opcodes for DAVE. Those from 25 to 30 are binary messages."""

    PREPARE_TRANSITION = 21
    EXECUTE_TRANSITION = 22
    TRANSITION_READY = 23
    PREPARE_EPOCH = 24
    EXTERNAL_SENDER = 25
    KEY_PACKAGE = 26
    PROPOSALS = 27
    COMMIT_WELCOME = 28
    ANNOUNCE_COMMIT = 29
    WELCOME = 30
    INVALID_COMMIT_WELCOME = 31


class _Transition(BaseModel):
    transition_id: int = 0
    protocol_version: int = Field(default=0, ge=0, le=MAX_VERSION)
    epoch: int = 0


class DaveMember:
    """One member's part in the group. Version 0 means that the channel is not encrypted end to end."""

    def __init__(self, user_id: int, channel_id: int, send: Callable[[DaveOp, Any], None]) -> None:
        """`send` gets bytes for a binary message, and otherwise the data of a JSON one."""
        self._ids, self._send = (user_id, channel_id), send
        self._session = davey.DaveSession(MAX_VERSION, user_id, channel_id)
        self._version = 0
        self._pending: dict[int, int] = {}  # This maps each announced transition to its version.
        self._encrypted_since: float | None = None

    def start(self, version: int) -> None:
        """Forget any group, and ask to be added to one unless the version is 0."""
        self._version, self._encrypted_since = version, None
        self._pending.clear()
        if version:
            self._session.reinit(version, *self._ids)
            self._send(DaveOp.KEY_PACKAGE, self._session.get_serialized_key_package())

    def shares_keys_with(self, user_id: int) -> bool:
        """Return whether this member and that one can hear each other, with no change of keys under way."""
        if not self._version:
            return True
        return self._is_in_group and not self._pending and str(user_id) in self._session.get_user_ids()

    def encrypt(self, frame: bytes) -> bytes | None:
        """Return None if the channel needs encryption and this member has no key."""
        if not self._version or frame == SILENCE_FRAME:
            return frame
        return self._session.encrypt_opus(frame) if self._is_in_group else None

    def decrypt(self, user_id: int, frame: bytes) -> bytes | None:
        """Return None if there is no key for the frame, or if it is plain where Discord's apps would drop it."""
        if frame.endswith(_MARKER):
            with contextlib.suppress(ValueError):
                return self._session.decrypt(user_id, davey.MediaType.audio, frame)
            return None if self._version else frame  # One plain frame in 65,536 also ends with the marker.
        since = self._encrypted_since
        is_changing = (
            since is None or now() < since + _PLAIN_AFTER_TRANSITION_S or 0 in self._pending.values()
        )
        return frame if frame == SILENCE_FRAME or not self._version or is_changing else None

    def on_json(self, op: int, data: Any) -> None:
        match op:
            case DaveOp.PREPARE_TRANSITION:
                transition = _Transition.model_validate(data)
                self._prepare(transition.transition_id, transition.protocol_version)
            case DaveOp.EXECUTE_TRANSITION:
                self._execute(_Transition.model_validate(data).transition_id)
            case DaveOp.PREPARE_EPOCH if (transition := _Transition.model_validate(data)).epoch == 1:
                self.start(transition.protocol_version)

    def on_binary(self, op: int, payload: bytes) -> None:
        """Raise `ValueError` if the gateway's own key cannot be used."""
        match op:
            case DaveOp.EXTERNAL_SENDER if not self._is_in_group:
                self._session.set_external_sender(payload)
            case DaveOp.PROPOSALS:
                self._commit(payload)
            case DaveOp.ANNOUNCE_COMMIT:
                self._advance(self._session.process_commit, payload)
            case DaveOp.WELCOME:
                self._advance(self._session.process_welcome, payload)

    @property
    def _is_in_group(self) -> bool:
        return self._encrypted_since is not None

    def _commit(self, payload: bytes) -> None:
        """Offer a commit. Proposals for a group that this member is not yet in are left to those who are."""
        kinds = davey.ProposalsOperationType
        kind = kinds.append if payload[:1] == b"\0" else kinds.revoke
        with contextlib.suppress(ValueError):
            if (result := self._session.process_proposals(kind, payload[1:])) is not None:
                self._send(DaveOp.COMMIT_WELCOME, result.commit + (result.welcome or b""))

    def _advance(self, process: Callable[[bytes], None], payload: bytes) -> None:
        """Move to the group's next epoch, or else ask to be removed from the group and added again."""
        transition_id = int.from_bytes(payload[:2])
        try:
            process(payload[2:])
        except ValueError:
            self._send(DaveOp.INVALID_COMMIT_WELCOME, {"transition_id": transition_id})
            self.start(self._version)
            return
        self._encrypted_since = self._encrypted_since or now()
        self._prepare(transition_id, self._version)

    def _prepare(self, transition_id: int, version: int) -> None:
        self._pending = {transition_id: version}
        if transition_id:
            self._send(DaveOp.TRANSITION_READY, {"transition_id": transition_id})
        else:  # The gateway does not confirm the transition that starts a group.
            self._execute(transition_id)

    def _execute(self, transition_id: int) -> None:
        self._version = self._pending.pop(transition_id, self._version)
