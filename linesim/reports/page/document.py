"""Puts the page together. Its policy lets only its own script and style run, and nothing be fetched."""

import base64
import hashlib
import json
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from linesim.record.run import Run
from linesim.reports.page.calls import Calls
from linesim.reports.page.head import head_of
from linesim.reports.page.overview import overview

_SCRIPTS = ("dom.js", "charts.js", "overview.js", "player.js", "call.js", "calls.js")
_STYLES = ("page.css", "calls.css")


def document(run: Run, calls: Calls, mark: str) -> str:
    script, style = _joined(*_SCRIPTS), _joined(*_STYLES)
    about = " ".join(calls.left_out()) or "Broken ones first." + " Click a waveform to play it." * bool(
        calls.sounds
    )
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(_joined("page.html"))
    return template.render(
        mark=mark,
        head=head_of(run),
        data=_inert(overview(run) | {"calls": calls.data, "calls_about": about}),
        sounds=calls.sounds.items(),
        script=script,
        script_hash=_hash(script),
        style=style,
        style_hash=_hash(style),
    )


def _joined(*names: str) -> str:
    folder = files("linesim.reports.page") / "assets"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _inert(data: dict[str, Any]) -> str:
    """JSON with no "<" in it, which so cannot end its element."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
