"""Checking, when a judge is loaded, that a faster precision leaves its verdicts alone."""

import numpy as np
from numpy.typing import NDArray

from judgeforge.backends.modes import level_masses
from judgeforge.backends.protocol import Backend, unwatched
from judgeforge.core.criterion import Criterion
from judgeforge.core.rating import Case
from judgeforge.core.verdict import Verdict
from judgeforge.prompts.renderer import Renderer

MOST_SHIFT = 0.01
"""The most by which `expected` may move on average, as a share of the scale."""
# The output layer's own float32 rounding moves a log-probability by up to a tenth of this.
_SAME_LOGPROBS = 2e-4

_TASK = "What is 17 times 3?"
_ANSWERS = ("It is 51.", "Maybe 41? Check it.", "Ask someone else.")
_ANY_CRITERION = Criterion("Correctness", {0: "Wrong.", 1: "Partly right.", 2: "Right."})
_MOST_CUES = 4

Logprobs = list[NDArray[np.float64]]
"""For each trial case, the log-probabilities of its levels, from the lowest level up."""


def trial_logprobs(backend: Backend, renderer: Renderer, last_only: bool = False) -> Logprobs:
    """Score a few short answers in `fast` mode. A case that fails gives NaN.

    Args:
        backend: The model, in some precision.
        renderer: The judge's renderer.
        last_only: Whether to score only the last case, with no batch around it.
    """
    criteria = renderer.record.own_criteria or [_ANY_CRITERION]
    # After a cue, one more criterion costs a few tokens, and not a whole rubric.
    criteria = criteria[: _MOST_CUES if renderer.prompter.cue(criteria[0]) else 1]
    cases = [Case(_TASK, answer, criterion) for answer in _ANSWERS for criterion in criteria]
    results = level_masses(backend, renderer, cases[-1:] if last_only else cases, unwatched)
    with np.errstate(divide="ignore"):
        return [
            np.log([np.nan] if isinstance(masses, Verdict) else [masses[k] for k in sorted(masses)])
            for masses in results
        ]


def shift(found: Logprobs, exact: Logprobs) -> float:
    """How far the errors would move `expected` on average, as a share of the scale.

    A judge that is sure of the trial's cases would hide its errors. So each case's errors are
    applied to a verdict whose levels are all equally likely.

    Args:
        found: From `trial_logprobs`, in the faster precision.
        exact: The same, in the exact one.
    """
    weights = [np.exp(ours - theirs) for ours, theirs in zip(found, exact, strict=True)]
    places = [(np.linspace(0, 1, len(w)), w) for w in weights]
    return float(np.mean([abs(np.average(x, weights=w) - x.mean()) for x, w in places]))


def fault_of(faster: Backend, exact: Backend, renderer: Renderer) -> str | None:
    """Return why a faster backend may not stand in for an exact one, or None if it may.

    Args:
        faster: The model in the faster precision.
        exact: The same model in the exact one.
        renderer: The judge's renderer.
    """
    found = trial_logprobs(faster, renderer)
    if not (moved := shift(found, trial_logprobs(exact, renderer))) <= MOST_SHIFT:
        return f"it moves `expected` by {moved:.2g} of the scale"
    (alone,) = trial_logprobs(faster, renderer, last_only=True)
    if not np.allclose(alone, found[-1], rtol=0, atol=_SAME_LOGPROBS):
        return "a verdict depends on its batch"
    return None
