"""One step of GRPO on a judge.

1. Score several candidate ratings for each prompt of the step, and draw the ones that the judge
   gets most wrong.
2. Sample a group of completions for each prompt, and reward them with `think_then_score`.
3. Count the flat groups, whose completions all earned the same reward and so teach nothing.
4. Update the adapter towards the completions that beat their group's mean. TRL does this.
5. In the same update, rehearse one rating for each group in `fast` mode.
6. If the schedule says so, validate.

The run stops early if its groups stay flat, or if validation falls.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import wraps
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from trl import GRPOConfig
from typing_extensions import override

from judgeforge.core.config import GrpoConfig
from judgeforge.core.errors import JudgeforgeError
from judgeforge.core.rating import Rating
from judgeforge.core.verdict import Verdict
from judgeforge.judging.judge import Judge
from judgeforge.prompts.chat_template import stop_tokens
from judgeforge.prompts.renderer import Renderer
from judgeforge.rewards import think_then_score
from judgeforge.rewards.think_score import MALFORMED
from judgeforge.train import distributed, fsdp
from judgeforge.train.compatibility import require_attributes
from judgeforge.train.grpo.plan import GrpoPlan
from judgeforge.train.grpo.rehearsal import Rehearsal
from judgeforge.train.grpo.validation import ValidationResult, Validator, best, has_fallen
from judgeforge.train.module_walks import clip_gradients, skip_module_walks
from judgeforge.train.output import TrainingOutput
from judgeforge.train.schedule import Schedule
from judgeforge.train.sharing import Sharing
from judgeforge.train.trainee import LoadedModel
from judgeforge.train.tree_grpo import TreeGRPOTrainer
from judgeforge.train.trl_common import OnSchedule, on_one_device, trainer_arguments

_LEAST_MISS = 1e-3  # so that a judge that is right throughout still gets its prompts
# The limit on the mean gap between vLLM's log-probabilities and the trainer's, for each token.
# Rounding in bfloat16 stays well below it, and stale weights in vLLM pass it.
_MAX_SAMPLER_GAP = 0.25
_REHEARSAL_WEIGHT = 0.3  # next to 1 for GRPO's own loss


class JudgeGrpoTrainer(OnSchedule, TreeGRPOTrainer):
    """Trains a judge's thinking on the ratings that it gets wrong.

    Args:
        loaded: The judge to train.
        renderer: Writes its prompts.
        config: The settings.
        plan: How the run fits in memory.
        ratings: The training ratings, already shuffled.
        validator: Measures the judge. If it has no ratings, the run does not validate.
        output: The run's folder.

    Attributes:
        control: transformers' flags for what the training loop does next.
        stopped: Why the run stopped early, or None if it did not.
    """

    control: Any
    stopped: str | None = None

    def __init__(
        self,
        loaded: LoadedModel,
        renderer: Renderer,
        config: GrpoConfig,
        plan: GrpoPlan,
        ratings: Sequence[Rating],
        validator: Validator,
        output: TrainingOutput,
    ) -> None:
        self._loaded, self._renderer, self._config = loaded, renderer, config
        self._plan, self._ratings, self.validator = plan, ratings, validator
        self._rehearsal = Rehearsal(loaded, renderer, ratings, plan.row_tokens)
        self._to_rehearse: list[Rating] = []

        # TRL's data set has a slot for each prompt, which lists the indices of its candidates.
        count, size = len(ratings), config.candidates
        slots = [list(range(start, min(start + size, count))) for start in range(0, count, size)]
        per_step = output.remembered(
            "prompts", lambda: distributed.round_up_step(min(config.prompts_per_step, len(slots)))
        )
        slots += [slots[n % len(slots)] for n in range(per_step - len(slots))]
        validations = config.validations if validator.ratings else 0
        schedule = Schedule("grpo", config, len(slots) // per_step, validations)
        if validations:
            self._start_validating(schedule, schedule.max_steps * per_step, output)

        trainee, generation = loaded.trainee, loaded.model.generation_config
        generation.eos_token_id = sorted(stop_tokens(renderer, generation.eos_token_id))
        common = trainer_arguments(trainee, output.folder, schedule, plan.checkpointing)
        arguments = GRPOConfig(
            **common | {"logging_steps": 1},
            learning_rate=config.learning_rate or (5e-5 if trainee.is_small else 1e-5),
            num_generations=config.generations,
            per_device_train_batch_size=config.generations,  # one group is one tree
            gradient_accumulation_steps=distributed.per_process(per_step, "prompts"),
            max_completion_length=config.max_new_tokens,
            temperature=config.temperature,
            beta=config.beta,
            scale_rewards="none",  # a near miss should move the judge less than a wide one
            **plan.vllm_settings,
        )
        super().__init__(
            model=loaded.model,
            reward_funcs=_reward_for(renderer),
            args=on_one_device(arguments),
            train_dataset=Dataset.from_dict({"prompt": [""] * len(slots), "candidates": slots}),
            processing_class=trainee.tokenizer,
        )
        require_attributes(self, "_metrics")
        skip_module_walks(self.model)
        self.use_schedule(schedule)

    @property
    def validation_results(self) -> list[ValidationResult]:
        """The run's validations so far, with those from before it was resumed."""
        return [ValidationResult(**saved) for saved in self.schedule.progress.validation_results]

    def _start_validating(self, schedule: Schedule, prompts: int, output: TrainingOutput) -> None:
        """Settle how many ratings to validate on, and measure the judge before any training."""
        started, whole = time.monotonic(), self.validator
        count = output.remembered("validated", lambda: whole.affordable_ratings(prompts))
        self.validator = replace(whole, ratings=whole.ratings[:count])
        if not output.checkpoint:
            schedule.progress.validation_results.append(asdict(self.validator.validate(0, [])))
            schedule.progress.seconds = time.monotonic() - started

    def _plan_sharing(self) -> Sharing:
        """The kernel was chosen when the judge was loaded, and its settings leave all shareable."""
        at_once = self._plan.groups_at_once * self.num_generations
        return Sharing(self._loaded.kernel, True, not self.use_vllm, True, at_once)

    @override
    def _tokenize_prompts(self, prompts: list[str]) -> tuple[list[list[int]], None]:
        distinct = list(dict.fromkeys(prompts))
        tokens = dict(zip(distinct, self._renderer.encode_many(distinct), strict=True))
        return [tokens[prompt].tolist() for prompt in prompts], None

    @override
    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> Any:
        slots = [row["candidates"] for row in inputs[:: self.num_generations]]
        if "fast" in self._renderer.record.modes:
            self._to_rehearse = [self._ratings[slot[0]] for slot in slots]
        with fsdp.gathered(self.model):
            chosen = self._choose_ratings(slots)
            rows = [self._columns(rating) for rating in chosen]
            repeated = [dict(row) for row in rows for _ in range(self.num_generations)]
            return super()._generate_and_score_completions(repeated)

    def _choose_ratings(self, slots: list[list[int]]) -> list[Rating]:
        """Draw one rating for each slot, from the candidates of all of the slots."""
        candidates = [self._ratings[index] for slot in slots for index in slot]
        if len(candidates) == len(slots):
            return candidates
        with self._loaded.as_runner(self._renderer, self._plan.tokens_at_once) as runner:
            judge = Judge(self._renderer.record, runner, self._config.max_new_tokens)
            verdicts = judge.uncalibrated().score_many([rating.case for rating in candidates])
        return hardest(candidates, verdicts, len(slots), [self._config.seed, *slots[0]])

    def _columns(self, rating: Rating) -> dict[str, Any]:
        """Return the prompt, and the columns that TRL passes on to `think_then_score`."""
        levels = rating.case.criterion.levels
        return {
            "prompt": self._renderer.text(rating.case),
            "ground_truth": rating.mean,
            "min_scores": levels[0],
            "max_scores": levels[-1],
            "levels": list(levels),
        }

    @override
    def _calculate_rewards(self, *args: Any) -> torch.Tensor:
        rewards: torch.Tensor = super()._calculate_rewards(*args)  # (completions, reward functions)
        groups = rewards.sum(1).view(-1, self.num_generations)  # (prompts, generations)
        flat = groups.amax(1) == groups.amin(1)  # (prompts,)
        self._metrics["train"]["flat_groups"].append(flat.float().mean().item())
        progress = self.schedule.progress
        progress.add("groups", len(groups))
        progress.add("flat_groups", flat.sum().item())
        progress.add("reward", groups.mean(1).sum().item())
        streak = progress.counts.get("flat_steps", 0) + 1 if flat.all() else 0
        progress.counts["flat_steps"] = streak
        if streak >= self._config.patience:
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

    @override
    def training_step(self, model: Any, *args: Any, **kwargs: Any) -> Any:
        """Add a rehearsal's gradient to a group's. Its own backward pass takes no more memory."""
        loss = super().training_step(model, *args, **kwargs)
        if self._to_rehearse:
            seed = self._config.seed + self.state.global_step
            with self.accelerator.autocast():
                rehearsed = self._rehearsal.loss(model, self._to_rehearse.pop(), seed)
            groups = self.args.gradient_accumulation_steps
            self.accelerator.backward(_REHEARSAL_WEIGHT * rehearsed / groups)
        return loss

    @override
    def _clip_grad_norm(self, model: Any) -> Any:
        return clip_gradients(self)

    @override
    def _compute_loss(self, model: Any, inputs: Any) -> torch.Tensor:
        """Return TRL's loss, or raise if vLLM is sampling from other weights than the trainer's."""
        loss: torch.Tensor = super()._compute_loss(model, inputs)
        gaps = self._metrics["train"].get("sampling/sampling_logp_difference/mean")
        if gaps and gaps[-1] > _MAX_SAMPLER_GAP:
            raise JudgeforgeError(
                f"vLLM's log-probabilities are off the trainer's by {gaps[-1]:.2f} a token, so it "
                "does not sample from the weights being trained. Use grpo.use_vllm=false."
            )
        return loss

    @override
    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        with fsdp.gathered(self.model):
            result = self.validator.validate(self.state.global_step, self.validation_results)
        self.schedule.progress.validation_results.append(asdict(result))
        metrics = {"eval_reward": result.reward, "eval_fast_rmse": result.fast_rmse or 0.0}
        self.log(metrics)
        self.control.should_evaluate = False
        results = self.validation_results
        if has_fallen(results) and not self.control.should_training_stop:
            self.stopped = f"validation has been worse since step {best(results).step}"
            self.control.should_training_stop, self.control.should_save = True, False
        return metrics


