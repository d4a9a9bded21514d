"""Tests that a text which was redacted before is redacted again by the secrets that are known now."""

from linesim.config.secrets import REDACTED, Secrets


def test_the_same_text_follows_each_change_of_the_secrets():
    secrets, data = Secrets({}), {"text": "say tangerine or marmalade", "Tangerine-tangerine": [1, None]}
    assert secrets.redact_all(data) == data
    secrets.register("tangerine")
    lasting = {"text": f"say {REDACTED} or marmalade", f"Tangerine-{REDACTED}": [1, None]}
    assert secrets.redact_all(data) == lasting
    with secrets.registered(["marmalade"]):
        assert secrets.redact_all(data)["text"] == f"say {REDACTED} or {REDACTED}"
    assert secrets.redact_all(data) == lasting
