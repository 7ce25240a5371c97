"""`judge_reward`: a reward in one line."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from judgeforge.core.errors import InputError
from judgeforge.core.sources import is_url
from judgeforge.core.verdict import Mode
from judgeforge.judge import Judge
from judgeforge.rewards.objective import Gate, Objective, Term
from judgeforge.rewards.reward import JudgeReward

logger = logging.getLogger(__name__)

_PLACE_IT = (
    "Give the `url` of a vLLM server that runs it (`judgeforge export` prints the command), or "
    "name a `device` for it, such as cpu or cuda:1."
)


def judge_reward(
    judge: Judge | str | Path,
    criteria: Term | Iterable[Term] | Mapping[Term, float] | None = None,
    *,
    gates: Iterable[Gate | Term] = (),
    length_limits: tuple[int, int] | None = None,
    mode: Mode | None = None,
    thinks: bool | None = None,
    retry_seconds: float = 20.0,
    max_failures: float = 0.2,
    **loading: Any,
) -> JudgeReward:
    """A reward function for TRL, which gives 0 to 1.

    `criteria` are criteria and Python rules, or a mapping of them to weights. Without any, a
    row's own columns name them, or else the judge does. `length_limits` are in characters.
    `loading` goes to `Judge.load`.
    """
    if not isinstance(judge, Judge):
        if not (is_url(str(judge)) or loading.get("url") or loading.get("device")):
            raise InputError(f"The judge would be loaded onto the policy's card. {_PLACE_IT}")
        loading = {"retries": 1, "timeout": 120.0, **loading}
        judge = Judge.load(judge, **loading)
    elif loading:
        raise InputError(f"{', '.join(loading)}: not an option for a judge that is loaded.")
    if not judge.is_served and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        if judge.device is None:
            raise InputError(f"Each process has loaded its own copy of the judge. {_PLACE_IT}")
        logger.warning("Each process has its own copy of the judge on %s.", judge.device)
    objective = Objective(judge.record, criteria, gates, length_limits)
    return JudgeReward(judge, objective, mode, thinks, retry_seconds, max_failures)
