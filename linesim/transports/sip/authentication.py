"""Digest authentication (RFC 3261, section 22), with the algorithms of RFC 8760."""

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
"""A realm is identified by the header that answers its challenge, and by its name."""


@dataclass(frozen=True)
class Credentials:
    """A username and password for digest authentication."""

    username: str
    password: str = field(repr=False)


@dataclass
class DigestChallenge:
    """The value of a WWW-Authenticate or Proxy-Authenticate header."""

    realm: str
    nonce: str
    algorithm: str = "MD5"
    qop: str | None = None
    opaque: str | None = None
    stale: bool = False
    nonce_count: int = 0

    @classmethod
    def parse(cls, text: str) -> "DigestChallenge | None":
        """Return None for an unsupported challenge. Basic is unsupported, since it would reveal the password."""
        scheme, _, rest = text.replace("\t", " ").partition(" ")
        parameters = {
            name: _unquote(value or "") for name, value in parse_parameters(split_unquoted(rest, ","))
        }
        algorithm = parameters.get("algorithm", "MD5")
        offered = {qop.strip().lower() for qop in parameters.get("qop", "").split(",")} - {""}
        qop = next((qop for qop in ("auth", "auth-int") if qop in offered), None)
        supported = scheme.lower() == "digest" and algorithm.upper().removesuffix("-SESS") in _HASHES
        if not supported or "nonce" not in parameters or (offered and not qop):
            return None
        stale = parameters.get("stale", "").lower() == "true"
        return cls(
            parameters.get("realm", ""), parameters["nonce"], algorithm, qop, parameters.get("opaque"), stale
        )

    def answer(self, credentials: Credentials, method: str, uri: str, body: bytes, cnonce: str) -> str:
        """Return the value of the Authorization header (RFC 7616, section 3.4)."""
        self.nonce_count += 1
        count = f"{self.nonce_count:08x}"
        ha1 = self._hash(credentials.username, self.realm, credentials.password)
        if self.algorithm.upper().endswith("-SESS"):
            ha1 = self._hash(ha1, self.nonce, cnonce)
        body_hash = [self._hash(body.decode(errors="surrogateescape"))] if self.qop == "auth-int" else []
        qop_parts = [count, cnonce, self.qop] if self.qop else []
        digest = self._hash(ha1, self.nonce, *qop_parts, self._hash(method, uri, *body_hash))
        quoted = {"username": credentials.username, "realm": self.realm, "nonce": self.nonce, "uri": uri}
        optional = {"response": digest, "opaque": self.opaque, "cnonce": self.qop and cnonce}
        parts = [f"{name}={_quote(text)}" for name, text in (quoted | optional).items() if text is not None]
        parts += [f"algorithm={self.algorithm}", *([f"qop={self.qop}", f"nc={count}"] if self.qop else [])]
        return "Digest " + ", ".join(parts)

    def _hash(self, *parts: str) -> str:
        name = _HASHES[self.algorithm.upper().removesuffix("-SESS")]
        return hashlib.new(name, ":".join(parts).encode(errors="surrogateescape")).hexdigest()


class Authenticator:
    """Authorizes requests. It caches challenges, so that a BYE need not be rejected first (section 22.3)."""

    def __init__(self, credentials: Credentials | None = None) -> None:
        self._credentials = credentials
        self._challenges: dict[Realm, DigestChallenge] = {}

    def for_new_call(self) -> "Authenticator":
        return Authenticator(self._credentials)

    def accept_challenge(self, response: SipResponse, answered: set[Realm]) -> bool:
        """Return whether to retry. `answered` collects the realms that have challenged this request."""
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
        arguments = (self._credentials, request.method, request.uri, request.body, secrets.token_hex(8))
        fields = [
            (header, challenge.answer(*arguments)) for (header, _), challenge in self._challenges.items()
        ]
        return replace(request, headers=Headers((*request.headers, *fields)))


def parse_challenges(response: SipResponse) -> dict[Realm, DigestChallenge]:
    """Return the topmost supported challenge of each realm (RFC 8760, section 2.4)."""
    found: dict[Realm, DigestChallenge] = {}
    for challenge_header, answer_header in AUTHORIZATION_HEADERS.items():
        for challenge in filter(None, map(DigestChallenge.parse, response.headers.get_all(challenge_header))):
            found.setdefault((answer_header, challenge.realm), challenge)
    return found


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:].removesuffix('"')) if text.startswith('"') else text


def _quote(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
