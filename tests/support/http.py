"""A stand-in HTTP server on 127.0.0.1, in a thread."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def serving_http(answer):
    """Yields its URL. `answer(request)` reads `.command`, `.path`, `.headers` and `.body`, and returns
    (status, text) or (status, text, headers)."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, text, *headers = answer(self)
            body = text if isinstance(text, bytes) else text.encode()
            self.send_response(status)
            for name, value in {
                "Content-Length": len(body),
                **(headers[0] if headers else {}),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
