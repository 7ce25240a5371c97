"""A mean that failures cannot raise."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from judgeforge.core.criterion import Criterion
from judgeforge.core.verdict import Status, Verdict


@dataclass
class Tally:
    """Verdicts on 0 to 1, where 1 is a criterion's best level."""

    statuses: Counter[Status] = field(default_factory=Counter)
    total: float = 0.0

    def add(self, criterion: Criterion, verdict: Verdict) -> None:
        self.statuses[verdict.status] += 1
        if verdict.value is not None:
            self.total += criterion.goodness(verdict.value)

    def summary(self) -> dict[str, Any]:
        """`bounds` is the mean if every failure were the worst level, and if it were the best."""
        count, scored = self.statuses.total(), self.statuses["ok"]
        return {
            "n": count,
            "scored": scored,
            "coverage": scored / count,
            "statuses": dict(self.statuses),
            "mean": self.total / scored if scored else None,
            "bounds": [self.total / count, (self.total + count - scored) / count],
        }
