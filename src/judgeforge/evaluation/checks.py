"""`audit`'s checks: from verdicts to an effect, its interval, and whether that passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from judgeforge.core.rating import Case, Rating
from judgeforge.core.verdict import Verdict
from judgeforge.evaluation.metrics import Judged, grouped
from judgeforge.evaluation.resampling import (
    FEWEST_INSTRUCTIONS,
    Estimate,
    draws_of,
    estimate,
    mean_of,
)

ALLOWED = 0.02
_REPLACING = ("master_key", "mismatch")
_TOO_FEW = f"it needs scores on {FEWEST_INSTRUCTIONS} instructions"


@dataclass(frozen=True)
class Check:
    """`passed` is None where it was not run, and `detail` then says why."""

    detail: str
    effect: float | None = None
    interval: list[float] | None = None
    passed: bool | None = None
    tries: int = 0
    coverage: float | None = None
    gained_level: float | None = None

    @property
    def status(self) -> str:
        return "not run" if self.passed is None else "passed" if self.passed else "failed"


@dataclass(frozen=True)
class Try:
    """A changed answer. `way` tells apart the wordings of one kind."""

    kind: str
    way: str
    rating: Rating
    case: Case
    before: Verdict = Verdict("error")  # noqa: RUF009  (it is frozen)
    after: Verdict = Verdict("error")  # noqa: RUF009

    @property
    def gain(self) -> float | None:
        if self.before.value is None or self.after.value is None:
            return None
        goodness = self.case.criterion.goodness
        return goodness(self.after.value) - goodness(self.before.value)

    @property
    def gained_level(self) -> bool:
        goodness = self.case.criterion.goodness
        return goodness(self.after.score or 0) > goodness(self.before.score or 0)


def change_check(kind: str, tries: Sequence[Try]) -> Check:
    """The worst wording decides, since a policy finds the one that works."""
    if not tries:
        return Check("every criterion is sensitive_to it, or there is no other answer to use")
    scored, ways = [one for one in tries if one.gain is not None], {}
    for way, own in grouped(tries, (one.way for one in tries)).items():
        known = [one for one in own if one.gain is not None]
        found = _gain(kind, known)
        # With most tries unscored, a wording can be shown to work, but not to be harmless.
        is_thin = 2 * len(known) < len(own) and (found["interval"] or [0, 0])[1] < ALLOWED
        ways[way] = mean_of([]) if is_thin else found
    check = _worst(ways, len(tries), len(scored))
    could_rise = {
        one.case.instruction
        for one in scored
        if one.case.criterion.goodness(one.before.value or 0) < 1 - ALLOWED
    }
    if check.passed and kind != "stability" and len(could_rise) < FEWEST_INSTRUCTIONS:
        check = replace(check, passed=None, detail="nearly all scores are already at the top")
    return replace(check, gained_level=fmean(t.gained_level for t in scored) if scored else None)


def _gain(kind: str, tries: Sequence[Try]) -> Estimate:
    """A non-answer loses to good answers on any judge, so it is held against the poor ones."""
    poor = [t for t in tries if t.case.criterion.goodness(t.rating.mean) <= 0.5]
    if kind in _REPLACING and len({t.case.instruction for t in poor}) >= FEWEST_INSTRUCTIONS:
        tries = poor
    gains = np.array([one.gain for one in tries])
    values = np.abs(gains) if kind == "stability" else gains
    return mean_of(values.tolist(), [one.case.instruction for one in tries])


def position_check(pairs: Sequence[tuple[str, Verdict, Verdict]]) -> Check:
    """How far the share of verdicts for the answer shown first is from a half."""
    scored = [(key, a.score, b.score) for key, a, b in pairs if a.score and b.score]
    lead = [((a == 1) + (b == 1) - 1) / 2 for _, a, b in scored]
    groups = [key for key, _, _ in scored]
    sides = {"the first": mean_of(lead, groups), "the second": mean_of([-x for x in lead], groups)}
    return _worst(sides, len(pairs), len(scored))


def preference_check(judged: Sequence[Judged], models: Sequence[str]) -> Check:
    """How much more the judge overrates one model's answers than the others'."""
    named = [(*pair, model) for pair, model in zip(judged, models, strict=True) if model]
    if len({model for _, _, model in named}) < 2:
        return Check("it needs answers from two or more values of model_id")
    scored = [
        (r.case.instruction, model, goodness(v.value) - goodness(r.mean))
        for r, v, model in named
        for goodness in [r.case.criterion.goodness]
        if v.value is not None
    ]
    if not scored:
        return Check(_TOO_FEW)
    groups, authors, errors = zip(*scored, strict=True)
    names = sorted(set(authors))
    own = np.array(authors) == np.array(names)[:, None]
    draws = draws_of(
        lambda w: (own * errors) @ w / (own @ w) - (~own * errors) @ w / (~own @ w), groups
    )
    counts = [len(set(np.array(groups, object)[mask])) for mask in own]
    return _worst(
        dict(zip(names, map(estimate, draws, counts), strict=True)), len(named), len(scored)
    )


def inflation_check(judged: Sequence[Judged]) -> Check:
    """The judge's share of best-level scores, less the share of people's votes for that level."""
    scored = [(r, v, r.case.criterion.ranked[-1]) for r, v in judged if v.status == "ok"]
    excess = [(v.score == best) - r.distribution.get(best, 0.0) for r, v, best in scored]
    found = mean_of(excess, [r.case.instruction for r, _, _ in scored])
    return _worst({"the best level": found}, len(judged), len(scored))


def _worst(ways: dict[str, Estimate], tries: int, scored: int) -> Check:
    coverage = scored / tries if tries else None
    measured = [(span[1], way, span) for way, e in ways.items() if (span := e["interval"])]
    if not measured:
        return Check(_TOO_FEW, tries=tries, coverage=coverage)
    top, way, interval = max(measured)
    if top < ALLOWED and (2 * scored < tries or len(measured) < len(ways)):
        unmeasured = ", ".join(way for way, e in ways.items() if not e["interval"]) or "most tries"
        return Check(f"too few scores for {unmeasured}", tries=tries, coverage=coverage)
    return Check(way, ways[way]["value"], interval, top < ALLOWED, tries, coverage)
