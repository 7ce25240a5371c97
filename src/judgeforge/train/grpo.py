"""`grpo`: a judge goes on training on its own thinking, rewarded for the people's score."""

import logging
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from tqdm.auto import tqdm
from trl import GRPOConfig

from judgeforge.backends.choose import vllm_is_usable
from judgeforge.backends.models import chat_frame, renderer_for, stop_tokens
from judgeforge.core.config import GrpoConfig
from judgeforge.core.errors import InputError, JudgeforgeError
from judgeforge.core.rating import Rating
from judgeforge.core.record import JudgeRecord
from judgeforge.core.renderer import Renderer
from judgeforge.data_prep.prepared import Prepared, open_prepared
from judgeforge.rewards import think_then_score
from judgeforge.rewards.think_score import MALFORMED
from judgeforge.train import memory
from judgeforge.train.budget import Budget
from judgeforge.train.grpo_trainer import TreeGrpoTrainer
from judgeforge.train.output import Output, training_output
from judgeforge.train.trainee import Trainee, find_trainee
from judgeforge.train.trl_common import OnBudget, on_one_device, run_settings, trainer_arguments

logger = logging.getLogger(__name__)

_TOKENIZED_AT_ONCE = 1024


def why_no_grpo(record: JudgeRecord) -> str | None:
    if record.is_plain:
        return "it is a plain chat model; make it a judge with `judgeforge sft` first"
    if "think" not in record.modes:
        return "its ratings had no comments, so it is fast only and has no thinking to reward"
    if record.output_format != "think":
        return "it answers in the [FEEDBACK] format; retrain it with sft.output_format=think"
    return None


