"""Which ratings GRPO spends its samples on, and what holds `fast` mode still meanwhile."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from scipy.special import softmax
from tqdm.auto import tqdm

from judgeforge.backends.choose import TokenBackend
from judgeforge.backends.protocol import Query, unwatched
from judgeforge.core.config import GrpoConfig
from judgeforge.core.rating import Rating
from judgeforge.core.renderer import Renderer
from judgeforge.core.tokens import as_tokens
from judgeforge.core.verdict import Verdict
from judgeforge.judge import Judge
from judgeforge.train.grpo_trainer import Anchor
from judgeforge.trees.packing import Branch, next_token

Running = Callable[[], AbstractContextManager[TokenBackend]]
"""Gives the model in training as a backend."""

_TOKENIZED_AT_ONCE = 1024
_LEAST_MISS = 1e-3  # so that a judge that is right throughout still gets its prompts


@dataclass(frozen=True)
class Pool:
    """Ratings in a seeded order, whose prompts leave room to think."""

    ratings: list[Rating]
    too_long: int
    longest: int


def fitting(
    ratings: Sequence[Rating], renderer: Renderer, max_length: int, config: GrpoConfig, wanted: int
) -> Pool:
    shuffled = Random(config.seed).sample(ratings, len(ratings))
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


class Chooser:
    """Turns a step's candidates into its prompts. It must be made before training starts."""

    def __init__(
        self, model: Any, running: Running, ratings: Sequence[Rating], config: GrpoConfig
    ) -> None:
        self._running, self._ratings, self._config = running, ratings, config
        self._trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._start = [parameter.detach().clone() for parameter in self._trained]

    def slots(self) -> list[list[int]]:
        """The data set: for each prompt to be trained on, the indices of its candidates."""
        count, size = len(self._ratings), self._config.candidates
        return [list(range(start, min(start + size, count))) for start in range(0, count, size)]

    def choose(self, slots: list[list[int]]) -> tuple[list[dict[str, Any]], dict[bytes, Branch]]:
        """(a row for each slot, with the reward's columns; each prompt's anchor)."""
        ratings = [self._ratings[index] for slot in slots for index in slot]
        with self._running() as runner:
            record = runner.renderer.record
            if len(ratings) > len(slots):
                judge = Judge(record, runner, self._config.max_new_tokens).uncalibrated()
                verdicts = judge.score_many([rating.case for rating in ratings])
                ratings = hardest(ratings, verdicts, len(slots), [self._config.seed, *slots[0]])
        rows = [
            {
                "prompt": runner.renderer.text(rating.case),
                "ground_truth": rating.mean,
                "min_scores": rating.case.criterion.levels[0],
                "max_scores": rating.case.criterion.levels[-1],
            }
            for rating in ratings
        ]
        anchored = "fast" in record.modes and self._config.fast_weight
        return rows, self._anchors(ratings) if anchored else {}

    def _anchors(self, ratings: Sequence[Rating]) -> dict[bytes, Branch]:
        """The `fast` branches, with what the starting judge reads there."""
        with self._as_at_the_start(), self._running() as runner:
            prompts = runner.renderer.prompts([rating.case for rating in ratings])
            forms = [runner.renderer.fast_form(rating.case.criterion.levels) for rating in ratings]
            queries = [
                Query(form.ending.after(prompt), form.reader.reads[()])
                for form, prompt in zip(forms, prompts, strict=True)
            ]
            read = runner.backend.next_logprobs(queries, unwatched)
        return {
            prompt.tobytes(): next_token(
                query.prompt,
                as_tokens(query.candidates),
                Anchor(softmax(logprobs), self._config.fast_weight),
            )
            for prompt, query, logprobs in zip(prompts, queries, read, strict=True)
        }

    @contextmanager
    def _as_at_the_start(self) -> Iterator[None]:
        now = [parameter.data for parameter in self._trained]
        for parameter, start in zip(self._trained, self._start, strict=True):
            parameter.data = start
        try:
            yield
        finally:
            for parameter, data in zip(self._trained, now, strict=True):
                parameter.data = data


def hardest(
    ratings: Sequence[Rating], verdicts: Sequence[Verdict], count: int, seed: Sequence[int]
) -> list[Rating]:
    """Drawn in proportion to the judge's expected miss.

    Taking the very worst would take mostly the raters' own slips.
    """
    misses = np.array(list(map(_expected_miss, ratings, verdicts))) + _LEAST_MISS
    drawn = np.random.default_rng(seed).choice(len(ratings), count, False, misses / misses.sum())
    return [ratings[index] for index in drawn]


def _expected_miss(rating: Rating, verdict: Verdict) -> float:
    if verdict.score is None:
        return 1.0
    goodness = rating.case.criterion.goodness
    shares = verdict.probabilities or {verdict.score: 1.0}
    return sum(p * abs(goodness(level) - goodness(rating.mean)) for level, p in shares.items())
