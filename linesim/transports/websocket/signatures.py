"""Signs requests as carriers do, so that an agent's own check of them can stay on."""

import base64
import hmac
import secrets
from urllib.parse import SplitResult, parse_qsl, urlsplit


def twilio_signature(token: str, url: str, form: dict[str, str]) -> dict[str, str]:
    """Returns the header that signs the URL and the form."""
    text = _without_login(url).geturl() + "".join(name + value for name, value in sorted(form.items()))
    return {"X-Twilio-Signature": _digest(token, text, "sha1")}


def plivo_signature(token: str, url: str) -> dict[str, str]:
    """Returns the headers that sign a stream's URL. Plivo signs it as HTTP, with its query decoded and sorted."""
    parts, nonce = _without_login(url), f"{secrets.randbelow(10**20):020}"
    query = "&".join(map("=".join, sorted(parse_qsl(parts.query, keep_blank_values=True))))
    text = parts._replace(scheme=parts.scheme.replace("ws", "http"), query=query).geturl()
    return {
        "X-Plivo-Signature-V3": _digest(token, f"{text}.{nonce}", "sha256"),
        "X-Plivo-Signature-V3-Nonce": nonce,
    }


def _without_login(url: str) -> SplitResult:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2])


def _digest(token: str, text: str, algorithm: str) -> str:
    return base64.b64encode(hmac.digest(token.encode(), text.encode(), algorithm)).decode()
