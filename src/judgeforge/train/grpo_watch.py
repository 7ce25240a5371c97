"""GRPO's validation: which checkpoint is kept, and when the run has begun to do harm."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from safetensors.torch import load_file, save_file

from judgeforge.core.files import replacing
from judgeforge.core.rating import Rating
from judgeforge.core.verdict import Verdict
from judgeforge.judge import Judge
from judgeforge.rewards.think_score import closeness

Check = dict[str, Any]
"""`step`; `reward`, of greedy thinking; and `fast_rmse`, as a share of the scale."""

FAST_SLACK = 0.005
_FALLS = 2


@dataclass(frozen=True)
class Watch:
    model: Any
    ratings: Sequence[Rating]
    as_judge: Callable[[], AbstractContextManager[Judge]]
    folder: Path

    def check(self, step: int, earlier: Sequence[Check]) -> Check:
        """Measure the model, and set its adapter aside if it is the best so far."""
        check = self._measure(step)
        if best([*earlier, check]) is check:
            trained = {name: p.data for name, p in self.model.named_parameters() if p.requires_grad}
            with replacing(self._path(check)) as scratch:
                save_file(trained, scratch)
        return check

    def restore_best(self, checks: Sequence[Check]) -> None:
        self.model.load_state_dict(load_file(self._path(best(checks))), strict=False)

    def _measure(self, step: int) -> Check:
        cases = [rating.case for rating in self.ratings]
        with self.as_judge() as judge:
            thought = judge.uncalibrated().score_many(cases, mode="think")
            fast = judge.score_many(cases, mode="fast") if "fast" in judge.record.modes else []
        rewards = [
            closeness(
                verdict.score, r.mean, r.case.criterion.levels[0], r.case.criterion.levels[-1]
            )
            for r, verdict in zip(self.ratings, thought, strict=True)
        ]
        fast_rmse = math.sqrt(fmean(map(_squared_miss, self.ratings, fast))) if fast else None
        return {"step": step, "reward": fmean(rewards), "fast_rmse": fast_rmse}

    def _path(self, check: Check) -> Path:
        return self.folder / f"{check['step']}.safetensors"


def best(checks: Sequence[Check]) -> Check:
    """The highest reward, and of those the latest, among the checks that spare `fast` mode."""
    limit = (checks[0]["fast_rmse"] or 0) + FAST_SLACK
    sparing = [check for check in checks if (check["fast_rmse"] or 0) <= limit]
    return max(sparing, key=lambda check: (round(check["reward"], 9), check["step"]))


def has_fallen(checks: Sequence[Check]) -> bool:
    """One fall can be noise, so it takes two checks in a row that are worse than the best."""
    return checks.index(best(checks)) < len(checks) - _FALLS


def _squared_miss(rating: Rating, verdict: Verdict) -> float:
    goodness = rating.case.criterion.goodness
    return 1.0 if verdict.value is None else (goodness(verdict.value) - goodness(rating.mean)) ** 2
