"""Decides which agents a worker can call, and which of their settings are sent to it."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from linesim.cluster.hosts import PUBLIC_ADDRESS, WorkerInfo
from linesim.config.agent import AgentConfig, TextSettings
from linesim.errors import LinesimError
from linesim.media.protocol import CallPlan
from linesim.transports.connection import Target
from linesim.transports.registry import is_loopback_address, is_loopback_target, scheme_of, transport_for

_UNSENT_SETTINGS = {"log", "log_settings", "written", "options"}


def check_agent(name: str, target: Target, worker: WorkerInfo) -> None:
    """Raise `LinesimError` if the worker cannot call the agent."""
    settings, trunk = target.settings, target.trunk
    if scheme_of(target.address) == "answer":
        raise LinesimError(
            f'The agent "{name}" calls us, and cannot know which worker waits for it. Leave --cluster out.'
        )
    if worker.is_local:
        return
    hops = [settings.outbound_proxy]
    hops += [trunk.address, trunk.outbound_proxy] if trunk else []
    if is_loopback_target(target) or any(is_loopback_address(address) for address in hops if address):
        raise LinesimError(
            f'The agent "{name}" is on this machine\'s loopback, which the worker {worker.address} cannot reach. '
            "Give an address that the workers can reach."
        )
    if settings.public_address and not worker.public_address:
        raise LinesimError(
            f'The public_address of "{name}" is this machine\'s, and not that of the worker {worker.address}. '
            f"Start each worker with its own in {PUBLIC_ADDRESS}."
        )
    if settings.ice_addresses:
        raise LinesimError(
            f'The ice_addresses of "{name}" are this machine\'s, and not those of the worker {worker.address}. '
            "Leave them out."
        )


def portable_target(target: Target) -> Target:
    """Return the target without the settings that dialling does not need, some of which are secret.

    A platform's transport needs the key, the prompt and the tools, which otherwise only a text run uses.
    """
    settings, is_on_platform = target.settings, bool(transport_for(target).variables)
    unsent = _UNSENT_SETTINGS if is_on_platform else {*_UNSENT_SETTINGS, *TextSettings.model_fields}
    kept = {name: getattr(settings, name) for name in settings.model_fields_set - unsent}
    return replace(target, settings=AgentConfig.model_construct(**kept), folder=Path())


def read_certificates(target: Target) -> bytes | None:
    if target.settings.ca_file is None:
        return None
    path = target.folder / Path(target.settings.ca_file).expanduser()
    try:
        return path.read_bytes()
    except OSError as error:
        raise LinesimError(f"ca_file {path} cannot be read ({error.strerror}).") from None


def localise_plan(plan: CallPlan, certificates: bytes | None, folder: Path) -> CallPlan:
    """Return the plan with this worker's own paths and public address."""
    changes: dict[str, str] = {}
    if certificates is not None:
        changes["ca_file"] = f"{hashlib.sha256(certificates).hexdigest()}.pem"
        if not (folder / changes["ca_file"]).exists():
            (folder / changes["ca_file"]).write_bytes(certificates)
    if own := os.environ.get(PUBLIC_ADDRESS):
        changes["public_address"] = own
    target = replace(plan.target, settings=plan.target.settings.model_copy(update=changes), folder=folder)
    return replace(plan, target=target, recording=folder / f"{target.call_id}.wav")
