"""A network namespace with no route out, for a program that will not use the loopback address alone."""

import contextlib
import subprocess

from tests.support.outside import missing, program

ADDRESS = "10.200.0.1"

_SET_UP = """
{ip} link set lo up
{ip} link add inner type veth peer name outer
{ip} address add {address}/24 dev inner
{ip} link set inner up
{ip} link set outer up
echo ready
exec cat
"""


@contextlib.contextmanager
def network_namespace():
    """Yields the words to put before a command that is to run there. Both ends of the veth pair are inside."""
    script = _SET_UP.format(ip=program("ip", "iproute2"), address=ADDRESS)
    command = [program("unshare", "util-linux"), "--user", "--map-root-user", "--net", "sh", "-ec", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as holder:
        if holder.stdout.readline() != "ready\n":
            missing(f"no network namespace can be made here: {holder.stderr.read().strip()}")
        enter = program("nsenter", "util-linux")
        yield [enter, f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
