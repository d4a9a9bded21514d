"""The files of `linesim init --blank`: a linesim.toml for one agent's address, and a first golden."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from linesim.config.agent import AgentConfig
from linesim.config.secrets import Secrets, UnsetVariable
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError
from linesim.llm.registry import open_model
from linesim.transports.connection import Target
from linesim.transports.registry import scheme_of, transport_for
from linesim.transports.text import is_text_address

GOLDEN_FILE = "goldens/first-call.yaml"
GOLDEN = """\
# A golden is what the caller says, and what is expected of the agent. As it is, this one checks that the agent replies.
name: first-call
input:
  - Hello, what can you help me with?
# Uncomment these lines, and put in your agent's own words.
# expect:
#   says: [appointment]
#   not: [I don't know]
"""

_AGENT_NAME, _TRUNK_NAME = "main", "carrier"
_TRUNK_VARIABLES = {"address": "TRUNK_ADDRESS", "username": "TRUNK_USERNAME", "password": "TRUNK_PASSWORD"}
_CALLS_FROM_VARIABLE = "AGENT_NUMBER"
_PROMPT = "You answer the phone for a small business. Keep each reply short."

_PASSWORD = re.compile(r"(?i)^(?:sips?:|[\w+-]+://)[^:/?@]*:(?!\d+[/?;])(.+)@")
_USER_AS_TOKEN = re.compile(r"^[\w+-]+://([^:/?@]+):?@")
_PARAMETER = re.compile(r"[?&;]([\w.-]+)=([^&;#]+)")
_PASSWORD_NAME = re.compile(r"(?i)pass|pwd|pin|code|session|ticket|access")
_TOKEN_IN_PATH = re.compile(r"(?<!/)/((?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20,})(?=[/?#]|$)")


@dataclass(frozen=True)
class BlankProject:
    """What `linesim init --blank` writes and prints for one agent."""

    config: str
    next_command: str
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """The values that were taken out of the address, by the variables that stand for them."""
    still_needed: list[str] = field(default_factory=list)
    """Each sentence names something that the user must supply before the next command."""


def blank_project(address: str, known: Secrets) -> BlankProject:
    """Raise `LinesimError` for an address that linesim cannot call. Nothing is dialled or imported."""
    address = address.strip()
    if address.partition(":")[0] == "demo":
        raise LinesimError("--blank is for your own agent. For the demo agent, run `linesim init`.")
    if ":" not in address or not address.isprintable():
        raise LinesimError(
            "--agent takes an address, such as sip:bot@host, tel:+15555550100, webrtc+https://host/api/offer "
            "or python:agent:reply."
        )
    public, secrets = _without_secrets(address, known)
    is_text = is_text_address(address)
    lines = [f"[agents.{_AGENT_NAME}]", f"{'written' if is_text else 'spoken'} = {_quoted(public)}"]
    variables: list[str] = []
    if _needs_prompt(address):
        lines.append(f"prompt = {_quoted(_PROMPT)}   # Put in your own, or file://PATH.")
    if (trunk := _trunk_name(address)) is not None:
        if scheme_of(address) == "answer":
            lines.append(
                f'calls_from = "${{{_CALLS_FROM_VARIABLE}}}"   # This is the number that the agent calls from.'
            )
            variables.append(_CALLS_FROM_VARIABLE)
        lines += [
            "",
            f"[trunks.{trunk if trunk.isidentifier() and trunk.isascii() else _quoted(trunk)}]",
            *(f'{key} = "${{{name}}}"' for key, name in _TRUNK_VARIABLES.items()),
        ]
        variables += _TRUNK_VARIABLES.values()
    unset = [name for name in variables if not known.variables.get(name)]
    needed = [f"Set {', '.join(unset)} in the environment, or in .env."] if unset else []
    try:
        _check_address(known.expand(address), known)
    except UnsetVariable as error:
        needed.append(str(error))
    except LinesimError as error:
        cause = str(error)
        for value in secrets.values():
            cause = cause.replace(value, "[redacted]")
        raise LinesimError(known.redact(cause)) from None
    heading = "# ${NAME} comes from the environment or from .env, and is kept out of every record."
    command = "linesim test" if is_text else "linesim test --voice"
    return BlankProject("\n".join([heading, *lines, ""]), command, secrets, needed)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _needs_prompt(address: str) -> bool:
    if is_text_address(address):
        return scheme_of(address) in ("openai", "anthropic")
    return transport_for(Target(address, "")).takes_prompt


def _trunk_name(address: str) -> str | None:
    scheme, rest = scheme_of(address), address.partition(":")[2]
    if scheme == "answer" and ":" not in rest:
        return rest
    return _TRUNK_NAME if scheme == "tel" else None


def _check_address(address: str, known: Secrets) -> None:
    """Check the address as a run would, with stand-ins for the settings that the user is yet to give."""
    if scheme_of(address) == "python":
        if not re.fullmatch(r"(?i)python:.+:[\w.]+", address):
            raise LinesimError("Write a Python agent as python:MODULE:FUNCTION, such as python:agent:reply.")
    elif is_text_address(address):
        open_model(address, known)
    else:
        trunk = TrunkConfig(address="trunk.invalid", username="user", password="password")
        settings = AgentConfig(spoken=address, prompt=_PROMPT, calls_from=["+15555550100"])
        target = Target(address, "", settings=settings, trunk=trunk if _trunk_name(address) else None)
        transport = transport_for(target)
        target.variables.update(
            {name: known.variables[name] for name in transport.variables if known.variables.get(name)}
        )
        transport.connect(target)


def _without_secrets(address: str, known: Secrets) -> tuple[str, dict[str, str]]:
    """Return the address with a ${NAME} in place of each password and token, and their values by name."""
    secrets: dict[str, str] = {}

    def replace(found: re.Match[str], name: str) -> str:
        value, start, end = found[found.re.groups], *found.span(found.re.groups)
        if re.fullmatch(r"\$\{\w+\}", value):
            return found[0]
        taken = [*secrets, *(each for each, old in known.variables.items() if old != value)]
        secrets[name := _free_name(name, taken)] = value
        return f"{found.string[found.start() : start]}${{{name}}}{found.string[end : found.end()]}"

    def replace_parameter(found: re.Match[str]) -> str:
        alone = f"?{found[1]}={found[2]}"
        is_secret = _PASSWORD_NAME.search(found[1]) or Secrets({}).redact(alone) != alone
        return (
            replace(found, f"AGENT_{re.sub(r'[^A-Z0-9]', '_', found[1].upper())}") if is_secret else found[0]
        )

    address = _PASSWORD.sub(lambda found: replace(found, "AGENT_PASSWORD"), address)
    address = _USER_AS_TOKEN.sub(lambda found: replace(found, "AGENT_TOKEN"), address)
    address = _PARAMETER.sub(replace_parameter, address)
    if "://" in address:
        address = _TOKEN_IN_PATH.sub(lambda found: replace(found, "AGENT_PATH_TOKEN"), address)
    return address, secrets


def _free_name(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)
