"""The TUI's colours and signs. No meaning depends on colour alone."""

from textual.theme import Theme

from linesim.record.attempts import Status
from linesim.record.call import Verdict

TEXT, MUTED, FAINT = "#d8dee9", "#8b95a7", "#4a5468"
BACKGROUND, SURFACE, SELECTED = "#11151c", "#1c2330", "#27364f"
CALLER, AGENT = "#5fb8ff", "#c69bff"
GREEN, RED, AMBER = "#5fd38d", "#ff6b7a", "#f2c261"
MISSED, MISHEARD = f"bold underline {AMBER}", f"bold underline {RED}"

THEME = Theme(
    "linesim",
    primary=CALLER,
    secondary=AGENT,
    accent=CALLER,
    warning=AMBER,
    error=RED,
    success=GREEN,
    foreground=TEXT,
    background=BACKGROUND,
    surface=SURFACE,
    panel=SURFACE,
    variables={"muted": MUTED, "faint": FAINT},
)

COLOURS: dict[Verdict, str] = {"held": GREEN, "broken": RED, "not_judged": AMBER, "skipped": MUTED}
SIGNS: dict[Status, str] = {
    "held": "✓",
    "broken": "✗",
    "not_judged": "?",
    "skipped": "-",
    "held_on_retry": "✓",
    "flaky": "~",
    "quarantined": "!",
}
STATUS_COLOURS: dict[Status, str] = {"held_on_retry": GREEN, "flaky": AMBER, "quarantined": AGENT}
STATUS_COLOURS.update(COLOURS.items())
UNMEASURED = "–"
