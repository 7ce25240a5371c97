"""The model under training: where it starts from, how it is loaded, and how it is saved."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import BitsAndBytesConfig, set_seed

from judgeforge.backends.devices import choose_device, has_fast_bfloat16
from judgeforge.backends.local import LocalBackend
from judgeforge.backends.models import (
    ADAPTER_WEIGHTS,
    Weights,
    find_weights,
    load_model,
    load_shape,
    load_tokenizer,
    save_adapter,
)
from judgeforge.backends.probes import take_probes
from judgeforge.backends.runners import TokenRunner
from judgeforge.core.allocator import keep_freed_memory
from judgeforge.core.config import TrainConfig
from judgeforge.core.errors import InputError
from judgeforge.core.files import fingerprint
from judgeforge.core.rating import Rating, instruction_digests
from judgeforge.core.record import JudgeRecord
from judgeforge.core.sources import is_url, record_of, weights_mark
from judgeforge.prompts.renderer import Renderer
from judgeforge.train import distributed, fsdp, memory
from judgeforge.train.compatibility import check_overrides
from judgeforge.train.lora import FusedLinear, fuse_lora
from judgeforge.train.model_card import write_card
from judgeforge.trees.attention import Kernel
from judgeforge.trees.compiling import compile_layers
from judgeforge.trees.forward import accept_rows
from judgeforge.trees.kernel_choice import choose_kernel
from judgeforge.trees.packing import PackedRow


@dataclass(frozen=True)
class Trainee:
    """The model that training starts from. Only its `load` methods read the weights.

    Args:
        source: The folder or hub id of a chat model or a judge.
        record: Its `judge.json`, or a plain record if it is not yet a judge.
        weights: Where its base model and its adapter are.
        config: The run's settings.
    """

    source: str
    record: JudgeRecord
    weights: Weights
    config: TrainConfig

    @cached_property
    def device(self) -> torch.device:
        """The device to train on."""
        return choose_device()

    @cached_property
    def dtype(self) -> torch.dtype:
        """The type of the base model's weights. By default it is bfloat16 where that is fast."""
        if self.config.precision != "auto":
            return getattr(torch, self.config.precision)
        return torch.bfloat16 if has_fast_bfloat16(self.device) else torch.float32

    @cached_property
    def tokenizer(self) -> Any:
        """The model's transformers tokenizer."""
        return load_tokenizer(self.source, self.weights)

    @cached_property
    def shape(self) -> Any:
        """The model's transformers config."""
        return load_shape(self.weights)

    @property
    def max_length(self) -> int:
        """The most tokens in a sample: the setting, or the model's context if that is shorter."""
        context = getattr(self.shape.get_text_config(), "max_position_embeddings", None)
        return min(self.config.max_length, context or self.config.max_length)

    @property
    def is_small(self) -> bool:
        """Whether the model is narrow enough to take a higher default learning rate."""
        return bool(self.shape.get_text_config().hidden_size < 1024)

    @property
    def identity(self) -> str:
        """A digest that changes when the starting weights do, and that reveals no path."""
        if self.weights.adapter:
            return fingerprint(self.weights.adapter / ADAPTER_WEIGHTS)
        marks = weights_mark(self.weights.model)
        return hashlib.sha256(repr(marks or self.weights).encode()).hexdigest()[:16]

    def instructions_with(self, ratings: Iterable[Rating]) -> tuple[str, ...]:
        """Return the digests of every instruction that the judge will have been trained on.

        Args:
            ratings: This run's ratings, which add to those of earlier runs.
        """
        return instruction_digests((r.case for r in ratings), self.record.instructions or ())

    def footprint(self, qlora: bool = False) -> memory.Footprint:
        """Estimate the memory that training this model takes.

        Args:
            qlora: Whether the base model's linear layers are held in 4 bits.
        """
        rank = self.config.lora_rank
        return memory.estimate_footprint(self.shape, self.dtype, self.device, rank, qlora)

    def free_bytes(self, sharded: memory.Footprint | None = None) -> int:
        """Return the free memory of the process that has the least.

        Args:
            sharded: If given, the weights that FSDP moves to other processes count as free.
        """
        count, free = distributed.world_size(), memory.free_bytes(self.device)
        free = free // count if self.device.type == "cpu" else free
        shed = sharded.layers * (count - 1) // count if sharded and fsdp.is_asked() else 0
        return min(distributed.all_gather(free)) + shed

    def autocast(self) -> AbstractContextManager[Any]:
        """Return a context that computes in bfloat16, if the model is held in it."""
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def load(self, qlora: bool = False) -> Any:
        """Load the PEFT model. A judge's own adapter is trained further; any other gets a new one.

        Args:
            qlora: Whether to hold the base model's linear layers in 4 bits.
        """
        check_overrides(FusedLinear)
        if self.device.type == "cpu":
            keep_freed_memory()
        if qlora and fsdp.is_asked():
            raise InputError("A 4-bit model cannot be sharded. Use DDP, or qlora=false.")
        set_seed(self.config.seed)
        load = _load_in_4_bits if qlora else load_model
        model = load(self.weights, self.device, self.dtype, trainable=True)
        if self.weights.adapter is None:
            lora = LoraConfig(
                r=self.config.lora_rank,
                lora_alpha=self.config.lora_alpha,
                target_modules="all-linear",
                task_type="CAUSAL_LM",
                revision=self.weights.revision,
            )
            model = get_peft_model(model, lora).eval()
        fuse_lora(model)
        accept_rows(model)
        return model

    def load_for_training(
        self, trial_row: PackedRow | None = None, qlora: bool = False
    ) -> "LoadedModel":
        """Load the model, and choose its attention kernel.

        Args:
            trial_row: The row on which the kernels are tried. None stands for a made-up one.
            qlora: Whether to hold the base model's linear layers in 4 bits.
        """
        model = self.load(qlora)
        return LoadedModel(self, model, self.kernel_for(model, trial_row), qlora)

    def kernel_for(self, model: Any, trial_row: PackedRow | None = None) -> Kernel | None:
        """Choose a model's attention kernel by trial, and compile its layers if that pays.

        Args:
            model: What `load` returned.
            trial_row: The row on which the kernels are tried. None stands for a made-up one.
        """
        kernel = None
        with self.autocast():
            if self.config.share_prefixes:
                kernel = choose_kernel(model, trial_row, training=True)
            if self.config.compile or (self.config.compile is None and kernel == "flex"):
                compile_layers(model, kernel)
        if kernel is None and fsdp.is_asked():
            raise InputError("A model that trains on flat samples cannot be sharded. Use DDP.")
        return kernel


