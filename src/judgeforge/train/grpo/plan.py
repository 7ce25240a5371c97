"""Planning a run of `grpo`: which prompts leave room to think, and what fits in memory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
from tqdm.auto import tqdm

from judgeforge.backends.choose import vllm_is_usable
from judgeforge.backends.models import renderer_for
from judgeforge.core.config import GrpoConfig
from judgeforge.core.errors import InputError
from judgeforge.core.rating import Rating
from judgeforge.data_prep.prepared import open_prepared
from judgeforge.prompts.renderer import Renderer
from judgeforge.train import memory
from judgeforge.train.trainee import Trainee, find_trainee

_TOKENIZED_AT_ONCE = 1024
_MOST_TOKENS_AT_ONCE = 32_768


@dataclass(frozen=True)
class PromptPool:
    """Ratings whose prompts leave room for `max_new_tokens` of thinking.

    Args:
        ratings: The ratings, shuffled by the run's seed.
        too_long: How many ratings were passed over while these were found.
        longest: The tokens in the longest prompt.
    """

    ratings: list[Rating]
    too_long: int
    longest: int


@dataclass(frozen=True)
class GrpoPlan:
    """How a run of `grpo` fits in memory.

    Args:
        checkpointing: Whether activations are recomputed in the backward pass, to save memory.
        row_tokens: The most tokens in a backward pass: a prompt with all of its completions.
        tokens_at_once: The most tokens of prompts and completions that are generated together.
        vllm_settings: TRL's settings for a colocated vLLM. It is empty if vLLM is not used.
    """

    checkpointing: bool
    row_tokens: int
    tokens_at_once: int
    vllm_settings: dict[str, Any]

    @property
    def groups_at_once(self) -> int:
        """How many prompts are generated together, each with all of its completions."""
        return max(1, self.tokens_at_once // self.row_tokens)


def fitting_prompts(
    ratings: Sequence[Rating], renderer: Renderer, max_length: int, config: GrpoConfig, wanted: int
) -> PromptPool:
    """Shuffle the ratings, and take the first whose prompts leave room to think.

    Args:
        ratings: The ratings to choose from. Those with no votes to reward are skipped.
        renderer: Writes and tokenizes the judge's prompts.
        max_length: The most tokens in a prompt with its completion.
        config: The settings, which give the seed and `max_new_tokens`.
        wanted: The most ratings to take.
    """
    ratings = [rating for rating in ratings if rating.votes]
    shuffled = Random(config.seed).sample(ratings, len(ratings))
    kept: list[Rating] = []
    too_long = longest = 0
    for start in tqdm(range(0, len(ratings), _TOKENIZED_AT_ONCE), "prompts", delay=2, leave=False):
        batch = shuffled[start : start + _TOKENIZED_AT_ONCE]
        for rating, tokens in zip(batch, renderer.prompts([r.case for r in batch]), strict=True):
            if len(kept) >= wanted:
                return PromptPool(kept, too_long, longest)
            if len(tokens) + config.max_new_tokens > max_length:
                too_long += 1
            else:
                kept.append(rating)
                longest = max(longest, len(tokens))
    return PromptPool(kept, too_long, longest)


def training_prompts(
    ratings: Sequence[Rating], renderer: Renderer, max_length: int, config: GrpoConfig
) -> PromptPool:
    """Take as many fitting ratings as the run can use, or raise `InputError` if none fits.

    Args:
        ratings: The training ratings.
        renderer: Writes and tokenizes the judge's prompts.
        max_length: The most tokens in a prompt with its completion.
        config: The settings. A limit in steps also limits the ratings.
    """
    if not any(rating.votes for rating in ratings):
        raise InputError(
            "GRPO rewards a score that is near people's, and pairs have none. Use sft."
        )
    wanted = (config.max_steps or 0) * config.prompts_per_step * config.candidates or len(ratings)
    pool = fitting_prompts(ratings, renderer, max_length, config, wanted)
    if not pool.ratings:
        raise InputError(
            f"No prompt leaves grpo.max_new_tokens={config.max_new_tokens} within "
            f"{max_length:,} tokens. Raise grpo.max_length."
        )
    return pool


def plan_grpo(trainee: Trainee, config: GrpoConfig, longest: int) -> GrpoPlan:
    """Plan a run, or raise `InputError` if a prompt with its completions cannot fit in memory.

    Args:
        trainee: The judge to train.
        config: The settings.
        longest: The tokens in the longest prompt.
    """
    footprint, free, settings = trainee.footprint(), trainee.free_bytes(), dict[str, Any]()
    use_vllm = vllm_is_usable() if config.use_vllm is None else config.use_vllm
    if use_vllm:
        import vllm  # noqa: F401  (its absence names the `vllm` extra)

        context = longest + config.max_new_tokens
        settings = {"use_vllm": True, "vllm_mode": "colocate", "vllm_max_model_length": context}
    if use_vllm and trainee.device.type == "cuda":
        total = torch.cuda.get_device_properties(trainee.device).total_memory
        taken = memory.vllm_bytes(trainee.shape, footprint, total, context)
        settings["vllm_gpu_memory_utilization"] = taken / total
        free -= taken
    group_tokens = longest + config.generations * config.max_new_tokens
    remedy = "a lower grpo.max_length, grpo.generations or grpo.max_new_tokens"
    remedy += ", or grpo.use_vllm=false" if use_vllm else ""
    _, checkpointing = memory.plan_rows(
        footprint, free, group_tokens, group_tokens, config.activation_checkpointing, remedy
    )
    tokens_at_once = min(footprint.generated_tokens(free), _MOST_TOKENS_AT_ONCE)
    return GrpoPlan(checkpointing, group_tokens, tokens_at_once, settings)


def needs_checkpointing(trainee: Trainee, config: GrpoConfig) -> bool:
    """Whether samples of `max_length` need activation checkpointing to fit in memory.

    Args:
        trainee: The model to train.
        config: The settings.

    Raises:
        InputError: They do not fit at all.
    """
    longest = max(1, trainee.max_length - config.max_new_tokens)
    return plan_grpo(trainee, config, longest).checkpointing


def check_grpo_fits(data: Path, model: str, config: GrpoConfig) -> None:
    """Raise `InputError` before `sft` runs, if GRPO could not then run on the judge it makes.

    Args:
        data: The folder that `prepare` wrote.
        model: The folder or hub id of the model that `sft` will start from.
        config: GRPO's settings.
    """
    prepared, trainee = open_prepared(data), find_trainee(model, config)
    ratings = prepared.ratings("train")
    if not any(rating.explained for rating in ratings):
        return  # the judge will have no `think` mode, so GRPO will be skipped
    renderer, max_length = renderer_for(trainee.record, trainee.tokenizer), trainee.max_length
    # The prompts are all tokenized only if the longest that is allowed would not fit.
    with suppress(InputError):
        needs_checkpointing(trainee, config)
        if fitting_prompts(ratings, renderer, max_length, config, wanted=1).ratings:
            return
    plan_grpo(trainee, config, training_prompts(ratings, renderer, max_length, config).longest)
