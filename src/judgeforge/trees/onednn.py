"""float32 products on oneDNN, for inference. torch's default, MKL, is much slower on AMD cores."""

import platform

import torch
from torch import Tensor

AVAILABLE = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
