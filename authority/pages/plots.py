"""The geometry of the plots of a result against chance. The templates draw it as SVG."""

import math
from dataclasses import dataclass

from protocol.verdict import Finding

WIDTH = 640
MAX_BARS = 240
TICK_STEPS: list[int] = [step * 10**power for power in range(9) for step in (1, 2, 5)]


@dataclass(frozen=True)
class Plot:
    """Positions run from 0 to WIDTH, and heights from 0 to 1."""

    axis: str
    bars: list[tuple[float, float, float]]
    ticks: list[tuple[float, str]]
    needed: tuple[float, str]
    result: tuple[float, str]


def against_chance(finding: Finding) -> Plot:
    match finding.statistic:
        case {
            "classes": int(classes),
            "length": int(length),
            "threshold": int(needed),
            "matches": int(matches),
        }:
            return _matches(classes, length, needed, matches)
    return _odds(finding)


def _matches(classes: int, length: int, needed: int, matches: int) -> Plot:
    """How often an unmarked model gets each number of matches."""

    def place(count: int) -> float:
        return round((count + 0.5) * WIDTH / (length + 1), 1)

    def chance(count: int) -> float:
        ways = math.lgamma(length + 1) - math.lgamma(count + 1) - math.lgamma(length - count + 1)
        return math.exp(ways - count * math.log(classes) + (length - count) * math.log1p(-1 / classes))

    step = math.ceil((length + 1) / MAX_BARS)
    counts = range(length + 1)
    return Plot(
        axis="Triggers that got their secret label",
        bars=_bars(
            [sum(map(chance, counts[i : i + step])) for i in counts[::step]], step * WIDTH / len(counts)
        ),
        ticks=[(place(count), str(count)) for count in counts[:: _tick_step(length)]],
        needed=(place(needed), f"Needed: {needed}"),
        result=(place(matches), f"This suspect: {matches}"),
    )


def _odds(finding: Finding) -> Plot:
    """Any scheme, by its bound alone: an unmarked model reaches 10^-k at most one time in 10^k."""
    result, needed = -finding.log10_bound, math.log10(finding.allowance) - finding.log10_limit
    span = math.ceil(1.1 * max(result, needed))
    step = span / MAX_BARS
    return Plot(
        axis="How seldom an unmarked model does as well",
        bars=_bars([10 ** (-i * step) for i in range(MAX_BARS)], WIDTH / MAX_BARS),
        ticks=[
            (round(k * WIDTH / span, 1), f"1e-{k}" if k else "1")
            for k in range(0, span + 1, _tick_step(span))
        ],
        needed=(round(needed * WIDTH / span, 1), "Needed"),
        result=(round(result * WIDTH / span, 1), "This suspect"),
    )


def _bars(heights: list[float], width: float) -> list[tuple[float, float, float]]:
    top = max(heights)
    return [
        (round(i * width, 2), round(width, 2), round(height / top, 3))
        for i, height in enumerate(heights)
        if height / top >= 0.005
    ]


def _tick_step(span: int) -> int:
    return next(step for step in TICK_STEPS if span <= 8 * step)
