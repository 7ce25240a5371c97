"""Two settings without which a CPU spends much of its time on other things than arithmetic."""

import ctypes
import platform
from functools import partial

import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors' memory, instead of having the kernel zero new pages."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def multiply_with_onednn(model: torch.nn.Module) -> None:
    """Run float32 linear layers, for inference only, on oneDNN. MKL is slower on AMD cores."""
    if torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64"):
        for module in model.modules():
            if type(module) is torch.nn.Linear and module.weight.dtype == torch.float32:
                module.forward = partial(_linear, module)


def _linear(module: torch.nn.Linear, inputs: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, module.weight, module.bias, "none", [], "")