def hardest(
    ratings: Sequence[Rating], verdicts: Sequence[Verdict], count: int, seed: Sequence[int]
) -> list[Rating]:
    """Draw ratings without replacement, in proportion to the judge's expected miss on each.

    Taking only the very worst would take mostly the raters' own slips.

    Args:
        ratings: The candidates.
        verdicts: The judge's verdict on each candidate.
        count: How many to draw.
        seed: The seed of the draw.
    """
    misses = np.array(list(map(_expected_miss, ratings, verdicts))) + _LEAST_MISS
    drawn = np.random.default_rng(seed).choice(len(ratings), count, False, misses / misses.sum())
    return [ratings[index] for index in drawn]


def _expected_miss(rating: Rating, verdict: Verdict) -> float:
    """The miss is a share of the scale, so a failed verdict counts as 1."""
    if verdict.score is None:
        return 1.0
    shares = verdict.probabilities or {verdict.score: 1.0}
    return sum(p * rating.miss(level) for level, p in shares.items())


def _reward_for(renderer: Renderer) -> Callable[..., list[float]]:
    """Return `think_then_score` for completions that may still end in the chat's end of turn.

    TRL drops only special tokens, and some chat templates end a turn with plain text.
    """

    @wraps(think_then_score)
    def reward(completions: list[str], **columns: Any) -> list[float]:
        return think_then_score(list(map(renderer.without_end, completions)), **columns)

    return reward
