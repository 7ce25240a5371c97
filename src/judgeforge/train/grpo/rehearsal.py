"""Rehearsing `fast` mode and the answer gate while GRPO trains the judge's thinking.

Both modes share one adapter, and GRPO's reward sees only one of them. So beside each group of
completions, the judge also learns the votes of one rating by cross-entropy. That rating is taken
as it comes. The hard ones that GRPO draws would skew the levels' probabilities.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from judgeforge.core.rating import Rating
from judgeforge.prompts.renderer import Renderer
from judgeforge.train.sft.branches import BranchMaker
from judgeforge.train.sft.fake_answers import GateExamples
from judgeforge.train.sft.loss import row_loss
from judgeforge.train.trainee import LoadedModel


class Rehearsal:
    """Gives the cross-entropy of single ratings in `fast` mode, with the gate's examples for them.

    Args:
        loaded: The judge in training.
        renderer: Writes its prompts.
        ratings: The run's ratings, whose answers are also the material for fake ones.
        row_tokens: The most tokens that a backward pass has memory for.
    """

    def __init__(
        self, loaded: LoadedModel, renderer: Renderer, ratings: Sequence[Rating], row_tokens: int
    ) -> None:
        self._maker = BranchMaker(renderer, loaded.trainee.max_length, think_weight=0.0)
        self._gate = GateExamples(ratings) if renderer.record.answer_gate else None
        self._kernel, self._row_tokens = loaded.kernel, row_tokens

    def loss(self, model: Any, rating: Rating, seed: int) -> Tensor:
        """Return the mean cross-entropy of one row, as a scalar.

        Args:
            model: The judge, in the trainer's wrappers.
            rating: The rating to learn.
            seed: Sets which fake answer goes with it.
        """
        gate_examples = list(self._gate([rating], seed)) if self._gate else []
        share = self._kernel is not None
        rows = self._maker.rows([rating], seed, self._row_tokens, share, lambda _: gate_examples)
        row = next(rows)
        return row_loss(model, row, self._kernel) / float(row.weights.sum())
