"""float32 products on oneDNN, for inference. torch's default, MKL, is much slower on AMD cores."""

import platform
from typing import Any

import torch
from torch import Tensor

AVAILABLE = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def swiglu(mlp: Any, inputs: Tensor) -> Tensor:
    """`down(silu(gate(x)) * up(x))`, with the activation and the product inside the kernels."""
    gate, up = mlp.gate_proj, mlp.up_proj
    fused = torch.ops.mkldnn._linear_pointwise
    gated = fused(inputs, gate.weight, gate.bias, "swish", [], "")
    return mlp.down_proj(fused.binary(inputs, gated, up.weight, up.bias, "mul"))
