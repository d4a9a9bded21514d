"""Which calls can be placed from another machine, and what of their settings goes there."""

import hashlib
import ipaddress
import os
import re
from dataclasses import replace
from pathlib import Path

from linesim.cluster import tasks
from linesim.cluster.tasks import PUBLIC_ADDRESS, WorkerInfo
from linesim.config.agent import TextSettings
from linesim.config.model import AgentConfig
from linesim.errors import LinesimError
from linesim.media.protocol import CallPlan
from linesim.transports.connection import Target
from linesim.transports.registry import scheme_of

_KEPT_HOME = {"log", *TextSettings.model_fields}
_HOST = re.compile(r"(?:[\w+]+://(?:[^/?#]*@)?|(?:sips?:)?(?:[^@]*@)?)(\[[^\]]*\]|[^:;/?#]*)", re.IGNORECASE)


def check_worker(worker: str, host: WorkerInfo) -> None:
    if host.build != tasks.build():
        raise LinesimError(tasks.other_build(worker, host.build, tasks.build()))
    if host.public_address is not None and not tasks.is_address(host.public_address):
        raise LinesimError(
            f'The worker {worker} has {PUBLIC_ADDRESS}="{host.public_address}". '
            "Give it the IP address at which agents reach it, like 203.0.113.7."
        )


def is_here(host: WorkerInfo) -> bool:
    return bool(host.network == tasks.describe()["network"])


def check_agent(name: str, target: Target, worker: str, host: WorkerInfo) -> None:
    settings, trunk = target.settings, target.trunk
    if scheme_of(target.address) == "answer":
        raise LinesimError(
            f'The agent "{name}" calls us, and cannot know which worker waits for it. Leave --cluster out.'
        )
    if is_here(host):
        return
    ways = [target.address, settings.outbound_proxy]
    ways += [trunk.address, trunk.outbound_proxy] if trunk else []
    if any(is_loopback(address) for address in ways if address):
        raise LinesimError(
            f'The agent "{name}" is on this machine\'s loopback, which the worker {worker} cannot reach. '
            "Give an address that the workers can."
        )
    if settings.public_address and not host.public_address:
        raise LinesimError(
            f'The public_address of "{name}" is this machine\'s, and not that of the worker {worker}. '
            f"Start each worker with its own in {PUBLIC_ADDRESS}."
        )
    if settings.ice_addresses:
        raise LinesimError(
            f'The ice_addresses of "{name}" are this machine\'s, and not those of the worker {worker}. '
            "Leave them out."
        )


def is_loopback(address: str) -> bool:
    found = _HOST.match(address)
    name = found[1].strip("[]").lower().rstrip(".") if found else ""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.rpartition(".")[2] == "localhost"


def portable_target(target: Target) -> Target:
    """Without the settings that dialling does not need, some of which are secret."""
    settings = target.settings
    kept = {name: getattr(settings, name) for name in settings.model_fields_set - _KEPT_HOME}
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
    """With the worker's own paths and address."""
    changes: dict[str, str] = {}
    if certificates is not None:
        changes["ca_file"] = f"{hashlib.sha256(certificates).hexdigest()}.pem"
        if not (folder / changes["ca_file"]).exists():
            (folder / changes["ca_file"]).write_bytes(certificates)
    if own := os.environ.get(PUBLIC_ADDRESS):
        changes["public_address"] = own
    target = replace(plan.target, settings=plan.target.settings.model_copy(update=changes), folder=folder)
    return replace(plan, target=target, recording=folder / f"{target.call_id}.wav")
