"""95% intervals, from resampling whole instructions.

Ratings under one instruction rise and fall together, so resampling ratings would flatter.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypedDict

import numpy as np
from scipy.special import ndtr, stdtrit

from judgeforge.evaluation.metrics import numbered
from judgeforge.evaluation.ranks import Codes, Values

RESAMPLES = 1000
FEWEST_INSTRUCTIONS = 5
_WEIGHTS_AT_ONCE = 2**21


class Estimate(TypedDict):
    value: float | None
    interval: list[float] | None


def resampled(groups: Codes) -> Iterator[Values]:
    """Weights, (items, some resamples). The very first is the data as it is."""
    count, chance = groups.max() + 1, np.random.default_rng(0)
    total = 1 + RESAMPLES * (count >= FEWEST_INSTRUCTIONS)
    step = max(1, _WEIGHTS_AT_ONCE // len(groups))
    for start in range(0, total, step):
        drawn = chance.multinomial(count, np.ones(count) / count, min(step, total - start))
        if start == 0:
            drawn[0] = 1
        yield np.ascontiguousarray(drawn.T, float)[groups]


def draws_of(statistic: Callable[[Values], Any], groups: Iterable[Hashable]) -> Values:
    """A statistic of the weights on the data and on each resample, along the last axis."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.concatenate([statistic(w) for w in resampled(numbered(groups))], axis=-1)


def estimate(draws: Values, instructions: int) -> Estimate:
    """Percentiles, widened for few instructions as a t interval is (Hesterberg, 2015)."""
    if np.isnan(draws[0]) or instructions < FEWEST_INSTRUCTIONS:
        return {"value": None if np.isnan(draws[0]) else float(draws[0]), "interval": None}
    freedom = instructions - 1
    tail = ndtr(np.sqrt(instructions / freedom) * stdtrit(freedom, 0.025))
    interval = list(map(float, np.nanquantile(draws, [tail, 1 - tail])))
    return {"value": float(draws[0]), "interval": interval}


def mean_of(values: Sequence[float], groups: Sequence[Hashable] | None = None) -> Estimate:
    """Without `groups`, each value is its own."""
    if not len(values):
        return {"value": None, "interval": None}
    groups, column = range(len(values)) if groups is None else groups, np.array(values, float)
    return estimate(draws_of(lambda w: column @ w / w.sum(0), groups), len(set(groups)))


def covered_mean(values: Sequence[float | None]) -> dict[str, Any]:
    """Of values on 0 to 1. `bounds` are the mean if each missing one were 0, and if it were 1."""
    known = [value for value in values if value is not None]
    count, found = len(values), mean_of(known)
    return {
        "n": count,
        "scored": len(known),
        "coverage": len(known) / count,
        "mean": found["value"],
        "interval": found["interval"],
        "bounds": [sum(known) / count, (sum(known) + count - len(known)) / count],
    }
