"""`grpo`: a judge goes on training on its own thinking, rewarded for the people's score."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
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
from judgeforge.core.tokens import as_tokens
from judgeforge.data_prep.prepared import Prepared, open_prepared
from judgeforge.judge import Judge
from judgeforge.rewards import think_then_score
from judgeforge.rewards.think_score import MALFORMED
from judgeforge.train import memory
from judgeforge.train.budget import Budget
from judgeforge.train.grpo_prompts import candidates, fitting, hardest, reward_columns
from judgeforge.train.grpo_trainer import Anchor, TreeGrpoTrainer
from judgeforge.train.grpo_watch import Watch, best, has_fallen
from judgeforge.train.output import BEST, Output, training_output
from judgeforge.train.trainee import Trainee, find_trainee
from judgeforge.train.trl_common import OnBudget, on_one_device, run_settings, trainer_arguments
from judgeforge.trees.packing import Branch, next_token

logger = logging.getLogger(__name__)

_LONGEST_ROW = 32_768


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
    ratings = prepared.ratings("train")
    if any(rating.explained for rating in ratings):
        renderer = renderer_for(trainee.record, trainee.tokenizer)
        _plan(trainee, config, candidates(ratings, renderer, trainee.max_length, config).longest)


class JudgeGrpoTrainer(OnBudget, TreeGrpoTrainer):
    """Counts flat groups, and stops a run in which they stay flat or validation falls."""

    patience: int
    watch: Watch
    control: Any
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

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        checks = self.budget.progress.checks
        checks.append(self.watch.check(self.state.global_step, checks))
        metrics = {f"eval_{key}": checks[-1][key] or 0.0 for key in ("reward", "fast_rmse")}
        self.log(metrics)
        self.control.should_evaluate = False
        if has_fallen(checks) and not self.control.should_training_stop:
            self.stopped = f"validation has been worse since step {best(checks)['step']}"
            self.control.should_training_stop, self.control.should_save = True, False
        return metrics


def _train(trainee: Trainee, data: Prepared, config: GrpoConfig, output: Output) -> dict[str, Any]:
    parent = trainee.record
    fast_calibration = (parent.calibration or {}).get("fast")  # `think` mode is about to change
    record = parent.changed(
        base_model=trainee.weights.model,
        base_revision=trainee.weights.revision,
        chat=parent.chat or chat_frame(trainee.tokenizer),
        calibration=fast_calibration and {"fast": fast_calibration},
        data_fingerprint=parent.data_fingerprint or data.fingerprint,
    )
    renderer = renderer_for(record, trainee.tokenizer)
    pool = candidates(data.ratings("train"), renderer, trainee.max_length, config)
    validation = data.ratings("validation") if config.validations else []
    held = fitting(validation, renderer, trainee.max_length, config, config.validation_ratings)
    checkpointing, row_tokens, vllm_settings = _plan(trainee, config, pool.longest)

    model = trainee.load()
    kernel = trainee.kernel_for(model)
    as_judge = partial(trainee.as_judge, model, renderer, kernel, row_tokens, config.max_new_tokens)
    with as_judge() as judge:
        ratings, anchors = _choose(judge, renderer, pool.ratings, config, output)
    watch = Watch(model, held.ratings, as_judge, output.folder / BEST)
    prompts_per_step = min(config.prompts_per_step, len(ratings))
    validations = config.validations if held.ratings else 0
    budget = Budget("grpo", config, len(ratings) // prompts_per_step, validations)
    if validations and not output.checkpoint:
        budget.progress.checks.append(watch.check(0, []))

    generation = model.generation_config
    generation.eos_token_id = sorted(stop_tokens(renderer, generation.eos_token_id))
    arguments = GRPOConfig(
        **trainer_arguments(trainee, output.folder, budget, checkpointing) | {"logging_steps": 1},
        learning_rate=config.learning_rate or (2e-4 if trainee.is_small else 1e-5),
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
        train_dataset=Dataset.from_dict(
            {"prompt": [renderer.text(r.case) for r in ratings], **reward_columns(ratings)}
        ),
        processing_class=trainee.tokenizer,
        kernel=kernel,
        encode=renderer.encode_many,
        groups_at_once=max(1, row_tokens // _group_tokens(config, pool.longest)),
        anchors=anchors,
    )
    trainer.patience, trainer.watch = config.patience, watch
    trainer.use_budget(budget)
    trainer.train(resume_from_checkpoint=output.checkpoint)

    counts, checks = budget.progress.counts, budget.progress.checks
    if checks:
        watch.restore_best(checks)
        if best(checks)["step"] == 0:
            logger.warning("GRPO did not improve the judge on validation, so it is kept as it was.")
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
        "best_step": best(checks)["step"] if checks else None,
        "validation": checks,
        "too_long": pool.too_long,
        "generator": "vllm" if vllm_settings else "transformers",
    }
    renderer.record = record.changed(instructions=trainee.instructions_with(ratings))
    output.finish(result, trainee.stage(model, renderer, output.folder))
    return result


def _choose(
    judge: Judge, renderer: Renderer, pool: list[Rating], config: GrpoConfig, output: Output
) -> tuple[list[Rating], dict[bytes, Branch]]:
    """(the ratings to train on, the branches that hold their `fast` answers where they are)."""
    has_fast, cases = "fast" in judge.record.modes, [rating.case for rating in pool]
    with tqdm(total=len(pool), desc="finding misses", unit="row", delay=2, leave=False) as bar:
        verdicts = judge.uncalibrated().score_many(cases, progress=bar.update)
    chosen = output.remembered("prompts", hardest(pool, verdicts, config))
    anchors = {}
    for index in chosen if has_fast and config.fast_weight else ():
        form, shares = (
            renderer.fast_form(cases[index].criterion.levels),
            verdicts[index].probabilities,
        )
        if form.reader.first_tokens and shares:
            (prompt,) = renderer.prompts([cases[index]])
            anchor = Anchor(np.array(list(shares.values())), config.fast_weight)
            levels = as_tokens(form.reader.first_tokens)
            anchors[prompt.tobytes()] = next_token(form.ending.after(prompt), levels, anchor)
    return [pool[index] for index in chosen], anchors


def _group_tokens(config: GrpoConfig, prompt: int) -> int:
    return prompt + config.generations * config.max_new_tokens


def _plan(trainee: Trainee, config: GrpoConfig, longest: int) -> tuple[bool, int, dict[str, Any]]:
    """(whether to checkpoint, tokens generated at once, TRL's settings for a colocated vLLM)."""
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
    group = _group_tokens(config, longest)
    remedy = "a lower grpo.max_length, grpo.generations or grpo.max_new_tokens"
    remedy += ", or grpo.use_vllm=false" * use_vllm
    _, checkpointing = memory.plan_rows(
        use, free, group, group, config.activation_checkpointing, remedy
    )
    return checkpointing, min(use.generated_tokens(free), _LONGEST_ROW), settings
