"""Settings without which a CPU spends much of its time on other things than arithmetic."""

import ctypes
import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from judgeforge.trees import onednn

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_SLICE_TOKENS = 512


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors' memory, instead of having the kernel zero new pages."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def tune_for_inference(model: Any) -> None:
    """Run a float32 model's linear layers on oneDNN, and its MLPs on what the cache holds."""
    for module in model.modules():
        if onednn.AVAILABLE and type(module) is torch.nn.Linear:
            module.forward = partial(onednn.linear, weight=module.weight, bias=module.bias)  # type: ignore[method-assign]
        elif type(module).__name__.endswith("MLP"):
            module.forward = partial(_in_slices, module.forward)


def _in_slices(forward: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    return torch.cat([forward(part) for part in inputs.split(_SLICE_TOKENS, dim=-2)], dim=-2)
