"""Choosing an attention kernel by trial, on the user's own model and device.

The kernels are tried from the fastest down. One passes if a packed row gives the log-probabilities
that its branches give alone, and in training also their gradients.

| where | first choice |
| --- | --- |
| training on a GPU, without recurrent layers | `flex` |
| bfloat16 on a CPU | `matmul` |
| float32 inference on an x86 CPU | `onednn` |
| anywhere else, and as the fallback | `sdpa` |
"""

import logging
import math
from typing import Any

import numpy as np
import torch
from torch.nn.utils import get_total_norm

from judgeforge.core.tokens import as_tokens
from judgeforge.trees import onednn
from judgeforge.trees.attention import Kernel
from judgeforge.trees.forward import (
    accept_rows,
    causal_lm,
    is_recurrent,
    read_row,
    use_tree_attention,
)
from judgeforge.trees.packing import PackedRow, continuation, lay_out

logger = logging.getLogger(__name__)

_SHAREABLE_LAYERS = {"full_attention", "sliding_attention", "linear_attention"}
# The most by which log-probabilities may differ on average, relative to 1 + their mean size.
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.04, torch.float16: 0.04}
# The limit for gradients, relative to their norm. In bfloat16, SmolLM2's differ by up to 0.07.
_GRADIENT_TOLERANCE = {torch.float32: 0.05, torch.bfloat16: 0.5, torch.float16: 0.5}


def choose_kernel(
    model: Any, row: PackedRow | None = None, *, training: bool = False
) -> Kernel | None:
    """Return the fastest kernel that passes its trial, or None if the model must run flat.

    Either way, the model is left ready for `read_row`.

    Args:
        model: A causal language model, with or without PEFT.
        row: The row to try. None stands for a small made-up one.
        training: Whether the kernel will need a backward pass.
    """
    accept_rows(model)
    inner = causal_lm(model)
    if not can_share_prefixes(inner):
        logger.warning("This model's layers cannot share prefixes, so it runs flat.")
        return None

    row = row or trial_row()
    with torch.no_grad():
        expected = read_row(model, row, None).logprobs
    use_tree_attention(model)
    kernels = candidates(inner, training)
    for kernel, fallback in zip(kernels, [*kernels[1:], "flat samples"], strict=True):
        if (fault := fault_of_kernel(model, row, kernel, expected, training)) is None:
            return kernel
        logger.warning(
            "Tree attention by %s failed its check (%s); using %s.", kernel, fault, fallback
        )
    use_tree_attention(model, False)
    return None


def fault_of_kernel(
    model: Any, row: PackedRow, kernel: Kernel, expected: torch.Tensor, training: bool = False
) -> str | None:
    """Return what is wrong with a kernel, or None if it passes its trial.

    Args:
        model: A model with tree attention switched on.
        row: The row to try.
        kernel: The kernel to try.
        expected: The row's log-probabilities by a path that is trusted, of shape (reads,).
        training: Whether the kernel will need a backward pass.
    """
    try:
        return _try_kernel(model, row, kernel, expected, training)
    except Exception as error:  # compilers and kernels fail in ways that cannot be listed
        return f"{type(error).__name__}: {str(error)[:200]}"


def can_share_prefixes(model: Any) -> bool:
    """Whether every layer of a model is of a kind that can follow a tree.

    Args:
        model: A transformers model.
    """
    kinds = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    return kinds <= _SHAREABLE_LAYERS and model.config._attn_implementation != "eager"


def candidates(model: Any, training: bool) -> list[Kernel]:
    """Return the kernels to try, with the fastest first.

    Args:
        model: A transformers model, on its device.
        training: Whether the kernel will need a backward pass.
    """
    if model.device.type == "cuda" and training and not is_recurrent(model):
        return ["flex", "sdpa"]
    if model.device.type == "cpu" and _compute_dtype(model) == torch.bfloat16:
        return ["matmul", "sdpa"]
    if model.device.type == "cpu" and onednn.AVAILABLE and not training:
        return ["onednn", "sdpa"]
    return ["sdpa"]


def mismatch(model: Any, actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    """Return how a fast path's result differs from the plain one, or None if they agree.

    Args:
        model: The model that gave both.
        actual: The fast path's log-probabilities, of shape (reads,). If they have gradients,
            those are compared too.
        expected: The plain path's log-probabilities, of shape (reads,).
    """
    dtype = _compute_dtype(causal_lm(model))
    difference = (actual - expected).abs().mean().item()
    if not difference <= _TOLERANCE[dtype] * (1 + expected.abs().mean().item()):
        return f"log-probabilities differ from the plain ones by {difference:.2g}"
    if not actual.requires_grad:
        return None
    error = _gradient_error(model, actual, expected)
    is_random = any(isinstance(m, torch.nn.Dropout) and m.training and m.p for m in model.modules())
    if not error < (math.inf if is_random else _GRADIENT_TOLERANCE[dtype]):
        return f"gradients differ from the plain ones by {error:.2g} of their norm"
    return None


def _compute_dtype(model: Any) -> torch.dtype:
    """Return the type that a model's products are computed in, which autocast can lower."""
    device = model.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else model.dtype


def _gradient_error(model: Any, actual: torch.Tensor, expected: torch.Tensor) -> float:
    """Return the norm of the gradients' difference, relative to the norm of the expected ones."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    got, wanted = (
        torch.autograd.grad(reads.sum(), trained, materialize_grads=True)
        for reads in (actual, expected)
    )
    error = get_total_norm([a - b for a, b in zip(got, wanted, strict=True)])
    return float(error / get_total_norm(wanted))


def _try_kernel(
    model: Any, row: PackedRow, kernel: Kernel, expected: torch.Tensor, training: bool
) -> str | None:
    with torch.no_grad():
        fault = mismatch(model, read_row(model, row, kernel).logprobs, expected)
        first, second = (read_row(model, trial_row(seed), kernel).logprobs for seed in (0, 1))
    # A real row's gradients may fit only with checkpointing, which is not on yet.
    if training and not fault:
        fault = mismatch(model, *(read_row(model, trial_row(), k).logprobs for k in (kernel, None)))

    # Rounding can hide a small leak between branches from that comparison. So the last branch
    # must also give the same result when only its neighbours change.
    last = trial_row().read_counts[-1]
    if not torch.allclose(first[-last:], second[-last:], atol=1e-4, rtol=0):
        return "a branch sees its neighbours"
    return fault


def trial_row(seed: int = 0) -> PackedRow:
    """Return a small row: one branch alone, and then two that share a trunk.

    Args:
        seed: Changes only the tokens that the last branch must not see.
    """
    noise = np.random.default_rng(seed).integers(40, 90, size=(2, 12)).tolist()
    trunk, leaf = list(range(10, 22)), list(range(22, 34))
    sequences = [noise[0], trunk + noise[1], trunk + leaf]
    return lay_out([continuation(as_tokens(tokens), 1) for tokens in sequences])
