"""`sft` beside a stock `SFTTrainer` on `sft.jsonl`: one pass over the same ratings."""

import gc
import json
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from judgeforge.core.config import SftConfig
from judgeforge.train import train_sft
from speed.measuring import Line, Timing, alone, peak_gb, wait_for_device
from speed.stock import checkpointing_if_needed, default_trainee, stock_arguments, stock_model
from speed.workloads import Rows, prepared

_TRIAL_CHARACTERS = 4_000  # on a CPU, each of the baseline's settings is tried on this much text


def compare(
    work: str, target: float, model: str, rows: tuple[Rows, Rows], scratch: Path
) -> tuple[Line, dict[str, Any]]:
    """`rows` are those to time and those to warm up on. Also returns what `sft` reported."""
    data, warm_up = prepared(rows[0], scratch / "data"), prepared(rows[1], scratch / "warm")
    timing, result = alone(_ours, model, data, warm_up, scratch)
    if result["ratings_seen"] != len(rows[0]):
        raise RuntimeError(f"sft saw {result['ratings_seen']} of {len(rows[0])} ratings")
    baseline = alone(_stock, model, data, warm_up, scratch)
    return Line(f"{work}, {len(rows[0])} ratings", target, baseline, timing), result


def _ours(model: str, data: Path, warm_up: Path, scratch: Path) -> tuple[Timing, dict[str, Any]]:
    started = time.monotonic()
    train_sft(warm_up, model, scratch / "warm-judge", SftConfig(max_steps=2))
    warm_up_seconds = time.monotonic() - started
    gc.collect()
    result = train_sft(data, model, scratch / "judge")
    settings = f"{result['precision']}, {result['attention']}, rows of {result['row_tokens']}"
    return Timing(result["train_seconds"], peak_gb(), settings, warm_up_seconds), result


def _settings() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """(description, attention, TRL's arguments)."""
    grouped = {"train_sampling_strategy": "group_by_length", "per_device_train_batch_size": 4}
    free = {"padding_free": True, "per_device_train_batch_size": 4}
    single = {"per_device_train_batch_size": 1}
    if not torch.cuda.is_available():
        unpadded = {"pad_to_multiple_of": None}
        yield "single samples, sdpa", "sdpa", single | unpadded
        yield "single samples, eager", "eager", single | unpadded
        yield "length groups of 4, sdpa", "sdpa", grouped | unpadded
        yield "padding-free batches of 2, sdpa", "sdpa", free | {"per_device_train_batch_size": 2}
        return
    packed = "flash_attention_2" if find_spec("flash_attn") else "flex_attention"
    for liger in {False, find_spec("liger_kernel") is not None}:
        loss, kernels = ("Liger" if liger else "fused loss"), {"use_liger_kernel": liger}
        yield f"length groups of 4, {loss}", "sdpa", grouped | kernels
        yield f"padding-free batches of 4, {loss}", packed, free | kernels


def _stock(model: str, data: Path, warm_up: Path, scratch: Path) -> Timing:
    trainee = default_trainee(model)

    def seconds(samples: Rows, attention: str, arguments: dict[str, Any]) -> float:
        """Of tokenizing and steps, as `sft` counts packing and steps."""

        def run(checkpointing: bool) -> float:
            loaded, started = stock_model(trainee, attention), time.monotonic()
            config = SFTConfig(
                **stock_arguments(trainee, scratch) | arguments,
                num_train_epochs=1,
                max_length=None,
                gradient_accumulation_steps=16 // arguments["per_device_train_batch_size"],
                gradient_checkpointing=checkpointing,
            )
            dataset = Dataset.from_list(samples)
            SFTTrainer(
                loaded, config, train_dataset=dataset, processing_class=trainee.tokenizer
            ).train()
            wait_for_device()
            return time.monotonic() - started

        gc.collect()
        return checkpointing_if_needed(run)

    trial, settings = _samples(warm_up), list(_settings())
    if torch.cuda.is_available():
        trial = trial[:32]
        for _, attention, arguments in settings:
            seconds(trial, attention, arguments)
    else:
        trial = trial[: max(2, _TRIAL_CHARACTERS // len(trial[0]["prompt"][0]["content"]))]
        seconds(trial, *settings[2][1:])
    name, attention, arguments = min(settings, key=lambda setting: seconds(trial, *setting[1:]))
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    return Timing(seconds(_samples(data), attention, arguments), peak_gb(), name)


def _samples(folder: Path) -> Rows:
    with (folder / "sft.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def use_of_device(result: dict[str, Any], shape: dict[str, int]) -> Line:
    """The time that `sft`'s arithmetic would take at the measured peak, over the time it took."""
    hidden, layers = shape["hidden_size"], shape["num_hidden_layers"]
    query, key = (
        shape[name] * shape["head_dim"] for name in ("num_attention_heads", "num_key_value_heads")
    )
    parameters = layers * hidden * (2 * query + 2 * key + 3 * shape["intermediate_size"])
    flops = result["tokens"] * (4 * parameters + 12 * layers * query * result["mean_context"])
    peak = alone(_peak_flops)
    ideal = Timing(flops / peak, settings=f"{peak / 1e12:.1f} TFLOPS in bfloat16")
    return Line("sft, use of the card", 0.4, ideal, Timing(result["train_seconds"]))


def _peak_flops() -> float:
    device, size = ("cuda", 8192) if torch.cuda.is_available() else ("cpu", 256)
    matrix = torch.randn(size, size, device=device, dtype=torch.bfloat16)
    for _ in range(2):  # the first round warms up
        wait_for_device()
        started = time.monotonic()
        for _ in range(50):
            matrix @ matrix
        wait_for_device()
    return 50 * 2 * size**3 / (time.monotonic() - started)
