"""The voice server: the voice gateway (version 8), and the UDP relay between the members of one channel."""

import asyncio
import itertools
import secrets
import struct

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from nacl import bindings

from tests.support.discord_server.group import Group
from tests.support.discord_server.sockets import ClientSocket

_AES, _XCHACHA = "aead_aes256_gcm_rtpsize", "aead_xchacha20_poly1305_rtpsize"
# Discord adds a header extension to the packets that it forwards. Only its first word stays readable.
_EXTENSION_HEADER, _EXTENSION = b"\xbe\xde\0\1", b"\x10\x7f\0\0"


class VoiceClient(ClientSocket):
    """One member's voice connection. `packets` has the header and the payload of each packet that it sent."""

    def __init__(self, server):
        self._server, self.ssrc, self._key = server, next(server.ssrcs), secrets.token_bytes(32)
        self.user_id = self.address = self._mode = None
        self.has_spoken, self.packets = False, []
        self._counter = itertools.count()

    def opening(self):
        self.write({"op": 8, "d": {"v": 8, "heartbeat_interval": 13750.0}})

    def send(self, op, data):
        self.sequence = (self.sequence + 1) & 0xFFFF
        if isinstance(data, bytes):
            self.write(self.sequence.to_bytes(2) + bytes([op]) + data)
        else:
            self.write({"op": op, "d": data, "seq": self.sequence})

    def handle(self, op, data):
        server = self._server
        match op:
            case 0:
                self._identify(data)
            case 1:
                self._select_protocol(data["data"])
            case 3 if self.acknowledges:
                self.write({"op": 6, "d": {"t": data["t"]}})
            case 5:
                self.has_spoken = True
                for other in server.others(self):
                    self._announce_to(other, data["speaking"])
            case 23:
                server.group.ready(self)
            case 26:
                server.group.offer(self, data)
            case 28:
                server.group.commit(self, data)
            case 31:
                server.group.remove(self)

    def closed(self):
        if self in self._server.clients:
            self._server.clients.remove(self)
            for other in self._server.others(self):
                other.send(13, {"user_id": self.user_id})
            self._server.group.remove(self)

    def decrypt(self, data):
        header, body, counter = data[:12], data[12:-4], data[-4:]
        if self._mode == _AES:
            return header, AESGCM(self._key).decrypt(counter + bytes(8), body, header)
        decrypt = bindings.crypto_aead_xchacha20poly1305_ietf_decrypt
        return header, decrypt(body, header, counter + bytes(20), self._key)

    def encrypt(self, header, payload):
        header, counter = (
            bytes([header[0] | 0x10]) + header[1:] + _EXTENSION_HEADER,
            next(self._counter).to_bytes(4),
        )
        if self._mode == _AES:
            return (
                header + AESGCM(self._key).encrypt(counter + bytes(8), _EXTENSION + payload, header) + counter
            )
        encrypt = bindings.crypto_aead_xchacha20poly1305_ietf_encrypt
        return header + encrypt(_EXTENSION + payload, header, counter + bytes(20), self._key) + counter

    @property
    def has_key(self):
        return self._mode is not None

    def _identify(self, data):
        server = self._server
        if server.sessions.get(data["user_id"]) != (data["session_id"], data["token"]):
            self.write(4004)
        elif data.get("max_dave_protocol_version", 0) < server.dave_version:
            self.write(4017)
        else:
            self.user_id = data["user_id"]
            server.clients.append(self)
            server.history.append(self)
            host, port = server.transport.get_extra_info("sockname")
            self.send(2, {"ssrc": self.ssrc, "ip": host, "port": port, "modes": [_AES, _XCHACHA]})

    def _select_protocol(self, data):
        server = self._server
        assert (data["address"], data["port"]) == self.address and data["mode"] in (_AES, _XCHACHA)
        self._mode = data["mode"]
        key = {"mode": self._mode, "secret_key": list(self._key), "audio_codec": "opus"}
        self.send(4, key | {"dave_protocol_version": server.dave_version})
        self.send(11, {"user_ids": [other.user_id for other in server.others(self)]})
        for other in server.others(self):
            other.send(11, {"user_ids": [self.user_id]})
            if other.has_spoken:
                other._announce_to(self, 1)
        if server.dave_version:
            self.send(25, server.group.external_sender())

    def _announce_to(self, other, speaking):
        message = {"user_id": self.user_id, "ssrc": self.ssrc, "speaking": speaking}
        if self._server.speaking_delay_s:
            asyncio.get_running_loop().call_later(self._server.speaking_delay_s, other.send, 5, message)
        else:
            other.send(5, message)


class VoiceServer(asyncio.DatagramProtocol):
    """`alter(sender, payload)` may change a payload on its way, or return None to drop it."""

    def __init__(self, channel_id):
        self.group, self.ssrcs = Group(channel_id), itertools.count(100)
        self.clients, self.history = [], []
        self.sessions = {}
        """The session id and the token that the gateway gave to each user."""
        self.dave_version, self.speaking_delay_s, self.answers_udp = 1, 0, True
        self.alter = lambda sender, payload: payload

    def client_of(self, user_id):
        return next(client for client in reversed(self.history) if client.user_id == user_id)

    def others(self, client):
        return [other for other in self.clients if other is not client and other.has_key]

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, address):
        if len(data) == 74 and data[:4] == b"\0\1\0\x46":
            self._discover(int.from_bytes(data[4:8]), address)
            return
        ssrc = int.from_bytes(data[8:12])
        sender = next((each for each in self.clients if (each.ssrc, each.address) == (ssrc, address)), None)
        if sender is not None:
            header, payload = sender.decrypt(data)
            sender.packets.append((header, payload))
            if (payload := self.alter(sender, payload)) is not None:
                for other in self.others(sender):
                    self.transport.sendto(other.encrypt(header, payload), other.address)

    def _discover(self, ssrc, address):
        for client in self.clients:
            if client.ssrc == ssrc and self.answers_udp:
                client.address = address
                self.transport.sendto(
                    struct.pack("!HHI64sH", 2, 70, ssrc, address[0].encode(), address[1]), address
                )