@dataclass(frozen=True)
class LoadedModel:
    """A trainee whose weights are in memory.

    Args:
        trainee: Where the model came from.
        model: The PEFT model, which training changes in place.
        kernel: Its attention kernel, or None if its samples cannot share tokens.
        qlora: Whether its base is held in 4 bits.
    """

    trainee: Trainee
    model: Any
    kernel: Kernel | None
    qlora: bool = False

    @contextmanager
    def as_runner(self, renderer: Renderer, tokens_at_once: int) -> Iterator[TokenRunner]:
        """Let the model score cases with its current weights, and then go back to training.

        Args:
            renderer: Writes the judge's prompts.
            tokens_at_once: The most tokens in a forward pass, which must fit beside training.
        """
        was_training = self.model.training
        backend = LocalBackend(self.model.eval(), renderer, self.kernel, tokens_at_once)
        backend.context_tokens = self.trainee.max_length
        with self.trainee.autocast():
            yield TokenRunner(backend, renderer)
        self.model.train(was_training)

    def save_judge(self, renderer: Renderer, folder: Path) -> None:
        """Write the adapter, the tokenizer, `judge.json` with its probes, and the model card.

        Args:
            renderer: Writes the judge's prompts, and holds its record.
            folder: An empty folder.
        """
        trainee, model = self.trainee, self.model
        save_adapter(model, trainee.weights, folder)
        load_tokenizer(trainee.source, trainee.weights).save_pretrained(folder)
        # The probes are taken from a fresh copy on the CPU in three cases.
        # - QLoRA: the judge is served on the full base, which may not fit on this GPU.
        # - A CPU: it has room for float32, in which the probes carry no rounding of their own.
        # - FSDP: saving shards the model again, and the other processes are not here to gather it.
        if self.qlora or trainee.device.type == "cpu" or fsdp.is_asked():
            weights = Weights(trainee.weights.model, trainee.weights.revision, folder)
            dtype = trainee.dtype if trainee.device.type == "cuda" else torch.float32
            model = load_model(weights, torch.device("cpu"), dtype)
            accept_rows(model)
        backend = LocalBackend(model.eval(), renderer, None)
        probes = take_probes(backend, renderer, model.disable_adapter())
        record = renderer.record.changed(probes=probes)
        record.save(folder)
        write_card(folder, record, merged=False)


def find_trainee(source: str, config: TrainConfig) -> Trainee:
    """Find a model's record and weights without loading them, and join the run's other processes.

    Args:
        source: The folder or hub id of a chat model or a judge.
        config: The run's settings.
    """
    if is_url(source):
        raise InputError("Training needs a model's weights: a folder or a hub id, not a URL.")
    distributed.join()
    fsdp.is_asked()  # turns accelerate's own FSDP off, before accelerate reads that setting
    record = record_of(source)
    weights = find_weights(source, record)
    return Trainee(source, record, weights, config)


def _load_in_4_bits(
    weights: Weights, device: torch.device, dtype: torch.dtype, *, trainable: bool
) -> Any:
    import bitsandbytes  # noqa: F401  (its absence names the `qlora` extra)

    nf4 = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
    )
    model = load_model(weights, device, dtype, trainable=trainable, quantization_config=nf4)
    # At a layer's first call without gradients, bitsandbytes would repack its weights for a CPU
    # kernel that has no backward pass.
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model
