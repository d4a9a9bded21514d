"""Headless Chromium, driven over its DevTools protocol. It can look no name up."""

import base64
import contextlib
import itertools
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from websockets.sync.client import connect

from tests.support.outside import program

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--mute-audio",
    "--hide-scrollbars",
    "--remote-debugging-port=0",
)
_PATIENCE_S = 60


def _eventually(find, what):
    deadline = time.monotonic() + _PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < deadline, f"{what} never came"
        time.sleep(0.01)
    return found


class Tab:
    def __init__(self, socket):
        self._socket, self._ids, self._session, self._events = socket, itertools.count(1), {}, []
        target = self.send("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.send("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params} | self._session))
        while (message := json.loads(self._socket.recv(_PATIENCE_S))).get("id") != number:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def open(self, page, fragment="", *, width=1280, height=900, scheme="light"):
        """Returns when the page has loaded, and has been drawn."""
        self._go("about:blank")
        self.resize(width, height)
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._events.clear()
        self._go(Path(page).resolve().as_uri() + fragment)
        self.ask("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def _go(self, url):
        assert "errorText" not in (answer := self.send("Page.navigate", url=url)), (url, answer)
        self.until(f"location.protocol === '{url.partition(':')[0]}:' && document.readyState === 'complete'")

    def resize(self, width, height):
        self.send(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def ask(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, (answer, self.complaints)
        return answer["result"].get("value")

    def until(self, expression):
        return _eventually(lambda: self.ask(expression), expression)

    def texts(self, selector):
        return self.ask(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((each) => each.textContent)"
        )

    def click(self, selector, across=0.5):
        """With the mouse, that far across the element."""
        box = self.ask(
            f"{{ const it = document.querySelector({json.dumps(selector)});"
            "it.scrollIntoView({block: 'center'}); it.getBoundingClientRect().toJSON() }"
        )
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def press(self, *keys):
        for key in keys:
            self.send("Input.dispatchKeyEvent", type="keyDown", key=key, text=key if len(key) == 1 else "")
            self.send("Input.dispatchKeyEvent", type="keyUp", key=key)

    def picture(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])

    def _seen(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    @property
    def requests(self):
        return [each["request"]["url"] for each in self._seen("Network.requestWillBeSent")]

    @property
    def complaints(self):
        """Exceptions, and what the page's policy refused."""
        logged = [each["entry"] for each in self._seen("Log.entryAdded")]
        return self._seen("Runtime.exceptionThrown") + [each for each in logged if each["level"] == "error"]


@contextlib.contextmanager
def chromium():
    """Yields a `Tab`."""
    command = [program("chromium", "chromium"), *_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        quiet, told = subprocess.DEVNULL, Path(profile, "DevToolsActivePort")
        process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}", "about:blank"],
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        )
        try:
            _eventually(lambda: told.exists() and "/devtools/" in told.read_text(), "Chromium's port")
            port, path = told.read_text().split()
            with connect(
                f"ws://127.0.0.1:{port}{path}", max_size=None, proxy=None, ping_interval=None
            ) as socket:
                yield Tab(socket)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
