"""The system's Chromium, driven by Playwright. It can reach no host but 127.0.0.1."""

import contextlib
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.outside import program

# The resolver's rules apply to IP addresses as well as to names.
_FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"]


@contextlib.contextmanager
def chromium():
    """Yield a Playwright page. Its event loop runs in this thread, so `asyncio.run` fails inside the block."""
    executable = program("chromium", "chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=_FLAGS) as browser,
    ):
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(60_000)
        yield page


def open_file(page, path, fragment=""):
    """Load a file afresh, and return when it has been drawn."""
    page.goto("about:blank")
    page.goto(Path(path).resolve().as_uri() + fragment)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")


def page_errors(page):
    """Return the page's exceptions and logged errors, which include what its policy refused."""
    return [*page.page_errors(), *(each.text for each in page.console_messages() if each.type == "error")]
