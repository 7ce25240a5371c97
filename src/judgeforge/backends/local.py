"""Scoring with transformers, each shared prefix computed once."""

import gc
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import torch
from typing_extensions import override

from judgeforge.backends import precision
from judgeforge.backends.bfloat16 import bfloat16_twin, sums_ignore_batch
from judgeforge.backends.compiled_scoring import CompiledScoring
from judgeforge.backends.cpu import tune_for_inference, two_lanes
from judgeforge.backends.devices import choose_device, has_fast_bfloat16
from judgeforge.backends.models import Weights, load_merged, load_model
from judgeforge.backends.protocol import Advance, Backend, Query, Reply
from judgeforge.core.allocator import keep_freed_memory
from judgeforge.core.tokens import Tokens, as_tokens
from judgeforge.prompts.chat_template import stop_tokens
from judgeforge.prompts.renderer import Renderer
from judgeforge.trees.attention import Kernel
from judgeforge.trees.forward import (
    accept_rows,
    causal_lm,
    is_recurrent,
    read_row,
    use_tree_attention,
)
from judgeforge.trees.generation import generate
from judgeforge.trees.kernel_choice import choose_kernel
from judgeforge.trees.packing import Branch, PackedRow, halves, in_prefix_order, next_token, pack
from judgeforge.trees.streaming import Trunk
from judgeforge.trees.unread import skip_unread_tokens

logger = logging.getLogger(__name__)

ROW_TOKENS = 4096
SEQUENCES_AT_ONCE = 32
# A narrower model spends too little of its time in matrix products for bfloat16 to pay.
_NARROWEST_FOR_BFLOAT16 = 256


