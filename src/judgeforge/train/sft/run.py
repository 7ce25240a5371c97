"""`sft`: train a LoRA judge on prepared ratings. `_train` lists the stages."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from judgeforge.backends.models import renderer_for
from judgeforge.core.config import SftConfig
from judgeforge.core.result import JsonResult
from judgeforge.core.verdict import Mode
from judgeforge.data_prep.prepared import Prepared, open_prepared
from judgeforge.judging.judge import Judge
from judgeforge.storage import kinds
from judgeforge.storage.destination import Destination
from judgeforge.storage.store import digest
from judgeforge.train import fsdp
from judgeforge.train.compatibility import check_overrides
from judgeforge.train.output import TrainingOutput, training_output
from judgeforge.train.sft.branches import BranchMaker
from judgeforge.train.sft.epochs import Epochs, read_fake_answers
from judgeforge.train.sft.loss import standing_weights
from judgeforge.train.sft.plan import plan_sft, sample_branches
from judgeforge.train.sft.preflight import check_tokens, small_tree
from judgeforge.train.sft.record import new_record
from judgeforge.train.sft.trainer import TreeSftTrainer
from judgeforge.train.trainee import Trainee, find_trainee
from judgeforge.train.trl_common import run_settings
from judgeforge.train.validation_fits import fit_on_validation

logger = logging.getLogger(__name__)

_FEWEST_TO_CALIBRATE_ON = 256


@dataclass(frozen=True)
class SftResult(JsonResult):
    """How a run of `sft` went. `result.steps` can also be read as `result["steps"]`.

    Args:
        steps: The optimiser steps that were taken.
        ratings_seen: The ratings and pairs that were trained on. Each counts again in each epoch.
        tokens: The tokens that went through the model. A shared token counts once.
        mean_context: The mean number of tokens that a token attended to.
        train_seconds: The time spent packing rows and taking steps, without validation.
        too_long: How many `ratings` and `comments` were left out for passing `max_length`.
        modes: The modes that the judge can answer in.
        attention: The attention kernel, or `flat` if the samples shared no tokens.
        precision: The type of the base model's weights, `float32` or `bfloat16`.
        row_tokens: The length up to which rows were packed.
        best_step: The step whose weights were kept, or None if there was no validation.
        validation_loss: The loss at that step, or None if there was no validation.
        calibrated_on: The ratings that `fast` mode was calibrated on, or 0 if it was not.
    """

    steps: int
    ratings_seen: int
    tokens: int
    mean_context: float
    train_seconds: float
    too_long: dict[str, int]
    modes: list[Mode]
    attention: str
    precision: str
    row_tokens: int
    best_step: int | None
    validation_loss: float | None
    calibrated_on: int


def train_sft(
    data: str | Path,
    model: str | Path,
    out: str | Path,
    config: SftConfig | None = None,
    *,
    overwrite: bool = False,
) -> SftResult:
    """Train a judge with LoRA, and save it.

    The same call resumes a run that was interrupted, and returns at once if the run is finished.

    Args:
        data: The folder that `prepare` wrote.
        model: The folder or hub id of a chat model, or of a judge to train further.
        out: The folder to save the judge in.
        config: The settings. None stands for the defaults.
        overwrite: Whether to replace a run with other settings, or other files in the way.
    """
    check_overrides(TreeSftTrainer)
    config, prepared = config or SftConfig(), open_prepared(data)
    trainee = find_trainee(str(model), config)
    fakes = read_fake_answers(config.fake_answers)
    settings = run_settings(trainee, prepared.fingerprint)
    settings |= {"template": prepared.template, "fake_answers": digest(fakes) if fakes else None}
    destination = Destination(kinds.SFT, Path(out), [model, trainee.weights.model], overwrite)
    with training_output(destination, settings) as output:
        return output.earlier_result(SftResult) or _train(trainee, prepared, fakes, config, output)


def _train(
    trainee: Trainee, data: Prepared, fakes: list[str], config: SftConfig, output: TrainingOutput
) -> SftResult:
    # 1. Fix the judge's prompt, and how a rating becomes token sequences.
    ratings, validation = data.ratings("train"), data.ratings("validation")
    renderer = renderer_for(new_record(trainee, data, ratings, config), trainee.tokenizer)
    held = standing_weights(ratings, config.rank_weight)
    maker = BranchMaker(renderer, trainee.max_length, config.think_weight, config.soft_labels, held)

    # 2. Plan rows that fit in memory, so that a run that cannot fit stops before loading weights.
    sample = sample_branches(ratings, maker)
    plan = plan_sft(trainee, config, sample, output)

    # 3. Load the model, and choose its attention kernel by a trial on real ratings.
    trial_row = small_tree(ratings, sample.shortest, maker)
    loaded = trainee.load_for_training(trial_row, qlora=config.qlora)
    share = loaded.kernel is not None

    # 4. Pack ratings and fake answers into rows, and check that the loss is on the right tokens.
    epochs = Epochs(ratings, maker, plan, config, share, fakes)
    check_tokens(epochs.rows(0)[0], renderer)

    # 5. Train. The trainer ends with the weights that had the lowest validation loss.
    validation_rows = maker.rows(validation, config.seed, plan.row_tokens, share)
    trainer = TreeSftTrainer(loaded, config, plan, epochs, validation_rows, output.folder)
    trainer.train(resume_from_checkpoint=output.checkpoint)
    progress = trainer.schedule.progress
    ratings_seen = round(progress.counts["ratings"])

    # 6. Calibrate `fast` mode and the answer gate on validation ratings.
    if config.calibrate and config.qlora:
        logger.info("It is served on the full base, so calibrate it with `judgeforge calibrate`.")
    calibrates = config.calibrate and not config.qlora and validation
    count = max(_FEWEST_TO_CALIBRATE_ON, ratings_seen // 4) if calibrates else 0
    with fsdp.gathered(loaded.model), loaded.as_runner(renderer, plan.row_tokens) as runner:
        judge = Judge(renderer.record, runner)
        calibration, gate = fit_on_validation(judge, validation or ratings, count)
    calibrations = calibration and {"fast": calibration}
    renderer.record = renderer.record.changed(calibration=calibrations, answer_gate=gate)

    # 7. Save the judge.
    result = SftResult(
        steps=trainer.state.global_step,
        ratings_seen=ratings_seen,
        tokens=round(progress.counts["tokens"]),
        mean_context=progress.counts["attended"] / progress.counts["tokens"],
        train_seconds=epochs.seconds + progress.step_seconds,
        too_long=epochs.too_long,
        modes=list(renderer.record.modes),
        attention=loaded.kernel or "flat",
        precision=str(trainee.dtype).removeprefix("torch."),
        row_tokens=plan.row_tokens,
        best_step=trainer.state.best_global_step,
        validation_loss=trainer.state.best_metric,
        calibrated_on=calibration.ratings if calibration else 0,
    )
    with fsdp.gathered(loaded.model):
        output.finish(result, partial(loaded.save_judge, renderer))
    return result
