"""`sft` beside a stock `SFTTrainer` on `sft.jsonl`: one pass over the same ratings."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from judgeforge.core.config import SftConfig
from judgeforge.train import SftResult, train_sft
from speed.measuring import Line, Timing, alone, at_peak, clear_device, peak_gb, wait_for_device
from speed.stock import checkpointing_if_needed, default_trainee, stock_arguments, stock_model
from speed.workloads import Rows, prepared

_LONG_PROMPT = 4_000  # characters


def compare(
    work: str, target: float, model: str, rows: tuple[Rows, Rows], scratch: Path
) -> tuple[Line, SftResult]:
    """`rows` are those to time and those to warm up on. Also returns what `sft` reported."""
    data, warm_up = prepared(rows[0], scratch / "data"), prepared(rows[1], scratch / "warm")
    # The baseline learns no answer gate, so that both sides train on the same samples.
    timing, result = alone(partial(time_sft, answer_gate=False), model, data, warm_up, scratch)
    if result.ratings_seen != len(rows[0]):
        raise RuntimeError(f"sft saw {result.ratings_seen} of {len(rows[0])} ratings")
    trial = _trial(_samples(warm_up))
    if not (torch.cuda.is_available() and model in _chosen):  # a GPU's lines have like samples
        _chosen[model] = _best_setting(model, trial, scratch)
    setting = _chosen[model]
    baseline = alone(_stock, model, _samples(data), trial, setting, scratch, patches=setting.liger)
    return Line(f"{work}, {len(rows[0])} ratings", target, baseline, timing), result


def time_sft(
    model: str, data: Path, warm_up: Path, scratch: Path, answer_gate: bool = True
) -> tuple[Timing, SftResult]:
    started = time.monotonic()
    # A GPU takes the step of the 4B recipe, which is about the baseline's 16 samples.
    batch_tokens = 16_384 if torch.cuda.is_available() else None
    config = SftConfig(epochs=1, batch_tokens=batch_tokens, answer_gate=answer_gate)
    train_sft(warm_up, model, scratch / "warm-judge", config.model_copy(update={"max_steps": 1}))
    warm_up_seconds = time.monotonic() - started
    clear_device()
    result = train_sft(data, model, scratch / "judge", config)
    settings = f"{result.precision}, {result.attention}, rows of {result.row_tokens}"
    return Timing(result.train_seconds, peak_gb(), settings, warm_up_seconds), result


@dataclass(frozen=True)
class _Setting:
    name: str
    attention: str
    arguments: dict[str, Any]

    @property
    def liger(self) -> bool:
        return "use_liger_kernel" in self.arguments


_chosen: dict[str, _Setting] = {}


def _batchings() -> Iterator[_Setting]:
    on_gpu = torch.cuda.is_available()
    packed = "flash_attention_2" if find_spec("flash_attn") else "flex_attention"
    extra = {} if on_gpu else {"pad_to_multiple_of": None}
    for attention in ("sdpa",) if on_gpu else ("sdpa", "eager"):
        single = extra | {"per_device_train_batch_size": 1}
        yield _Setting(f"single samples, {attention}", attention, single)
    size = 4 if on_gpu else 2
    batch = extra | {"per_device_train_batch_size": size}
    grouped = batch | {"train_sampling_strategy": "group_by_length"}
    yield _Setting(f"length groups of {size}", "sdpa", grouped)
    packed = packed if on_gpu else "sdpa"
    yield _Setting(f"padding-free, {size}", packed, batch | {"padding_free": True})


class _StockTrainer(SFTTrainer):
    """Unchanged, but for a clock on what `sft` counts too: tokenizing and steps."""

    seconds = 0.0

    def _prepare_dataset(self, *arguments: Any) -> Any:
        return self._timed(super()._prepare_dataset, *arguments)

    def training_step(self, *arguments: Any) -> Any:
        return self._timed(super().training_step, *arguments)

    def _timed(self, function: Any, *arguments: Any) -> Any:
        started = time.monotonic()
        result = function(*arguments)
        wait_for_device()
        self.seconds += time.monotonic() - started
        return result


def _stock_pass(model: str, samples: Rows, setting: _Setting, scratch: Path) -> tuple[float, bool]:
    """(seconds, whether memory called for checkpointing)."""
    trainee = default_trainee(model)

    def run(checkpointing: bool) -> tuple[float, bool]:
        config = SFTConfig(
            **stock_arguments(trainee, scratch, checkpointing) | setting.arguments,
            num_train_epochs=1,
            max_length=None,
            gradient_accumulation_steps=16 // setting.arguments["per_device_train_batch_size"],
        )
        trainer = _StockTrainer(
            stock_model(trainee, setting.attention),
            config,
            train_dataset=Dataset.from_list(samples),
            processing_class=trainee.tokenizer,
        )
        trainer.train()
        return trainer.seconds, checkpointing

    return checkpointing_if_needed(run)


def _best_setting(model: str, trial: Rows, scratch: Path) -> _Setting:
    """The best way to batch, and then whether Liger's kernels improve on it."""
    seconds, best = alone(_fastest, model, trial, list(_batchings()), scratch)
    if torch.cuda.is_available() and find_spec("liger_kernel"):
        arguments = best.arguments | {"use_liger_kernel": True}
        liger = _Setting(f"{best.name}, Liger", best.attention, arguments)
        if alone(_fastest, model, trial, [liger], scratch, patches=True)[0] < seconds:
            return liger
    return best


def _fastest(
    model: str, trial: Rows, settings: list[_Setting], scratch: Path
) -> tuple[float, _Setting]:
    # A GPU compiles for each setting. A CPU needs its memory touched, of which eager takes most.
    for setting in settings if torch.cuda.is_available() else settings[1:2]:
        _stock_pass(model, trial if torch.cuda.is_available() else trial[:1], setting, scratch)
    timed = [(_stock_pass(model, trial, setting, scratch)[0], setting) for setting in settings]
    for seconds, setting in timed:
        print(f"A trial took {seconds:.2f} s with {setting.name}.")
    return min(timed, key=lambda pair: pair[0])


def _stock(model: str, samples: Rows, warm_up: Rows, setting: _Setting, scratch: Path) -> Timing:
    warm_up_seconds, _ = _stock_pass(model, warm_up, setting, scratch)
    seconds, checkpointing = _stock_pass(model, samples, setting, scratch)
    return Timing(
        seconds, peak_gb(), setting.name + ", checkpointing" * checkpointing, warm_up_seconds
    )


def _trial(samples: Rows) -> Rows:
    if torch.cuda.is_available():
        return samples[:: max(1, len(samples) // 32)][:32]
    return samples[: 2 if len(samples[0]["prompt"][0]["content"]) > _LONG_PROMPT else 4]


def _samples(folder: Path) -> Rows:
    with (folder / "sft.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def use_of_device(result: SftResult, shape: dict[str, int]) -> Line:
    """The time that `sft`'s arithmetic would take at the measured peak, over the time it took."""
    ideal = at_peak(shape, result.tokens, result.mean_context, training=True)
    return Line("sft, use of the card", 0.5, ideal, Timing(result.train_seconds))
