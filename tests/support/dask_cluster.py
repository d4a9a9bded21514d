"""A real Dask scheduler and workers, as processes on loopback, over TLS. They share no folder with a project."""

import json
import os
import socket
import subprocess
import sys
import time

import trustme

from tests.support.baresip import free_port

DASK = [sys.executable, "-m", "dask"]
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def until(condition, limit_s=120):
    deadline = time.monotonic() + limit_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


class DaskCluster:
    def __init__(self, folder):
        self.folder, self.scheduler, self.workers, self._started = folder, None, {}, []
        authority, ca, own = trustme.CA(), folder / "ca.pem", folder / "own.pem"
        authority.cert_pem.write_to_path(ca)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
        tls = "DASK_DISTRIBUTED__COMM__TLS__"
        self.variables = {f"{tls}CA_FILE": str(ca)}
        for role in ("CLIENT", "SCHEDULER", "WORKER"):
            self.variables |= {f"{tls}{role}__CERT": str(own), f"{tls}{role}__KEY": str(own)}

    def make_whole(self, workers=2):
        """Starts whatever is missing, since tests kill parts of it."""
        if self.scheduler is None or self.scheduler.poll() is not None:
            self.stop()
            file = self.folder / "scheduler.json"
            file.unlink(missing_ok=True)
            flags = ["--protocol", "tls", "--port", "0", "--scheduler-file", file]
            self.scheduler = self._start("scheduler", *flags)[0]
            self.address = json.loads(until(lambda: file.exists() and file.read_text()))["address"]
        self.workers = {name: process for name, process in self.workers.items() if process.poll() is None}
        logs = []
        while len(self.workers) < workers:
            port = free_port(socket.SOCK_STREAM)
            flags = ["--no-nanny", "--nthreads", "1", "--worker-port", port, "--local-directory", self.folder]
            self.workers[f"tls://127.0.0.1:{port}"], log = self._start("worker", self.address, *flags)
            logs.append(log)
        until(lambda: all("Registered to" in log.read_text() for log in logs))

    def logs(self):
        return "".join(path.read_text(errors="replace") for path in self.folder.glob("*.log"))

    def stop(self):
        for process in self._started:
            process.kill()
            process.wait()

    def _start(self, role, *flags):
        log = self.folder / f"{role}-{len(self._started)}.log"
        variables = {name: value for name, value in os.environ.items() if not name.startswith("DASK_")}
        variables |= self.variables | {"DASK_LOGGING__DISTRIBUTED": "debug"}
        with log.open("w") as file:
            command = [*DASK, role, *map(str, flags), *ON_LOOPBACK]
            process = subprocess.Popen(command, cwd=self.folder, env=variables, stdout=file, stderr=file)
        self._started.append(process)
        return process, log
