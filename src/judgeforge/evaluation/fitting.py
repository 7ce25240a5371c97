"""Fitting a calibration to a judge's raw verdicts on rated cases."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from judgeforge.core.calibration import LEAST_PROBABILITY, Calibration, CriterionCalibration
from judgeforge.core.criterion import Criterion
from judgeforge.core.rating import instruction_digests
from judgeforge.evaluation.metrics import Judged, grouped, macro_f1, numbered

FEWEST_RATINGS = 30
"""For a calibration at all, and for a criterion's cut points."""
_TEMPERATURES = (0.25, 10.0)
_OFFSET_SPREAD = 1.0  # of their normal prior, which keeps a rare criterion's offsets small


def fit_calibration(judged: Sequence[Judged]) -> Calibration | None:
    """None where too few verdicts have probabilities.

    The temperature and offsets minimise the cross-entropy against the raters' votes, as in
    temperature and vector scaling (Guo et al., 2017).
    """
    usable = [(rating, verdict) for rating, verdict in judged if verdict.probabilities]
    if len(usable) < FEWEST_RATINGS:
        return None
    groups = grouped(usable, (rating.case.criterion for rating, _ in usable))
    temperature, offsets = _fit_scaling([_arrays(*item) for item in groups.items()])
    criteria = [
        CriterionCalibration(
            name=criterion.name,
            rubric=criterion.rubric,
            temperature=temperature,
            offsets=dict(zip(criterion.levels, own.tolist(), strict=True)),
            cuts=None,
        )
        for criterion, own in zip(groups, offsets, strict=True)
    ]
    scaling = Calibration(
        temperature=temperature,
        criteria=tuple(criteria),
        ratings=len(usable),
        instructions=instruction_digests(rating.case for rating, _ in usable),
    )
    scaled = [(rating, scaling.apply(verdict, rating.case.criterion)) for rating, verdict in usable]
    cuts = fit_cuts(scaled)
    criteria = [
        own.model_copy(update={"cuts": cuts.get(criterion)})
        for own, criterion in zip(criteria, groups, strict=True)
    ]
    return scaling.model_copy(update={"criteria": tuple(criteria)})


def fit_cuts(judged: Sequence[Judged]) -> dict[Criterion, tuple[float, ...]]:
    """Cut points that give out each level as often as the raters did.

    Searching for the best ones would fit noise. A criterion gets them only if they raise
    macro-F1 over all ratings.
    """
    values, scores, gold = np.array([(v.value, v.score, r.majority) for r, v in judged]).T
    criteria, once = numbered(r.case.criterion for r, _ in judged), np.ones((len(judged), 1))

    chosen = {}
    for number, criterion in enumerate(dict.fromkeys(r.case.criterion for r, _ in judged)):
        own, levels = criteria == number, np.array(criterion.levels)
        ordered = np.concatenate([levels[:1], np.sort(values[own]), levels[-1:]])
        below = np.searchsorted(np.sort(gold[own]), levels[1:])
        cuts = (ordered[below] + ordered[below + 1]) / 2
        recut = np.where(own, levels[np.searchsorted(cuts, values, "right")], scores)
        if own.sum() >= FEWEST_RATINGS and macro_f1(once, recut, gold) > macro_f1(
            once, scores, gold
        ):
            chosen[criterion], scores = tuple(cuts.tolist()), recut
    return chosen


def _arrays(criterion: Criterion, group: Sequence[Judged]) -> NDArray[np.float64]:
    """The judge's log-probabilities and the shares of the votes, each (ratings, levels)."""
    pairs = [(verdict.probabilities or {}, rating.distribution) for rating, verdict in group]
    read, votes = (
        np.array([[shares.get(level, 0.0) for level in criterion.levels] for shares in side])
        for side in zip(*pairs, strict=True)
    )
    return np.stack([np.log(np.maximum(read, LEAST_PROBABILITY)), votes])


def _fit_scaling(
    groups: Sequence[NDArray[np.float64]],
) -> tuple[float, list[NDArray[np.float64]]]:
    ends = np.cumsum([1, *(group.shape[2] for group in groups)])

    def loss(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        sharpness, *offsets = np.split(parameters, ends[:-1])
        away = np.concatenate([sharpness - 1, *offsets]) / _OFFSET_SPREAD
        total, gradient = away @ away / 2, away / _OFFSET_SPREAD
        for (logprobs, votes), own, end in zip(groups, offsets, ends[1:], strict=True):
            scaled = log_softmax(sharpness * logprobs + own, axis=1)
            surplus = np.exp(scaled) - votes
            total -= (votes * scaled).sum()
            gradient[0] += (surplus * logprobs).sum()
            gradient[end - len(own) : end] += surplus.sum(0)
        return total, gradient

    start = np.concatenate([[1.0], np.zeros(ends[-1] - 1)])
    bounds = [(1 / _TEMPERATURES[1], 1 / _TEMPERATURES[0]), *[(None, None)] * (len(start) - 1)]
    sharpness, *offsets = np.split(minimize(loss, start, jac=True, bounds=bounds).x, ends[:-1])
    return float(1 / sharpness[0]), offsets
