"""Digest authentication (RFC 3261, section 22, with RFC 8760's algorithms)."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field, replace

from linesim.transports.sip.message import SipRequest, SipResponse
from linesim.transports.sip.syntax import Headers, parse_parameters, split_unquoted

CHALLENGE_STATUSES = (401, 407)
AUTHORIZATION_HEADERS = {"WWW-Authenticate": "Authorization", "Proxy-Authenticate": "Proxy-Authorization"}

_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}
_MAX_REALMS = 4

Realm = tuple[str, str]
"""The header that answers a challenge, and the realm that it names."""


@dataclass(frozen=True)
class Credentials:
    username: str
    password: str = field(repr=False)


@dataclass
class DigestChallenge:
    realm: str
    nonce: str
    algorithm: str = "MD5"
    qop: str | None = None
    opaque: str | None = None
    stale: bool = False
    uses: int = 0

    @classmethod
    def parse(cls, text: str) -> "DigestChallenge | None":
        """None for one that we cannot answer. Basic, which would give the password away, is such a one."""
        scheme, _, rest = text.replace("\t", " ").partition(" ")
        given = {name: _unquote(value or "") for name, value in parse_parameters(split_unquoted(rest, ","))}
        algorithm = given.get("algorithm", "MD5")
        offered = {qop.strip().lower() for qop in given.get("qop", "").split(",")} - {""}
        qop = next((qop for qop in ("auth", "auth-int") if qop in offered), None)
        known = scheme.lower() == "digest" and algorithm.upper().removesuffix("-SESS") in _HASHES
        if not known or "nonce" not in given or (offered and not qop):
            return None
        stale = given.get("stale", "").lower() == "true"
        return cls(given.get("realm", ""), given["nonce"], algorithm, qop, given.get("opaque"), stale)

    def answer(self, credentials: Credentials, method: str, uri: str, body: bytes, cnonce: str) -> str:
        """RFC 7616, section 3.4."""
        self.uses += 1
        count = f"{self.uses:08x}"
        secret = self._hash(credentials.username, self.realm, credentials.password)
        if self.algorithm.upper().endswith("-SESS"):
            secret = self._hash(secret, self.nonce, cnonce)
        covered = [self._hash(body.decode(errors="surrogateescape"))] if self.qop == "auth-int" else []
        protection = [count, cnonce, self.qop] if self.qop else []
        proof = self._hash(secret, self.nonce, *protection, self._hash(method, uri, *covered))
        quoted = {"username": credentials.username, "realm": self.realm, "nonce": self.nonce, "uri": uri}
        optional = {"response": proof, "opaque": self.opaque, "cnonce": self.qop and cnonce}
        parts = [f"{name}={_quote(text)}" for name, text in (quoted | optional).items() if text is not None]
        parts += [f"algorithm={self.algorithm}", *([f"qop={self.qop}", f"nc={count}"] if self.qop else [])]
        return "Digest " + ", ".join(parts)

    def _hash(self, *parts: str) -> str:
        name = _HASHES[self.algorithm.upper().removesuffix("-SESS")]
        return hashlib.new(name, ":".join(parts).encode(errors="surrogateescape")).hexdigest()


class Authenticator:
    """It remembers challenges, so that a BYE need not be refused once before it is taken (section 22.3)."""

    def __init__(self, credentials: Credentials | None = None) -> None:
        self._credentials = credentials
        self._challenges: dict[Realm, DigestChallenge] = {}

    def for_new_call(self) -> "Authenticator":
        """For another call."""
        return Authenticator(self._credentials)

    def accept_challenge(self, response: SipResponse, answered: set[Realm]) -> bool:
        """Whether to try again. `answered` gathers the realms that one request has been challenged for."""
        found = parse_challenges(response)
        refused = any(realm in answered and not challenge.stale for realm, challenge in found.items())
        if not (self._credentials and found) or refused or len(self._challenges | found) > _MAX_REALMS:
            return False
        answered.update(found)
        self._challenges |= found
        return True

    def authorize(self, request: SipRequest) -> SipRequest:
        if self._credentials is None:
            return request
        signed = (self._credentials, request.method, request.uri, request.body, secrets.token_hex(8))
        fields = [(header, challenge.answer(*signed)) for (header, _), challenge in self._challenges.items()]
        return replace(request, headers=Headers((*request.headers, *fields)))


def parse_challenges(response: SipResponse) -> dict[Realm, DigestChallenge]:
    """For each realm, the topmost that we can answer (RFC 8760, section 2.4)."""
    found: dict[Realm, DigestChallenge] = {}
    for asking, answering in AUTHORIZATION_HEADERS.items():
        for challenge in filter(None, map(DigestChallenge.parse, response.headers.lines(asking))):
            found.setdefault((answering, challenge.realm), challenge)
    return found


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:].removesuffix('"')) if text.startswith('"') else text


def _quote(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
