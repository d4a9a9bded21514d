"""The providers of a promptfoo config, as written agents."""

import re
from typing import Any

from linesim.config.model import AgentConfig
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.runs.written import WrittenAgent, written_agent
from linesim.scenarios.load import Found
from linesim.userfiles.references import data_of

_MODEL = re.compile(
    r"(openai|anthropic):(?:chat:|messages:)?(?!(?:completion|responses|assistant|embedding)s?:)(.+)"
)
_SCRIPT = re.compile(r"(?:file://|python:)(.+\.py)(?::(\w+))?")


def provider_agents(project: Project, found: Found) -> list[WrittenAgent]:
    agents = []
    for index, provider in enumerate(found.providers):
        try:
            agents.append(written_agent(project, *_settings(project, found, provider), None))
        except (LinesimError, ValueError) as error:
            raise found.document.error(("providers", index), project.secrets.strike(str(error))) from None
    if len({agent.name for agent in agents}) < len(agents):
        raise found.document.error(("providers",), 'two providers have one name. Give each a "label".')
    return agents


def _settings(project: Project, found: Found, provider: Any) -> tuple[str, AgentConfig]:
    entry = provider if isinstance(provider, dict) else {"id": provider}
    name, config = str(entry.get("id")), entry.get("config") or {}
    label = str(entry.get("label") or name)
    if not isinstance(config, dict):
        raise LinesimError('a provider\'s "config" is a set of keys.')
    if script := _SCRIPT.fullmatch(name):
        address = f"python:{found.path_of(script[1]).resolve()}:{script[2] or 'call_api'}"
        return label, AgentConfig(written=address, options={"config": config})
    if not (model := _MODEL.fullmatch(name)):
        raise LinesimError(f'the provider "{name}" is not supported. Name an agent with --agent.')
    base = config.get("apiBaseUrl")
    if base and model[1] == "anthropic":
        raise LinesimError('"apiBaseUrl" is not supported for Anthropic. Set ANTHROPIC_BASE_URL.')
    key = project.secrets.require(config["apiKeyEnvar"]) if "apiKeyEnvar" in config else config.get("apiKey")
    address = f"{str(base).rstrip('/')}/chat/completions#{model[2]}" if base else f"{model[1]}:{model[2]}"
    tools = data_of(config.get("tools"), found.document.path.parent)
    key = key or (project.secrets.variables.get("OPENAI_API_KEY") if base else None)
    return label, AgentConfig(written=address, api_key=key, tools=tools, headers=config.get("headers") or {})
