"""Puts counts and durations into words."""


def pluralise(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def format_duration(seconds: float) -> str:
    unit, size_s = ("h", 3600) if seconds >= 3600 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{seconds / size_s:.3g} {unit}"


def format_call_rate(calls_a_second: float) -> str:
    unit, size_s = (
        ("s", 1) if calls_a_second >= 1 else ("min", 60) if calls_a_second >= 1 / 60 else ("h", 3600)
    )
    return f"{float(f'{calls_a_second * size_s:.3g}'):g}/{unit}"


def format_percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def format_moment(at_ms: float) -> str:
    """Return a time in a call's recording as a player shows it, such as "1:05"."""
    minutes, seconds = divmod(max(int(at_ms // 1000), 0), 60)
    return f"{minutes}:{seconds:02}"


def unsure_note(bounds_ms: tuple[int, int] | None) -> str:
    """Return what follows a time that has these bounds, which is nothing for a time that is sure."""
    return "" if bounds_ms is None else f" (unsure: {bounds_ms[0]} to {bounds_ms[1]} ms)"
