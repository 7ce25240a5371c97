"""Which ratings GRPO spends its samples on."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from judgeforge.core.config import GrpoConfig
from judgeforge.core.errors import InputError
from judgeforge.core.rating import Rating
from judgeforge.core.renderer import Renderer
from judgeforge.core.verdict import Verdict
from judgeforge.train.budget import STEPS_BEFORE_TIMING

_TOKENIZED_AT_ONCE = 1024
_LEAST_MISS = 1e-3  # so that a judge that is right throughout still gets its prompts


@dataclass(frozen=True)
class Pool:
    """Ratings in a seeded order, whose prompts leave room to think."""

    ratings: list[Rating]
    too_long: int
    longest: int


def candidates(
    ratings: Sequence[Rating], renderer: Renderer, max_length: int, config: GrpoConfig
) -> Pool:
    """As many as it takes for their `hard_share` to fill the run."""
    steps = config.max_steps or (STEPS_BEFORE_TIMING if config.max_minutes else math.inf)
    wanted = steps * config.prompts_per_step / config.hard_share
    pool = fitting(ratings, renderer, max_length, config, wanted)
    if not pool.ratings:
        raise InputError(
            f"No prompt leaves grpo.max_new_tokens={config.max_new_tokens} within {max_length:,} "
            "tokens. Raise grpo.max_length."
        )
    return pool


def fitting(
    ratings: Sequence[Rating],
    renderer: Renderer,
    max_length: int,
    config: GrpoConfig,
    wanted: float,
) -> Pool:
    shuffled = random.Random(config.seed).sample(ratings, len(ratings))
    kept: list[Rating] = []
    too_long = longest = 0
    for start in tqdm(range(0, len(ratings), _TOKENIZED_AT_ONCE), "prompts", delay=2, leave=False):
        batch = shuffled[start : start + _TOKENIZED_AT_ONCE]
        for rating, tokens in zip(batch, renderer.prompts([r.case for r in batch]), strict=True):
            if len(kept) >= wanted:
                return Pool(kept, too_long, longest)
            if len(tokens) + config.max_new_tokens > max_length:
                too_long += 1
            else:
                kept.append(rating)
                longest = max(longest, len(tokens))
    return Pool(kept, too_long, longest)


def hardest(
    ratings: Sequence[Rating], verdicts: Sequence[Verdict], config: GrpoConfig
) -> list[int]:
    """Indices drawn in proportion to the judge's expected miss.

    Taking the very worst would take mostly the raters' own slips.
    """
    misses = np.array(list(map(_expected_miss, ratings, verdicts))) + _LEAST_MISS
    count = max(config.prompts_per_step, math.ceil(config.hard_share * len(ratings)))
    chance = np.random.default_rng(config.seed)
    drawn = chance.choice(len(ratings), min(count, len(ratings)), False, misses / misses.sum())
    return sorted(map(int, drawn))


def _expected_miss(rating: Rating, verdict: Verdict) -> float:
    if verdict.score is None:
        return 1.0
    goodness = rating.case.criterion.goodness
    shares = verdict.probabilities or {verdict.score: 1.0}
    return sum(p * abs(goodness(level) - goodness(rating.mean)) for level, p in shares.items())


def reward_columns(ratings: Sequence[Rating]) -> dict[str, Any]:
    """What `think_then_score` takes beside the completions."""
    return {
        "ground_truth": [rating.mean for rating in ratings],
        "min_scores": [rating.case.criterion.levels[0] for rating in ratings],
        "max_scores": [rating.case.criterion.levels[-1] for rating in ratings],
    }
