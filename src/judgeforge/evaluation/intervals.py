"""Agreement with people: every metric, with its interval."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress
from typing import Any

import numpy as np

from judgeforge.core.criterion import normalise
from judgeforge.evaluation.metrics import Judged, Scored, all_metrics, numbered
from judgeforge.evaluation.ranks import Codes, Values
from judgeforge.evaluation.resampling import estimate, resampled

METRICS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "macro_f1": "macro-F1",
    "quadratic_kappa": "weighted κ",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "kendall_tau": "Kendall's τ",
    "within_criterion_spearman": "within criteria",
    "pairwise_accuracy": "pairwise accuracy",
    "calibration_error": "calibration error",
}


@dataclass(frozen=True)
class Agreement:
    """One judge's verdicts on some ratings."""

    judged: Sequence[Judged]

    def summary(self) -> dict[str, Any]:
        """All metrics, their intervals, and the coverage that they rest on. Undefined is None."""
        return {
            "n": len(self.judged),
            "scored": int(self._ok.sum()),
            "with_expected": sum(verdict.expected is not None for _, verdict in self.judged),
            "statuses": dict(Counter(verdict.status for _, verdict in self.judged)),
            **self._described(self._draws),
        }

    def minus(self, other: "Agreement") -> dict[str, Any]:
        """Paired differences from a judge of the same ratings, on those that both scored."""
        both = self._ok & other._ok
        if both.any() and not np.array_equal(self._ok, other._ok):
            first, second = (Agreement(list(compress(side.judged, both))) for side in (self, other))
            return first.minus(second)
        shared = 1 if both.any() else np.nan
        gaps = {name: shared * (self._draws[name] - other._draws[name]) for name in METRICS}
        return {"scored": int(both.sum()), **self._described(gaps)}

    @cached_property
    def scored(self) -> Scored:
        pairs = list(compress(self.judged, self._ok))
        return Scored.of(pairs, self._instructions[self._ok])

    @cached_property
    def _ok(self) -> Any:
        return np.array([verdict.status == "ok" for _, verdict in self.judged])

    @cached_property
    def _instructions(self) -> Codes:
        key = cache(normalise)
        return numbered(key(rating.case.instruction) for rating, _ in self.judged)

    @cached_property
    def _draws(self) -> dict[str, Values]:
        """Each metric on the ratings as they are, and then on each resample."""
        parts = []
        for weights in resampled(self._instructions):
            found = dict.fromkeys(METRICS, np.full(weights.shape[1], np.nan))
            if self._ok.any():
                found = all_metrics(weights[self._ok], self.scored)
            parts.append({"coverage": self._ok @ weights / weights.sum(0), **found})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _described(self, draws: dict[str, Values]) -> dict[str, Any]:
        count = len(np.unique(self._instructions[self._ok]))
        found = {name: estimate(values, count) for name, values in draws.items()}
        return {
            **{name: figure["value"] for name, figure in found.items()},
            "instructions": count,
            "intervals": {name: figure["interval"] for name, figure in found.items()},
        }


def agreement(judged: Sequence[Judged]) -> dict[str, Any]:
    return Agreement(judged).summary()
