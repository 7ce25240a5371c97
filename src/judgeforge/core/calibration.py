"""Bringing a judge's probabilities and scores into line with a group of raters."""

import math
from bisect import bisect_right
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, PositiveFloat

from judgeforge.core.criterion import Criterion
from judgeforge.core.verdict import Verdict, verdict_from_masses

LEAST_PROBABILITY = 1e-9
"""What a level counts as where a server found it too unlikely to list."""


class CriterionCalibration(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    rubric: str
    temperature: PositiveFloat
    offsets: dict[int, float]
    """Added to each level's log-probability, after the temperature."""
    cuts: tuple[float, ...] | None
    """The least `expected` that earns each level above the lowest."""


class Calibration(BaseModel):
    """Of one mode. A criterion that it does not list gets the temperature alone."""

    model_config = ConfigDict(frozen=True)

    temperature: PositiveFloat
    criteria: tuple[CriterionCalibration, ...]
    ratings: int
    instructions: tuple[str, ...]
    """Digests of those that it was fitted on."""

    def over(self, earlier: "Calibration | None") -> "Calibration":
        """With what an earlier one knew of other criteria."""
        own = {(item.name, item.rubric) for item in self.criteria}
        kept = [c for c in (earlier.criteria if earlier else ()) if (c.name, c.rubric) not in own]
        if not earlier or not kept:
            return self
        instructions = tuple(sorted({*self.instructions, *earlier.instructions}))
        criteria = (*self.criteria, *kept)
        return self.model_copy(update={"criteria": criteria, "instructions": instructions})

    def apply(self, verdict: Verdict, criterion: Criterion) -> Verdict:
        """A verdict without probabilities stays as it is."""
        if not verdict.probabilities:
            return verdict
        key = (criterion.name, criterion.rubric)
        own = next((item for item in self.criteria if (item.name, item.rubric) == key), None)
        logits = {
            level: math.log(max(share, LEAST_PROBABILITY)) / (own or self).temperature
            + (own.offsets.get(level, 0.0) if own else 0.0)
            for level, share in verdict.probabilities.items()
        }
        top = max(logits.values())
        read = verdict_from_masses({level: math.exp(x - top) for level, x in logits.items()})
        assert read.expected is not None
        cuts = own.cuts if own else None
        score = criterion.levels[bisect_right(cuts, read.expected)] if cuts else read.score
        return replace(
            verdict, score=score, expected=read.expected, probabilities=read.probabilities
        )
