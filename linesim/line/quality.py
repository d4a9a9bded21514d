"""An estimated MOS, by the narrowband E-model (ITU-T G.107). It leaves noise, echo and the handset out."""

import math

from linesim.line.report import Delivered

_BEST_RATING = 93.2

# ITU-T G.113: each codec's impairment, and its robustness to loss where that is published.
_CODECS: dict[str, tuple[float, float | None]] = {
    "pcm": (0, 25.1),
    "pcmu": (0, 25.1),
    "pcma": (0, 25.1),
    "g726": (7, None),
    "gsm": (20, None),
    "amr-nb": (5, 10),
    "g729": (10, 19),  # without silence suppression, which our encoder has off
}


def estimate_mos(line: Delivered, *, lost_before: bool) -> float | None:
    """None where a codec has no published values. `lost_before`: the losses fell on the leg before the wire."""
    legs = [name for name in (line.leg_before, line.codec) if name is not None]
    if not line.packets or any(name not in _CODECS for name in legs):
        return None
    impairment, robustness = _CODECS[legs[0 if lost_before else -1]]
    rating = _BEST_RATING - sum(_CODECS[name][0] for name in legs) - _delay_impairment(line.delay_ms or 0)
    if share := ((line.packets_lost or 0) + (line.packets_late or 0)) / line.packets:
        if robustness is None:
            return None
        burstiness = max((line.loss_burst or 1) * (1 - share), 1)
        rating -= (95 - impairment) * 100 * share / (100 * share / burstiness + robustness)
    return (
        round(max(1 + 0.035 * rating + 7e-6 * rating * (rating - 60) * (100 - rating), 1), 2)
        if rating > 0
        else 1.0
    )


def _delay_impairment(delay_ms: float) -> float:
    if delay_ms <= 100:
        return 0
    doublings = math.log2(delay_ms / 100)
    return 25 * (math.pow(1 + doublings**6, 1 / 6) - 3 * math.pow(1 + (doublings / 3) ** 6, 1 / 6) + 2)
