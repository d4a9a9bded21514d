"""Opens a model by name: `anthropic:MODEL`, `openai:MODEL`, or the URL of an OpenAI-compatible server."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.llm.model import LanguageModel

DEFAULT_JUDGE_MODEL = "anthropic:claude-sonnet-5-6"
OPENAI_URL = "https://api.openai.com/v1"


def open_model(
    name: str,
    secrets: Secrets,
    *,
    model: str | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    timeout_s: float = 120,
) -> LanguageModel:
    """Return a client, sending nothing. A URL may end in #MODEL. Raise `UnsetVariable` if the key is missing."""
    scheme, _, rest = name.partition(":")
    scheme, variables = scheme.lower(), secrets.variables
    if scheme == "anthropic" and rest:
        key = api_key or secrets.require("ANTHROPIC_API_KEY")
        from linesim.llm.anthropic import Anthropic

        return Anthropic(rest, key, variables.get("ANTHROPIC_BASE_URL"), headers or {}, timeout_s)
    from linesim.llm.openai import OpenAiCompatible, completions_url

    if scheme == "openai" and rest:
        base = variables.get("OPENAI_BASE_URL")
        api_key = api_key or (variables.get("OPENAI_API_KEY") if base else secrets.require("OPENAI_API_KEY"))
        url = completions_url(base or OPENAI_URL)
        return OpenAiCompatible(name, url, rest, api_key, headers or {}, timeout_s)
    if scheme in ("http", "https"):
        secrets.register_from(name)
        url, _, named = name.partition("#")
        if urlsplit(url).path.rstrip("/").endswith("/v1"):  # Any other URL is the endpoint itself.
            url = completions_url(url)
        return OpenAiCompatible(secrets.redact(name), url, named or model, api_key, headers or {}, timeout_s)
    raise LinesimError(
        f'"{name}" names no model. Write anthropic:MODEL, openai:MODEL, or a server\'s URL#MODEL.'
    )
