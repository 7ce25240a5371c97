"""`grpo`: train a judge on its own thinking, with a reward for reaching the people's score.

`_train` lists the stages.
"""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from judgeforge.backends.models import renderer_for
from judgeforge.core.config import GrpoConfig
from judgeforge.core.errors import InputError
from judgeforge.core.rating import Rating, instruction_digests, labelling_models
from judgeforge.core.record import JudgeRecord
from judgeforge.core.result import JsonResult
from judgeforge.data_prep.prepared import Prepared, open_prepared
from judgeforge.judging.judge import Judge
from judgeforge.prompts.chat_template import training_frame
from judgeforge.storage import kinds
from judgeforge.storage.destination import Destination
from judgeforge.storage.training_run import BEST
from judgeforge.train import fsdp
from judgeforge.train.compatibility import check_overrides
from judgeforge.train.grpo.plan import fitting_prompts, plan_grpo, training_prompts
from judgeforge.train.grpo.trainer import JudgeGrpoTrainer
from judgeforge.train.grpo.validation import MOST_RATINGS, ValidationResult, Validator, best
from judgeforge.train.output import TrainingOutput, training_output
from judgeforge.train.trainee import Trainee, find_trainee
from judgeforge.train.trl_common import run_settings
from judgeforge.train.validation_fits import fit_on_validation

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GrpoResult(JsonResult):
    """How a run of `grpo` went. `result.steps` can also be read as `result["steps"]`.

    Args:
        steps: The optimiser steps that were taken.
        ratings_seen: The prompts that were trained on, each with one group of completions.
        train_seconds: The time spent in steps, without validation.
        mean_reward: The mean reward of all sampled completions.
        flat_groups: The share of the groups whose completions all earned the same reward.
        stopped: Why the run stopped early, or None if it did not.
        best_step: The step whose weights were kept, or None if there was no validation. 0 means
            that the judge was kept as it was.
        validation: Each validation's result, in order.
        validation_ratings: How many ratings each validation used.
        too_long: How many ratings were passed over because they left no room to think.
        generator: What sampled the completions.
    """

    steps: int
    ratings_seen: int
    train_seconds: float
    mean_reward: float
    flat_groups: float
    stopped: str | None
    best_step: int | None
    validation: list[ValidationResult]
    validation_ratings: int
    too_long: int
    generator: Literal["vllm", "transformers"]


def train_grpo(
    data: str | Path,
    judge: str | Path,
    out: str | Path,
    config: GrpoConfig | None = None,
    *,
    overwrite: bool = False,
) -> GrpoResult:
    """Train a judge further with the reward `think_then_score`, and save it.

    The same call resumes a run that was interrupted, and returns at once if the run is finished.

    Args:
        data: The folder that `prepare` wrote.
        judge: The folder or hub id of a judge that has `think` mode.
        out: The folder to save the new judge in.
        config: The settings. None stands for the defaults.
        overwrite: Whether to replace a run with other settings, or other files in the way.
    """
    check_overrides(JudgeGrpoTrainer)
    config, prepared = config or GrpoConfig(), open_prepared(data)
    trainee = find_trainee(str(judge), config)
    if reason := why_no_grpo(trainee.record):
        raise InputError(f"GRPO cannot train {judge}: {reason}.")
    inherited = hashlib.sha256(trainee.record.model_dump_json(include={"calibration"}).encode())
    settings = run_settings(trainee, prepared.fingerprint)
    settings |= {"calibration": inherited.hexdigest()[:16]}
    destination = Destination(kinds.GRPO, Path(out), [judge, trainee.weights.model], overwrite)
    with training_output(destination, settings) as output:
        return output.earlier_result(GrpoResult) or _train(trainee, prepared, config, output)


