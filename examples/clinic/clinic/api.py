"""The HTTP API of the clinic's records, on 127.0.0.1. Run it without the bot as `python -m clinic.api`."""

import argparse
import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from clinic.backend import TOOLS, Clinic, Result, SlotUnavailable

HOST, API_PORT = "127.0.0.1", 7861

_MAX_BODY_BYTES = 10_000


class RecordsServer(ThreadingHTTPServer):
    """Serves one clinic's records. It asks for no login, so it must never listen beyond this machine."""

    request_queue_size = 64

    def __init__(self, clinic: Clinic, port: int) -> None:
        super().__init__((HOST, port), _Request)
        self.clinic, self.url = clinic, f"http://{HOST}:{self.server_port}"


class _Request(BaseHTTPRequestHandler):
    server: RecordsServer

    def _answer(self) -> None:
        try:
            length = min(max(int(self.headers.get("Content-Length", 0)), 0), _MAX_BODY_BYTES)
            status, result = HTTPStatus.OK, self._route(json.loads(self.rfile.read(length) or "{}"))
        except KeyError:
            status, result = HTTPStatus.NOT_FOUND, {"error": "There is no such record."}
        except SlotUnavailable as error:
            status, result = HTTPStatus.CONFLICT, {"error": str(error)}
        except (TypeError, ValueError) as error:
            status, result = HTTPStatus.BAD_REQUEST, {"error": str(error)}
        body = json.dumps(result).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = _answer

    def _route(self, body: Result) -> Result:
        clinic, (kind, _, name) = self.server.clinic, self.path.strip("/").partition("/")
        if (self.command, kind) == ("POST", "tools") and name in TOOLS:
            return clinic.run_tool(name, body)
        routes = {
            ("POST", "patients"): lambda: clinic.add_patient(**body),
            ("GET", "patients"): lambda: clinic.read_patient(name),
            ("DELETE", "patients"): lambda: clinic.remove_patient(name),
            ("GET", "diary"): lambda: clinic.read_day(name),
            ("DELETE", "diary"): lambda: clinic.clear_day(name),
        }
        with clinic.lock:
            return routes[self.command, kind]()

    def log_message(self, *arguments: object) -> None:
        """Requests are not logged."""


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve the clinic's records, without the bot.")
    parser.add_argument("--port", type=int, default=API_PORT, help="With 0, a free port is chosen.")
    with RecordsServer(Clinic(), parser.parse_args().port) as server:
        print(f"The records are at {server.url}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
