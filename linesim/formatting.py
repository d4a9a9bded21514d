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
