"""The voice gateway's part in DAVE: it is the external sender and the delivery service of an MLS group (RFC 9420)."""

import io

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PUBLIC_MESSAGE = b"\0\1\0\1"  # The protocol's version, and then the wire format.
_EXTERNAL_SENDER = b"\2\0\0\0\0"
_ADD, _REMOVE = b"\0\1", b"\0\3"


def vector(data):
    size = len(data)
    return (bytes([size]) if size < 64 else (0x4000 | size).to_bytes(2)) + data


def split_commit(message):
    """Returns the epoch, the commit and the welcome, which a client sends joined."""
    stream = io.BytesIO(message)

    def skip_vectors(count):
        for _ in range(count):
            first = stream.read(1)[0]
            stream.read(int.from_bytes(bytes([first & 0x3F]) + stream.read((1 << (first >> 6)) - 1)))

    stream.read(4)
    skip_vectors(1)  # The group's id.
    epoch = int.from_bytes(stream.read(8))
    stream.read(5)  # The sender.
    skip_vectors(1)  # The authenticated data.
    stream.read(1)  # The content type.
    skip_vectors(1)  # The proposals.
    if stream.read(1)[0]:  # An update path, which is a leaf node and its parents.
        skip_vectors(2)
        stream.read(2)
        skip_vectors(6)  # The credential, and five lists of capabilities.
        stream.read(1)
        skip_vectors(4)  # The parent's hash, the extensions, the signature and the parents.
    skip_vectors(3)  # The signature, the confirmation tag and the membership tag.
    return epoch, message[: stream.tell()], stream.read()


class Group:
    """Adds or removes one member in each epoch. A member has `send(op, data)`, with bytes for a binary message."""

    def __init__(self, channel_id):
        self._id, self._key = channel_id.to_bytes(8), ec.generate_private_key(ec.SECP256R1())
        self._reset()
        self._packages = {}
        self._transition_id = 0

    def external_sender(self):
        point = self._key.public_key().public_bytes(
            serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
        )
        return vector(point) + b"\0\1" + vector(b"\0")

    def offer(self, member, key_package):
        self._packages[member] = key_package
        self._propose()

    def remove(self, member):
        self._packages.pop(member, None)
        if self._adding and (member in self._adding) and not self._leaves:
            self._adding = []
        if member in self._leaves:
            self._gone.append(self._leaves.index(member))
            self._leaves[self._gone[-1]] = None
            if len(self._members) == 1:
                (sole,) = self._members
                self._reset()
                sole.send(24, {"epoch": 1, "protocol_version": 1})
                sole.send(21, {"transition_id": 0, "protocol_version": 1})
        self.ready(member)

    def commit(self, member, message):
        epoch, commit, welcome = split_commit(message)
        if epoch != self._epoch or not (self._adding or self._removing):
            return
        if not self._leaves:  # The first commit founds the group.
            self._leaves, self._transition_id = [member], 0
            self._adding.remove(member)
            del self._packages[member]
        else:
            self._transition_id += 1
        number = self._transition_id.to_bytes(2)
        for each in self._members:
            each.send(29, number + commit)
        for added in self._adding:
            added.send(30, number + welcome)
            index = [*self._leaves, None].index(None)
            self._leaves[index : index + 1] = [added]
            if self._packages.pop(added, None) is None:
                self._leaves[index] = None
                self._gone.append(index)
        self._epoch, self._adding, self._removing = epoch + 1, [], False
        self._unready = set(self._members) if self._transition_id else set()
        self._propose()

    def ready(self, member):
        if member in self._unready:
            self._unready.remove(member)
            for each in () if self._unready else self._members:
                each.send(22, {"transition_id": self._transition_id})
        self._propose()

    @property
    def _members(self):
        return [member for member in self._leaves if member]

    def _reset(self):
        self._epoch, self._leaves, self._gone, self._unready = 0, [], [], set()
        self._adding, self._removing = [], False

    def _propose(self):
        if self._adding or self._removing or self._unready:
            return
        if not self._leaves and len(self._packages) >= 2:
            self._adding = list(self._packages)[:2]
            for member, other in (self._adding, self._adding[::-1]):
                self._send_proposal([member], _ADD + self._packages[other])
        elif self._gone:
            self._removing = True
            self._send_proposal(self._members, _REMOVE + self._gone.pop().to_bytes(4))
        elif self._leaves and self._packages:
            self._adding = list(self._packages)[:1]
            self._send_proposal(self._members, _ADD + self._packages[self._adding[0]])

    def _send_proposal(self, members, proposal):
        content = (
            vector(self._id) + self._epoch.to_bytes(8) + _EXTERNAL_SENDER + vector(b"") + b"\2" + proposal
        )
        signed = vector(b"MLS 1.0 FramedContentTBS") + vector(_PUBLIC_MESSAGE + content)
        message = _PUBLIC_MESSAGE + content + vector(self._key.sign(signed, ec.ECDSA(hashes.SHA256())))
        for member in members:
            member.send(27, b"\0" + vector(message))
