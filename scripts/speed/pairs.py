"""`sft` beside TRL's `RewardTrainer`: one pass over the same pairs."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModelForSequenceClassification
from trl import RewardConfig, RewardTrainer

from judgeforge.core.preference import Preference
from judgeforge.data_prep.table import Table
from speed.measuring import Line, Timing, alone, peak_gb, wait_for_device
from speed.sft import time_sft
from speed.stock import checkpointing_if_needed, default_trainee, stock_arguments, stock_lora
from speed.workloads import Rows, prepared, words

_PAIRS_PER_STEP = 8
_TRIAL_PAIRS = 8


def decided(pairs: Iterable[Preference]) -> Rows:
    """The pairs in TRL's form. It has no place for a tie, so those are left out."""
    return [
        {"prompt": pair.a.instruction, "chosen": chosen.answer, "rejected": rejected.answer}
        for pair in pairs
        if (result := pair.matchups[0].result)
        for chosen, rejected in [(pair.a, pair.b)[::result]]
    ]


def sampled_tasks(file: Path, count: int, one_pair_each: bool) -> tuple[Rows, Rows]:
    """(the pairs of `count` random tasks, a pair from each of some others to warm up on)."""
    tasks, chance = defaultdict(list), random.Random(0)
    for row in decided(pair for _, pair in Table(file).ratings.pairs):
        tasks[row["prompt"]].append(row)
    shuffled = chance.sample(list(tasks.values()), len(tasks))
    timed = [[chance.choice(own)] if one_pair_each else own for own in shuffled[:count]]
    return [row for own in timed for row in own], [own[0] for own in shuffled[-_TRIAL_PAIRS:]]


def made_up_tasks(count: int, answers: int, seed: int) -> Rows:
    """Every pair among each task's answers. Prompts and answers have a median of 200 tokens."""
    chance, rows = random.Random(seed), []

    def text() -> str:
        return words(chance, round(chance.lognormvariate(math.log(200), 0.55)))

    for _ in range(count):
        prompt, ranked = text(), [text() for _ in range(answers)]
        rows += [
            {"prompt": prompt, "chosen": chosen, "rejected": rejected}
            for place, chosen in enumerate(ranked, 1)
            for rejected in ranked[place:]
        ]
    return rows


@dataclass(frozen=True)
class Batching:
    size: int
    attention: str

    def __str__(self) -> str:
        pairs = f"length groups of {self.size}" if self.size > 1 else "single pairs"
        return f"{pairs}, {self.attention}"


class StockTrainer(RewardTrainer):
    """Unchanged, but for a clock on what `sft` counts too: tokenizing and steps."""

    seconds = 0.0

    def _prepare_dataset(self, *arguments: Any) -> Any:
        started = time.monotonic()
        data = super()._prepare_dataset(*arguments)
        lengths = map(max, map(len, data["chosen_ids"]), map(len, data["rejected_ids"]))
        data = data.add_column("length", list(lengths))  # for its sampler to group by
        self.seconds += time.monotonic() - started
        return data

    def train(self, *arguments: Any) -> Any:
        started = time.monotonic()
        result = super().train(*arguments)
        wait_for_device()
        self.seconds += time.monotonic() - started
        return result


def as_text(prompt: str, answer: str) -> str:
    """What the baseline reads. Plain text is shorter than any chat template."""
    return f"{prompt}\n\nAnswer:\n{answer}"


def stock_trainer(
    model: str, rows: Rows, batching: Batching, scratch: Path, checkpointing: bool, **settings: Any
) -> StockTrainer:
    trainee, on_gpu = default_trainee(model), torch.cuda.is_available()
    usual = {
        "per_device_train_batch_size": batching.size,
        "gradient_accumulation_steps": max(1, _PAIRS_PER_STEP // batching.size),
        "train_sampling_strategy": "group_by_length" if batching.size > 1 else "random",
        "remove_unused_columns": False,
        "num_train_epochs": 1,
        "max_length": None,
    } | ({} if on_gpu else {"pad_to_multiple_of": None})
    config = RewardConfig(**stock_arguments(trainee, scratch, checkpointing) | usual | settings)
    torch.manual_seed(config.seed)
    scorer = AutoModelForSequenceClassification.from_pretrained(
        trainee.source,
        num_labels=1,
        dtype=trainee.dtype,
        attn_implementation=batching.attention,
        device_map={"": trainee.device},
    )
    sides = ("chosen", "rejected")
    texts = [{side: as_text(row["prompt"], row[side]) for side in sides} for row in rows]
    return StockTrainer(
        stock_lora(trainee, scorer, "SEQ_CLS"),
        config,
        train_dataset=Dataset.from_list(texts),
        processing_class=trainee.tokenizer,
    )


def _one_pass(model: str, rows: Rows, batching: Batching, scratch: Path) -> Timing:
    def run(checkpointing: bool) -> Timing:
        trainer = stock_trainer(model, rows, batching, scratch, checkpointing)
        trainer.train()
        return Timing(trainer.seconds, peak_gb(), f"{batching}{', checkpointing' * checkpointing}")

    return checkpointing_if_needed(run)


def _fastest(model: str, trial: Rows, batchings: Sequence[Batching], scratch: Path) -> Batching:
    _one_pass(model, trial[:2], batchings[0], scratch)  # a first pass touches its memory
    seconds = {one: _one_pass(model, trial, one, scratch).seconds for one in batchings}
    for batching, taken in seconds.items():
        print(f"A trial took {taken:.2f} s with {batching}.")
    return min(seconds, key=seconds.__getitem__)


def _stock(model: str, rows: tuple[Rows, Rows], batching: Batching, scratch: Path) -> Timing:
    _one_pass(model, rows[1][:2], batching, scratch)
    return _one_pass(model, rows[0], batching, scratch)


def best_batching(model: str, trial: Rows, scratch: Path) -> Batching:
    """The fastest way for the baseline to batch some pairs."""
    on_gpu = [Batching(size, "sdpa") for size in (2, 4, 8)]
    on_cpu = [Batching(1, "eager"), Batching(1, "sdpa"), Batching(2, "eager")]
    return alone(_fastest, model, trial, on_gpu if torch.cuda.is_available() else on_cpu, scratch)


def compare(
    work: str, target: float, model: str, rows: tuple[Rows, Rows], batching: Batching, scratch: Path
) -> Iterator[Line]:
    """`rows` are those to time and those to warm up on.

    The first line is of the same work on both sides. In the second, `sft` also learns its gate.
    """
    # A whole data set gets this template by itself, but the few pairs that are timed would not.
    data, warm_up = (
        prepared(own, scratch / name, "compact")
        for own, name in zip(rows, ("data", "warm"), strict=True)
    )
    baseline = alone(_stock, model, rows, batching, scratch)
    for note, gate in ((f"{len(rows[0])} pairs", False), ("with the answer gate", True)):
        timing, result = alone(time_sft, model, data, warm_up, scratch / note, gate)
        if result.ratings_seen != len(rows[0]):
            raise RuntimeError(f"sft saw {result.ratings_seen} of {len(rows[0])} pairs")
        yield Line(f"{work}, {note}", target, baseline, timing)
