"""Agreement with people, over the verdicts whose status is `ok`, pooled on the raw scale."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import f1_score

from judgeforge.core.rating import Rating
from judgeforge.core.verdict import Verdict

Judged = tuple[Rating, Verdict]
Key = TypeVar("Key", bound=Hashable)

# Closer values differ by rounding alone, so they count as tied.
_DECIMALS = 9


def rmse(predicted: Sequence[float], gold: Sequence[float]) -> float:
    """sqrt(mean((predicted − gold)²))."""
    return float(np.sqrt(np.mean(np.square(np.subtract(predicted, gold)))))


def spearman(predicted: Sequence[float], gold: Sequence[float]) -> float | None:
    """Pearson's correlation of the average ranks. None where either side is constant."""
    sides = np.round([predicted, gold], _DECIMALS)
    return float(spearmanr(*sides).statistic) if np.ptp(sides, axis=1).all() else None


def macro_f1(predicted: Sequence[int], gold: Sequence[int]) -> float:
    """The mean F1 of the levels present in the gold, so that a stray level adds no empty class."""
    return float(f1_score(gold, predicted, labels=sorted(set(gold)), average="macro"))


def within_criterion_spearman(scored: Sequence[Judged]) -> float | None:
    """The mean of each criterion's Spearman. Constant predictions count as 0.

    Criteria with constant gold are skipped. A judge that knows only each criterion's average
    has a good pooled Spearman, and 0 here.
    """
    correlations = []
    for group in grouped(scored, (rating.case.criterion for rating, _ in scored)).values():
        predicted, gold = _values(group)
        if np.ptp(np.round(gold, _DECIMALS)):
            correlations.append(spearman(predicted, gold) or 0.0)
    return fmean(correlations) if correlations else None


def agreement(judged: Sequence[Judged]) -> dict[str, Any]:
    """All metrics, with the coverage that they rest on. One that is undefined is None."""
    scored = [(rating, verdict) for rating, verdict in judged if verdict.status == "ok"]
    predicted, gold = _values(scored)
    levels = [verdict.score for _, verdict in scored if verdict.score is not None]
    return {
        "n": len(judged),
        "scored": len(scored),
        "coverage": len(scored) / len(judged),
        "statuses": dict(Counter(verdict.status for _, verdict in judged)),
        "rmse": rmse(predicted, gold) if scored else None,
        "macro_f1": macro_f1(levels, [rating.majority for rating, _ in scored]) if scored else None,
        "spearman": spearman(predicted, gold) if scored else None,
        "within_criterion_spearman": within_criterion_spearman(scored),
    }


def grouped(judged: Iterable[Judged], keys: Iterable[Key]) -> dict[Key, list[Judged]]:
    groups = defaultdict(list)
    for pair, key in zip(judged, keys, strict=True):
        groups[key].append(pair)
    return groups


def _values(scored: Sequence[Judged]) -> tuple[list[float], list[float]]:
    predicted = [verdict.value for _, verdict in scored if verdict.value is not None]
    return predicted, [rating.mean for rating, _ in scored]