class LocalBackend(Backend):
    """Runs a transformers model on prompts that are packed as prefix trees.

    Args:
        model: A causal language model, with or without a PEFT adapter.
        renderer: The judge's renderer.
        kernel: The attention kernel for trees, or None for a model that cannot run them.
        tokens_at_once: The most tokens, read and written, to hold in memory at one time.
        lanes: From `cpu.two_lanes`, to score the halves of a batch side by side.
        reader: A faster twin of the model for reading log-probabilities, or None for the model.
        compiled: Reads the rows in the model's place, if they may be worth compiling for.
    """

    def __init__(
        self,
        model: Any,
        renderer: Renderer,
        kernel: Kernel | None,
        tokens_at_once: int = 8 * ROW_TOKENS,
        lanes: Executor | None = None,
        reader: Any = None,
        compiled: CompiledScoring | None = None,
    ) -> None:
        self._tokens_at_once, self._lanes = tokens_at_once, lanes
        self.model, self.kernel, self._renderer = model, kernel, renderer
        self.reader, self.compiled = model if reader is None else reader, compiled
        inner = causal_lm(model)
        self.context_tokens = getattr(
            inner.config.get_text_config(), "max_position_embeddings", None
        )
        self._stop = stop_tokens(renderer, inner.generation_config.eos_token_id)
        self._lock, self._trunk = threading.Lock(), Trunk()

    @override
    def next_logprobs(self, queries: Sequence[Query], advance: Advance) -> list[list[float]]:
        branches = [
            next_token(query.prompt, as_tokens(query.candidates), tag)
            for tag, query in enumerate(queries)
        ]
        results: list[list[float]] = [[] for _ in queries]
        row_tokens, counting = self._row_tokens([q.prompt for q in queries]), threading.Lock()

        def read(row: PackedRow, trunk: Trunk) -> None:
            with torch.no_grad():
                if self.compiled:
                    logprobs = self.compiled.read(row)
                else:
                    logprobs = read_row(self.reader, row, self.kernel, trunk=trunk).logprobs
            for tag, values in zip(row.tags, logprobs.split(row.read_counts), strict=True):
                results[tag] = values.tolist()
            with counting:
                advance(len(row.tags))

        with self._lock:
            read_in_rows(branches, row_tokens, read, self._trunk, self._lanes)
        return results

    @override
    def generate(
        self, prompts: Sequence[Tokens], limits: Sequence[int], advance: Advance
    ) -> list[Reply]:
        branches = [next_token(prompt, prompt[:1], tag) for tag, prompt in enumerate(prompts)]
        replies: dict[int, Reply] = {}
        row_tokens = min(self._row_tokens(prompts), self._tokens_at_once // 2)
        for row in pack(in_prefix_order(branches), row_tokens, self.kernel is not None):
            room = (self._tokens_at_once - len(row)) // max(limits)
            at_once = min(max(1, room), SEQUENCES_AT_ONCE)
            for start in range(0, len(row.tags), at_once):
                tags = row.tags[start : start + at_once]
                with self._lock:
                    completions = generate(
                        self.model,
                        [prompts[tag] for tag in tags],
                        self.kernel,
                        limits=[limits[tag] for tag in tags],
                        stop=self._stop,
                    )
                for tag, tokens in zip(tags, completions, strict=True):
                    finished = tokens[-1] in self._stop
                    text = self._renderer.decode(tokens[:-1] if finished else tokens)
                    replies[tag] = Reply(text, finished)
                advance(len(tags))
        return [replies[tag] for tag in range(len(prompts))]

    def _row_tokens(self, prompts: Sequence[Tokens]) -> int:
        return min(row_tokens_for(prompts), self._tokens_at_once)


def row_tokens_for(prompts: Sequence[Tokens]) -> int:
    """A packed row's length. It holds several prompts, so few prefixes are computed twice.

    Args:
        prompts: The sequences to pack, each of shape (length,).
    """
    return min(max(ROW_TOKENS, 8 * max(map(len, prompts), default=0)), 4 * ROW_TOKENS)


def read_in_rows(
    branches: Sequence[Branch],
    row_tokens: int,
    read: Callable[[PackedRow, Trunk], None],
    trunk: Trunk,
    lanes: Executor | None,
) -> None:
    """Pack branches into rows, and have each row read.

    Args:
        branches: Branches in any order.
        row_tokens: The most nodes in a row.
        read: Runs one row, with the cache that it is given. Two threads may call it at once.
        trunk: The cache of the last row's opening.
        lanes: From `cpu.two_lanes`, to read two halves side by side, or None.
    """

    def read_part(part: Sequence[Branch], own: Trunk) -> None:
        for row in pack(part, row_tokens):
            read(row, own)

    ordered = in_prefix_order(branches)
    if lanes and ordered and len(parts := halves(ordered)) == 2:
        list(lanes.map(read_part, parts, (trunk, replace(trunk))))
    else:
        read_part(ordered, trunk)


def load_local(weights: Weights, renderer: Renderer, device: str | None = None) -> LocalBackend:
    """Load a model for scoring.

    A GPU computes in bfloat16 if it can. A CPU writes text in float32, and reads log-probabilities
    in bfloat16 if it can and if the judge passes a check. An adapter is merged, unless rounding
    the merged weights would move the verdicts.

    Args:
        weights: From `find_weights`.
        renderer: The judge's renderer.
        device: Such as `cpu` or `cuda:1`. None takes a GPU if there is one.
    """
    place = choose_device(device)
    if place.type == "cuda" and has_fast_bfloat16(place):
        model = _in_bfloat16(weights, renderer, place)
    else:
        model = load_merged(weights, place)
    if place.type == "cpu":
        return _on_cpu(model, renderer)
    skip_unread_tokens(causal_lm(model))
    kernel, may_compile = choose_kernel(model), place.type == "cuda" and not is_recurrent(model)
    compiled = CompiledScoring(model, kernel) if kernel and may_compile else None
    return LocalBackend(model, renderer, kernel, compiled=compiled)


def _in_bfloat16(weights: Weights, renderer: Renderer, device: torch.device) -> Any:
    """Load a model in bfloat16, in which merging rounds part of its adapter away."""
    model = load_model(weights, device, torch.bfloat16)
    if not weights.adapter:
        return model
    accept_rows(model)
    exact = precision.trial_logprobs(LocalBackend(model, renderer, None), renderer)
    model = model.merge_and_unload()
    merged = precision.trial_logprobs(LocalBackend(model, renderer, None), renderer)
    if precision.shift(merged, exact) <= precision.MOST_SHIFT:
        return model
    logger.info("Merging the adapter in bfloat16 moves the verdicts, so it is kept apart.")
    del model  # the rounding cannot be undone, so its memory is freed for a fresh copy
    gc.collect()
    return load_model(weights, device, torch.bfloat16)


def _on_cpu(model: Any, renderer: Renderer) -> LocalBackend:
    """Return a float32 model's backend, with a reader in bfloat16 where that is fast and safe."""
    keep_freed_memory()
    is_wide = model.get_input_embeddings().embedding_dim >= _NARROWEST_FOR_BFLOAT16
    may_halve = is_wide and has_fast_bfloat16(model.device) and not is_recurrent(model)
    twin = bfloat16_twin(model) if may_halve else None
    tune_for_inference(model)
    skip_unread_tokens(model)
    kernel, lanes = choose_kernel(model), two_lanes()
    exact = LocalBackend(model, renderer, kernel, lanes=lanes)
    if twin is None or kernel != "onednn":  # no other kernel gives the same bits in any batch
        return exact

    faster = LocalBackend(model, renderer, kernel, lanes=lanes, reader=twin)
    try:
        tune_for_inference(twin)  # its output layer
        skip_unread_tokens(twin)
        accept_rows(twin)
        use_tree_attention(twin)
        fault = precision.fault_of(faster, exact, renderer)
        if not (fault or sums_ignore_batch(twin)):
            fault = "this processor's sums depend on the batch"
    except Exception as error:  # a model's own code can use its layers in ways that the twin lacks
        fault = f"it raises {type(error).__name__}: {str(error)[:200]}"
    if fault:
        logger.info("The judge runs in float32, because in bfloat16 %s.", fault)
    return exact if fault else faster
