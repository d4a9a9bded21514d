"""A line taken apart."""

from linesim.line.conditions import Line

_PARTS = {
    "noise": ("snr_db", "noise"),
    "packet loss": ("packet_loss", "loss_burst"),
    "jitter and delay": ("jitter_ms", "delay_ms"),
    "outages": ("outage_ms", "outage_every_ms"),
    "echo": ("echo_db", "echo_delay_ms"),
    "the codec": ("codec",),
    "the handset": ("handset",),
}


def impairments(line: Line) -> dict[str, Line]:
    """Each by itself, on a line that is otherwise clean."""
    alone = {
        name: Line(**{field: getattr(line, field) for field in fields}) for name, fields in _PARTS.items()
    }
    return {name: each for name, each in alone.items() if each.describe() != Line().describe()}