def train_grpo(
    data: str | Path,
    judge: str | Path,
    out: str | Path,
    config: GrpoConfig | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Go on training `judge` with `think_then_score`, save it in `out`, and say how it went."""
    config, prepared = config or GrpoConfig(), open_prepared(data)
    trainee = find_trainee(str(judge), config, Path(out))
    if reason := why_no_grpo(trainee.record):
        raise InputError(f"GRPO cannot train {judge}: {reason}.")
    with training_output(
        Path(out), run_settings(trainee, prepared.fingerprint), overwrite
    ) as output:
        return output.result or _train(trainee, prepared, config, output)


def check_grpo_fits(data: Path, model: str, out: Path, config: GrpoConfig) -> None:
    """Refuse now a GRPO stage that could not run on the judge that `sft` is about to make."""
    prepared, trainee = open_prepared(data), find_trainee(model, config, out)
    ratings = _shuffled(prepared, config)
    if any(rating.explained for rating in ratings):
        renderer = renderer_for(trainee.record, trainee.tokenizer)
        _plan(trainee, config, _prompts(ratings, renderer, trainee.max_length, config)[2])


def _shuffled(data: Prepared, config: GrpoConfig) -> list[Rating]:
    ratings = data.ratings("train")
    random.Random(config.seed).shuffle(ratings)
    return ratings


class JudgeGrpoTrainer(OnBudget, TreeGrpoTrainer):
    """Counts flat groups, and stops a run in which all of them stay flat."""

    patience: int
    stopped: str | None = None

    def _calculate_rewards(self, *args: Any) -> torch.Tensor:
        rewards: torch.Tensor = super()._calculate_rewards(*args)
        groups = rewards.sum(1).view(-1, self.num_generations)
        flat = groups.amax(1) == groups.amin(1)
        self._metrics["train"]["flat_groups"].append(flat.float().mean().item())
        progress = self.budget.progress
        progress.add("groups", len(groups))
        progress.add("flat_groups", flat.sum().item())
        progress.add("reward", groups.mean(1).sum().item())
        streak = progress.counts.get("flat_steps", 0) + 1 if flat.all() else 0
        progress.counts["flat_steps"] = streak
        if streak >= self.patience:
            self.stopped = (
                f"for {streak:.0f} steps, all completions of a prompt earned the same reward "
                f"(lately {groups.mean().item():.2f} on average), which teaches nothing"
            )
            if progress.counts["reward"] == MALFORMED * progress.counts["groups"]:
                raise JudgeforgeError(
                    f"GRPO cannot learn: {self.stopped}. No completion closed its thinking and "
                    "gave a useful level. Train longer with sft, or raise grpo.max_new_tokens."
                )
            progress.steps = self.state.global_step + 1
        return rewards


def _train(trainee: Trainee, data: Prepared, config: GrpoConfig, output: Output) -> dict[str, Any]:
    record = trainee.record.changed(
        base_model=trainee.weights.model,
        base_revision=trainee.weights.revision,
        chat=trainee.record.chat or chat_frame(trainee.tokenizer),
        data_fingerprint=trainee.record.data_fingerprint or data.fingerprint,
    )
    renderer = renderer_for(record, trainee.tokenizer)
    ratings = _shuffled(data, config)
    prompts, too_long, longest = _prompts(ratings, renderer, trainee.max_length, config)
    prompts_per_step = min(config.prompts_per_step, len(prompts))
    checkpointing, groups_at_once, vllm_settings = _plan(trainee, config, longest)

    model = trainee.load()
    kernel = trainee.kernel_for(model)
    generation = model.generation_config
    generation.eos_token_id = sorted(stop_tokens(renderer, generation.eos_token_id))
    budget = Budget("grpo", config, len(prompts) // prompts_per_step)
    arguments = GRPOConfig(
        **trainer_arguments(trainee, output.folder, budget, checkpointing) | {"logging_steps": 1},
        learning_rate=config.learning_rate,
        num_generations=config.generations,
        per_device_train_batch_size=config.generations,  # one group, one tree
        gradient_accumulation_steps=prompts_per_step,
        max_completion_length=config.max_new_tokens,
        temperature=config.temperature,
        beta=config.beta,
        scale_rewards="none",  # a near miss should move the judge less than a wide one
        **vllm_settings,
    )
    trainer = JudgeGrpoTrainer(
        model=model,
        reward_funcs=think_then_score,
        args=on_one_device(arguments),
        train_dataset=Dataset.from_list(prompts),
        processing_class=trainee.tokenizer,
        kernel=kernel,
        encode=renderer.encode_many,
        groups_at_once=groups_at_once,
    )
    trainer.patience = config.patience
    trainer.use_budget(budget)
    trainer.train(resume_from_checkpoint=output.checkpoint)

    counts = budget.progress.counts
    if trainer.stopped:
        logger.warning("GRPO stopped early: %s.", trainer.stopped)
    elif counts["flat_groups"] == counts["groups"]:
        logger.warning("All completions of each prompt earned the same reward: nothing was learnt.")
    result = {
        "steps": trainer.state.global_step,
        "ratings_seen": round(counts["groups"]),
        "train_seconds": budget.progress.step_seconds,
        "mean_reward": counts["reward"] / counts["groups"],
        "flat_groups": counts["flat_groups"] / counts["groups"],
        "stopped": trainer.stopped,
        "too_long": too_long,
        "generator": "vllm" if vllm_settings else "transformers",
    }
    output.finish(result, trainee.stage(model, renderer, output.folder))
    return result


def _prompts(
    ratings: Sequence[Rating], renderer: Renderer, max_length: int, config: GrpoConfig
) -> tuple[list[dict[str, Any]], int, int]:
    """(as many rows as the run can use, how many were too long, the longest prompt kept)."""
    wanted = config.max_steps * config.prompts_per_step if config.max_steps else math.inf
    rows: list[dict[str, Any]] = []
    too_long = longest = 0
    for start in tqdm(range(0, len(ratings), _TOKENIZED_AT_ONCE), "prompts", delay=2, leave=False):
        batch = ratings[start : start + _TOKENIZED_AT_ONCE]
        texts = [renderer.text(rating.case) for rating in batch]
        for rating, text, tokens in zip(batch, texts, renderer.encode_many(texts), strict=True):
            if len(rows) >= wanted:
                return rows, too_long, longest
            if len(tokens) + config.max_new_tokens > max_length:
                too_long += 1
                continue
            longest, levels = max(longest, len(tokens)), rating.case.criterion.levels
            rows.append(
                {
                    "prompt": text,
                    "ground_truth": rating.mean,
                    "min_scores": levels[0],
                    "max_scores": levels[-1],
                }
            )
    if not rows:
        raise InputError(
            f"No prompt leaves grpo.max_new_tokens={config.max_new_tokens} within {max_length:,} "
            "tokens. Raise grpo.max_length."
        )
    return rows, too_long, longest


def _plan(trainee: Trainee, config: GrpoConfig, longest: int) -> tuple[bool, int, dict[str, Any]]:
    """(whether to checkpoint, groups generated at once, TRL's settings for a colocated vLLM)."""
    use = memory.footprint(trainee.shape, trainee.dtype, trainee.device, config.lora_rank)
    free, settings = memory.free_bytes(trainee.device), dict[str, Any]()
    use_vllm = vllm_is_usable() if config.use_vllm is None else config.use_vllm
    if use_vllm:
        import vllm  # noqa: F401  (its absence names the `vllm` extra)

        context = longest + config.max_new_tokens
        settings = {"use_vllm": True, "vllm_mode": "colocate", "vllm_max_model_length": context}
    if use_vllm and trainee.device.type == "cuda":
        total = torch.cuda.get_device_properties(trainee.device).total_memory
        taken = memory.vllm_bytes(trainee.shape, use, total, context)
        settings["vllm_gpu_memory_utilization"] = taken / total
        free -= taken
    group = longest + config.generations * config.max_new_tokens
    remedy = "a lower grpo.max_length, grpo.generations or grpo.max_new_tokens"
    remedy += ", or grpo.use_vllm=false" * use_vllm
    _, checkpointing = memory.plan_rows(
        use, free, group, group, config.activation_checkpointing, remedy
    )
    return checkpointing, max(1, use.generated_tokens(free) // group), settings
