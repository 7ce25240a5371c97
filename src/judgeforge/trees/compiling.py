"""Compiling a model's layers, which saves memory traffic and calls from Python."""

import logging
from collections.abc import Callable, Mapping
from functools import cache
from inspect import unwrap
from typing import Any

import torch

from judgeforge.trees.attention import Kernel
from judgeforge.trees.flex_attention import FlexTreeAttention
from judgeforge.trees.forward import layers_of, read_row
from judgeforge.trees.kernel_choice import mismatch, trial_row

logger = logging.getLogger(__name__)


def compile_layers(model: Any, kernel: Kernel | None) -> bool:
    """Compile the layers for rows of any length, and return whether that worked.

    If compiling fails or changes the result, it is undone. All layers share one compiled graph, so
    the cost does not grow with the model's depth.

    Args:
        model: A model that `accept_rows` has prepared. It is changed in place.
        kernel: Its attention kernel, or None if it runs each branch alone.
    """
    layers = layers_of(model)
    expected = read_row(model, trial_row(), kernel).logprobs
    for layer in layers:
        layer.__class__ = _compiled_layer(layer.__class__, _has_gradients)
    model.enable_input_require_grads()  # or the first layer would need a graph of its own
    was_training = model.training
    try:
        fault = mismatch(model, read_row(model.train(), trial_row(), kernel).logprobs, expected)
    except Exception as error:  # compilers fail in ways that cannot be listed
        fault = str(error)[:200]
    model.train(was_training)
    if fault:
        logger.warning("Compiling failed (%s), so the layers run uncompiled.", fault)
        for layer in layers:
            layer.__class__ = type(layer).__bases__[0]
    return not fault


def compile_for_scoring(model: Any) -> None:
    """Compile the layers for rows that run on the `flex` kernel. Other kernels stay uncompiled.

    The last layer is left out, because it computes only the tokens that are read.

    Args:
        model: A model that `accept_rows` has prepared. It is changed in place.
    """
    for layer in layers_of(model)[:-1]:
        layer.__class__ = _compiled_layer(layer.__class__, _is_on_flex)


def _has_gradients(arguments: Mapping[str, Any]) -> bool:
    """Validation and generation are too short and too varied to pay for compiling."""
    return torch.is_grad_enabled()


def _is_on_flex(arguments: Mapping[str, Any]) -> bool:
    return isinstance(arguments.get("attend"), FlexTreeAttention)


@cache
def _compiled_layer(kind: Any, is_wanted: Callable[[Mapping[str, Any]], bool]) -> Any:
    """Return a subclass of a layer, which runs compiled where `is_wanted` of a call's keywords.

    A subclass keeps checkpointing outside of what is compiled.
    """
    # transformers wraps the subclass for checkpointing too, so this wrapper would only make the
    # layer compile twice.
    plain = unwrap(kind.forward, stop=lambda f: f.__code__.co_name != "forward_with_checkpointing")
    # Inductor's patterns would turn each of LoRA's sums into an addmm, which starts with a copy.
    compiled = torch.compile(plain, dynamic=True, options={"pattern_matcher": False})

    def forward(*args: Any, **kwargs: Any) -> Any:
        return (compiled if is_wanted(kwargs) else plain)(*args, **kwargs)

    return type(kind.__name__, (kind,), {"forward": forward})
