"""Settings without which a CPU spends much of its time on other things than arithmetic."""

import ctypes
import platform
from functools import partial
from typing import Any

import torch

from judgeforge.trees import onednn

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors' memory, instead of having the kernel zero new pages."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def tune_for_inference(model: Any) -> None:
    """Run a float32 model's linear layers on oneDNN."""
    for module in model.modules() if onednn.AVAILABLE else ():
        if type(module) is torch.nn.Linear:
            if module is not model.get_output_embeddings():  # which may be the input's too
                module.weight.data = module.weight.data.T.contiguous().T  # oneDNN's faster layout
            module.forward = partial(onednn.linear, weight=module.weight, bias=module.bias)  # type: ignore[method-assign]
