"""Compiling the parts of a layer that are bound by memory traffic."""

import logging
from typing import Any

import torch

from judgeforge.trees.forward import read_row
from judgeforge.trees.packing import Row

logger = logging.getLogger(__name__)


def compile_layers(model: Any, row: Row) -> bool:
    """Compile the MLPs and norms for any row length. If that fails on `row`, undo it.

    All layers share one compiled graph, so the cost does not grow with the model's depth.
    """
    modules = [m for m in model.modules() if type(m).__name__.endswith(("MLP", "RMSNorm"))]
    for module in modules:
        module.forward = torch.compile(module.forward, dynamic=True)
    try:
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        torch.autograd.grad(read_row(model, row, None).logprobs.sum(), trained, allow_unused=True)
    except Exception as error:  # compilers fail in ways that cannot be listed
        logger.warning("Compiling failed (%s), so the layers run uncompiled.", str(error)[:200])
        for module in modules:
            del module.forward
        return False
    return True
