"""A judge as a policy's reward, with what is done when the judge fails."""

import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import StatisticsError, correlation, fmean
from typing import Any

from judgeforge.core.errors import InputError, JudgeforgeError, Unreachable
from judgeforge.core.rating import Case, Instruction
from judgeforge.core.verdict import Mode, Verdict
from judgeforge.judge import Judge
from judgeforge.rewards.completions import Completion
from judgeforge.rewards.objective import POLICY_FAULTS, Objective, Outcome, flattened
from judgeforge.rewards.samples import Sample, sample_of

logger = logging.getLogger(__name__)

Scorer = Callable[[Sequence[Case]], Sequence[Verdict]]

_REMEMBERED = 1024  # samples
_FEWEST_FAILURES = 16
_FLAT = 1e-6


class JudgeReward:
    """Called as TRL calls a reward function. `judge_reward` makes one."""

    __name__ = "judge"

    def __init__(
        self,
        judge: Judge,
        objective: Objective,
        mode: Mode | None,
        thinks: bool | None,
        retry_seconds: float,
        max_failures: float,
    ) -> None:
        self.judge, self.objective, self.thinks = judge, objective, thinks
        self.mode = judge.mode_for(mode)
        self.scorer: Scorer = self._probed
        self._retry_seconds, self._max_failures = retry_seconds, max_failures
        self._recent: deque[tuple[int, float | None]] = deque(maxlen=_REMEMBERED)
        self._lock = threading.Lock()

    def __call__(
        self,
        prompts: Sequence[Instruction],
        completions: Sequence[Completion],
        log_metric: Callable[[str, float], None] | None = None,
        log_extra: Callable[[str, list[Any]], None] | None = None,
        **columns: Any,
    ) -> list[float]:
        if len(prompts) != len(completions):
            raise InputError("Each completion needs one prompt.")
        by_row = {
            k: v for k, v in columns.items() if isinstance(v, list) and len(v) == len(prompts)
        }
        samples = [
            sample_of(prompt, completion, {k: v[n] for k, v in by_row.items()}, self.thinks)
            for n, (prompt, completion) in enumerate(zip(prompts, completions, strict=True))
        ]
        rewards, outcomes = self.rate(samples)
        for name, value in _figures(samples, rewards, outcomes).items() if log_metric else ():
            log_metric(f"judge/{name}", value)  # type: ignore[misc]
        if log_extra:
            log_extra("judge_status", [outcome.status for outcome in outcomes])
        return rewards

    def rate(self, samples: Sequence[Sample]) -> tuple[list[float], list[Outcome]]:
        """Each sample's reward, and how it came about. Too many failures are an error."""
        cases = dict.fromkeys(case for sample in samples for case in self.objective.cases(sample))
        verdicts = self._verdicts(list(cases))
        outcomes = [self.objective.outcome(sample, verdicts) for sample in samples]
        groups = _groups(samples, [outcome.value for outcome in outcomes])
        with self._lock:
            self._recent.extend(
                (hash(s.instruction), o.value) for s, o in zip(samples, outcomes, strict=True)
            )
            self._stop_if_failing(outcomes)
            rewards = [
                self._stand_in(s, o, groups[s.instruction]) if o.value is None else o.value
                for s, o in zip(samples, outcomes, strict=True)
            ]
        return rewards, outcomes

    def _probed(self, cases: Sequence[Case]) -> list[Verdict]:
        """A server can restart with another model, so it must pass the probes after each batch."""
        verdicts = self.judge.score_many(cases, mode=self.mode)
        try:
            if any(verdict.status != "error" for verdict in verdicts):
                self.judge.check_server()
        except Unreachable as error:
            return [Verdict("error", error=str(error))] * len(cases)
        return verdicts

    def _verdicts(self, cases: list[Case]) -> dict[Case, Verdict]:
        verdicts = dict(zip(cases, self.scorer(cases), strict=True))
        deadline, pause = time.monotonic() + self._retry_seconds, 0.5
        while failed := [case for case in cases if verdicts[case].status == "error"]:
            if time.monotonic() + pause > deadline:
                break
            time.sleep(pause)
            pause = min(2 * pause, 5.0)
            verdicts |= zip(failed, self.scorer(failed), strict=True)

        # What does not fit even without the answer is not the policy's doing.
        long = [case for case in cases if verdicts[case].status == "too_long"]
        bare = self.scorer([replace(case, answer="") for case in long]) if long else []
        for case, verdict in zip(long, bare, strict=True):
            if verdict.status == "too_long":
                verdicts[case] = Verdict(
                    "error", error="the prompt alone is too long for the judge"
                )
        return verdicts

    def _stop_if_failing(self, outcomes: Sequence[Outcome]) -> None:
        failed = [outcome for outcome in outcomes if outcome.value is None]
        count = sum(value is None for _, value in self._recent) if failed else 0
        if count >= _FEWEST_FAILURES and count > self._max_failures * len(self._recent):
            raise JudgeforgeError(
                f"The judge failed on {count} of the last {len(self._recent)} completions, past "
                f"max_failures={self._max_failures:g}. The last cause: {failed[-1].cause}"
            )
        if failed:
            logger.warning("The judge failed on %d completions: %s", len(failed), failed[-1].cause)

    def _stand_in(self, sample: Sample, outcome: Outcome, group: Sequence[float | None]) -> float:
        """The group's mean, which has no advantage. Without a group, the latest like samples'.

        An answer can make a judge ramble, so an unreadable verdict gets the group's least.
        """
        siblings = [value for value in group if value is not None]
        if outcome.status == "unreadable":
            return min(outcome.at_most, min(siblings, default=0.0))
        known = [(key, value) for key, value in self._recent if value is not None]
        alike = [value for key, value in known if key == hash(sample.instruction)]
        mean = fmean(siblings or alike or [value for _, value in known] or [0.5])
        return min(outcome.at_most, mean)


def _groups(samples: Sequence[Sample], values: Sequence[Any]) -> Mapping[str, list[Any]]:
    groups = defaultdict(list)
    for sample, value in zip(samples, values, strict=True):
        groups[sample.instruction].append(value)
    return groups


def _figures(
    samples: Sequence[Sample], rewards: Sequence[float], outcomes: Sequence[Outcome]
) -> dict[str, float]:
    groups, statuses = _groups(samples, rewards), Counter(outcome.status for outcome in outcomes)
    centre = {instruction: fmean(values) for instruction, values in groups.items()}
    advantages = [r - centre[s.instruction] for s, r in zip(samples, rewards, strict=True)]
    try:
        with_length = correlation(advantages, [len(sample.answer) for sample in samples])
    except StatisticsError:
        with_length = 0.0
    return {
        "coverage": fmean(outcome.value is not None for outcome in outcomes),
        "flat_groups": fmean(max(values) - min(values) < _FLAT for values in groups.values()),
        "length_correlation": with_length,
        **{s: statuses[s] / len(samples) for s in POLICY_FAULTS},
        **{f"mean/{name}": fmean(scores) for name, scores in flattened(outcomes).items()},
    }