def _train(
    trainee: Trainee, data: Prepared, config: GrpoConfig, output: TrainingOutput
) -> GrpoResult:
    # 1. Find the ratings whose prompts leave room to think.
    record, max_length = _new_record(trainee, data), trainee.max_length
    renderer = renderer_for(record, trainee.tokenizer)
    pool = training_prompts(data.ratings("train"), renderer, max_length, config)
    validation = data.ratings("validation") if config.validations else []
    most = config.validation_ratings or MOST_RATINGS
    validation = fitting_prompts(validation, renderer, max_length, config, most).ratings

    # 2. Plan the memory, so that a run that cannot fit stops before loading weights.
    plan = plan_grpo(trainee, config, pool.longest)

    # 3. Load the judge, and choose its attention kernel.
    loaded = trainee.load_for_training()

    # 4. Train, with a validation before the first step and others along the way.
    best_folder = output.folder / BEST
    validator = Validator(loaded, renderer, plan.tokens_at_once, validation, config, best_folder)
    trainer = JudgeGrpoTrainer(loaded, renderer, config, plan, pool.ratings, validator, output)
    trainer.train(resume_from_checkpoint=output.checkpoint)

    # 5. Go back to the weights that validated best, and fit the calibration and the gate to them.
    kept = best(trainer.validation_results) if trainer.validation_results else None
    if kept:
        validator.restore(kept)
    if kept and kept.step == 0:
        logger.warning("GRPO did not improve the judge on validation, so it is kept as it was.")
        record = record.changed(calibration=trainee.record.calibration)
    else:
        with fsdp.gathered(loaded.model), loaded.as_runner(renderer, plan.tokens_at_once) as runner:
            record = _refitted(Judge(record, runner), data.ratings("validation") or pool.ratings)

    # 6. Say how it went, and save the judge.
    counts = trainer.schedule.progress.counts
    result = GrpoResult(
        steps=trainer.state.global_step,
        ratings_seen=round(counts["groups"]),
        train_seconds=trainer.schedule.progress.step_seconds,
        mean_reward=counts["reward"] / counts["groups"],
        flat_groups=counts["flat_groups"] / counts["groups"],
        stopped=trainer.stopped,
        best_step=kept.step if kept else None,
        validation=trainer.validation_results,
        validation_ratings=len(trainer.validator.ratings),
        too_long=pool.too_long,
        generator="vllm" if plan.vllm_settings else "transformers",
    )
    if result.stopped:
        logger.warning("GRPO stopped early: %s.", result.stopped)
    elif result.flat_groups == 1:
        logger.warning(
            "Each prompt's completions all earned the same reward, which teaches nothing."
        )
    renderer.record = record.changed(
        instructions=trainee.instructions_with(pool.ratings),
        model_labelled_by=labelling_models(pool.ratings, record.model_labelled_by),
    )
    with fsdp.gathered(loaded.model):
        output.finish(result, partial(loaded.save_judge, renderer))
    return result


def _refitted(judge: Judge, ratings: Sequence[Rating]) -> JudgeRecord:
    """Fit the gate again, and `fast` mode's calibration if it came from these same ratings.

    A calibration to another group of raters is the user's own choice, and so it stays.
    """
    record, known = judge.record, set(instruction_digests(rating.case for rating in ratings))
    old = (record.calibration or {}).get("fast")
    count = old.ratings if old and known.issuperset(old.instructions) else 0
    calibration, gate = fit_on_validation(judge.uncalibrated(), ratings, count)
    calibrations = {"fast": calibration.over(old)} if calibration else record.calibration
    return record.changed(calibration=calibrations, answer_gate=gate)


def why_no_grpo(record: JudgeRecord) -> str | None:
    """Return why GRPO cannot train a model, as the end of a sentence, or None if it can.

    Args:
        record: The model's record.
    """
    if record.is_plain:
        return "it is a plain chat model; make it a judge with `judgeforge sft` first"
    if "think" not in record.modes:
        return "its ratings had no comments, so it is fast only and has no thinking to reward"
    if record.output_format != "think":
        return "it answers in the [FEEDBACK] format; retrain it with sft.output_format=think"
    return None


def _new_record(trainee: Trainee, data: Prepared) -> JudgeRecord:
    """Return the parent's record without the calibration of `think` mode, which GRPO changes."""
    parent = trainee.record
    fast_calibration = (parent.calibration or {}).get("fast")
    return parent.changed(
        base_model=trainee.weights.model,
        base_revision=trainee.weights.revision,
        chat=parent.chat or training_frame(trainee.tokenizer),
        calibration=fast_calibration and {"fast": fast_calibration},
        data_fingerprint=parent.data_fingerprint or data.fingerprint,
    )
