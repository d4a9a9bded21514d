"""Turns the providers of a promptfoo config into text agents."""

import json
import re
from pathlib import Path
from typing import Any

from linesim.config.agent import AgentConfig
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.llm.registry import OPENAI_URL
from linesim.runs.agents import TextTarget, build_text_agent
from linesim.scenarios.load import LoadedGolden
from linesim.userfiles.loaders import resolve_data

_MODEL = re.compile(
    r"(openai|anthropic):(?:chat:|messages:)?(?!(?:completion|responses|assistant|embedding)s?:)(.+)"
)
_SCRIPT = re.compile(r"(?:file://|python:)(.+\.py)(?::(\w+))?")
_CONNECTION_KEYS = {"apiBaseUrl", "apiKey", "apiKeyEnvar", "apiKeyRequired", "headers"}
_SAMPLING_KEYS = {"temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty"}
_UNSENT_KEYS = _SAMPLING_KEYS | {"max_tokens", "max_completion_tokens", "cost", "inputCost", "outputCost"}
_OPENAI_REQUEST_KEYS = {"response_format", "stop", "reasoning_effort", "parallel_tool_calls"}


def provider_agents(project: Project, loaded: LoadedGolden) -> list[TextTarget]:
    agents = []
    for index, provider in enumerate(loaded.providers):
        try:
            agents.append(
                build_text_agent(project, *_settings(project, loaded, provider), None, provider=True)
            )
        except (LinesimError, ValueError) as error:
            raise loaded.document.error(("providers", index), project.secrets.redact(str(error))) from None
    if len({agent.name for agent in agents}) < len(agents):
        raise loaded.document.error(("providers",), 'two providers have one name. Give each a "label".')
    return agents


def provider_label(provider: Any) -> str:
    """Return the name that the provider has as an agent, without opening it."""
    return str(provider.get("label") or provider.get("id") if isinstance(provider, dict) else provider)


def _settings(project: Project, loaded: LoadedGolden, provider: Any) -> tuple[str, AgentConfig]:
    entry = provider if isinstance(provider, dict) else {"id": provider}
    name, config = str(entry.get("id")), entry.get("config") or {}
    label = provider_label(provider)
    if not isinstance(config, dict):
        raise LinesimError('a provider\'s "config" is a set of keys.')
    _refuse_unknown(entry, {"id", "label", "config", "delay"})
    if script := _SCRIPT.fullmatch(name):
        address = f"python:{loaded.path_of(script[1]).resolve()}:{script[2] or 'call_api'}"
        return label, AgentConfig(written=address, options={"config": config})
    if not (model := _MODEL.fullmatch(name)):
        raise LinesimError(f'the provider "{name}" is not supported. Name an agent with --agent.')
    if "{{" in json.dumps([config.get(key) for key in _CONNECTION_KEYS]):
        raise LinesimError('a provider\'s settings cannot hold a template. Name its key with "apiKeyEnvar".')
    _refuse_address_in_env(loaded.document.data.get("env"), model[1])
    base, folder = str(config.get("apiBaseUrl") or "").rstrip("/"), loaded.document.path.parent
    if base and model[1] == "anthropic":
        raise LinesimError('"apiBaseUrl" is not supported for Anthropic. Set ANTHROPIC_BASE_URL.')
    request_keys = _OPENAI_REQUEST_KEYS if model[1] == "openai" else set()
    settings = {key: value for key, value in config.items() if (key, value) != ("tool_choice", "auto")}
    _refuse_unknown(settings, _CONNECTION_KEYS | _UNSENT_KEYS | request_keys | {"tools"})
    return label, AgentConfig(
        written=f"{base}/chat/completions#{model[2]}" if base else f"{model[1]}:{model[2]}",
        api_key=_key(project, config, base),
        tools=resolve_data(config.get("tools"), folder),
        headers=config.get("headers") or {},
        extra_body={key: _with_files(value, folder) for key, value in config.items() if key in request_keys},
    )


def _refuse_unknown(settings: dict[str, Any], known: set[str]) -> None:
    for key in settings:
        if key not in known:
            raise LinesimError(f'a provider\'s "{key}" is not supported. Take it out.')


def _refuse_address_in_env(env: Any, service: str) -> None:
    """The config's `env` is ignored, and without such a variable the prompts would go to another server."""
    for name in env if isinstance(env, dict) else ():
        if re.fullmatch(rf"{service.upper()}_\w*(URL|HOST)", name):
            raise LinesimError(
                f'linesim does not read "env". Set {service.upper()}_BASE_URL in .env, and take {name} out.'
            )


def _key(project: Project, config: dict[str, Any], base: str) -> str | None:
    """OPENAI_API_KEY goes only to OpenAI, or to the server that the user's own OPENAI_BASE_URL names."""
    if "apiKeyEnvar" in config:
        return project.secrets.require(str(config["apiKeyEnvar"]))
    variables = project.secrets.variables
    is_its_service = base and base in (OPENAI_URL, variables.get("OPENAI_BASE_URL", "").rstrip("/"))
    return config.get("apiKey") or (variables.get("OPENAI_API_KEY") if is_its_service else None)


def _with_files(value: Any, folder: Path) -> Any:
    """A response format, or the schema inside it, may stand in a file."""
    if isinstance(value, dict):
        return {key: _with_files(inner, folder) for key, inner in value.items()}
    return resolve_data(value, folder)
