"""The forward pass that SFT, GRPO and scoring share: a packed row in, log-probabilities out.

1. The row's tokens go through the model's own layers, with their depths as position ids.
2. In each layer, attention is handed to a kernel that lets a node see only its ancestors.
3. `lm_head` turns the states at the nodes that are read into log-probabilities.

Without a kernel, each branch runs alone through the model's own code. That is called running flat,
and it is the reference that every kernel is checked against.
"""

from functools import wraps
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers.modeling_layers import GradientCheckpointingLayer

from judgeforge.trees import flex_attention
from judgeforge.trees.attention import IMPLEMENTATION, Attend, Kernel, TreeAttention
from judgeforge.trees.lm_head import (
    LogprobOptions,
    TokenLogprobs,
    logprobs_from_logits,
    logprobs_from_states,
)
from judgeforge.trees.packing import PackedRow
from judgeforge.trees.recurrent import Forks, fork_recurrent_layers
from judgeforge.trees.streaming import Trunk, in_slices
from judgeforge.trees.transfer import on_device
from judgeforge.trees.unread import reading


class ForwardOptions(NamedTuple):
    """What `read_row` passes through the model's wrappers, beside the row.

    Args:
        kernel: The attention kernel, or None to run flat.
        logprob_options: The temperature, and whether entropies are wanted.
        trunk: The cache of the last row's opening, or None.
    """

    kernel: Kernel | None
    logprob_options: LogprobOptions
    trunk: Trunk | None


def causal_lm(model: Any) -> Any:
    """Return the transformers model inside any PEFT wrapper.

    Args:
        model: A PEFT model or a transformers model.
    """
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def layers_of(model: Any) -> list[Any]:
    """Return a model's decoder layers, from the first to the last.

    Args:
        model: A PEFT model or a transformers model.
    """
    return [part for part in model.modules() if isinstance(part, GradientCheckpointingLayer)]


def accept_rows(model: Any) -> None:
    """Extend a model's forward pass so that `read_row` can call it. Its usual calls still work.

    Going through the model's own call keeps autocast and the distributed wrappers in effect.

    Args:
        model: A causal language model, with or without PEFT. It is changed in place, once.
    """
    inner = causal_lm(model)
    if getattr(inner, "accepts_rows", False):
        return
    usual_forward = inner.forward

    @wraps(type(inner).forward)
    def forward(self: Any, *args: Any, row: PackedRow | None = None, **kwargs: Any) -> Any:
        if row is None:
            return usual_forward(*args, **kwargs)
        options: ForwardOptions = kwargs["row_options"]
        if options.kernel is None:
            return _read_flat(usual_forward, row, self.device, options)
        return _read_tree(self, row, options)

    inner.forward = MethodType(forward, inner)
    inner.accepts_rows = True
    fork_recurrent_layers(inner)


def use_tree_attention(model: Any, enabled: bool = True) -> None:
    """Switch a model's layers to the attention that follows a tree, or back to SDPA.

    Args:
        model: A causal language model, with or without PEFT.
        enabled: Whether to switch to it, and not back.
    """
    causal_lm(model).set_attn_implementation(IMPLEMENTATION if enabled else "sdpa")


def read_row(
    model: Any,
    row: PackedRow,
    kernel: Kernel | None,
    *,
    logprob_options: LogprobOptions | None = None,
    trunk: Trunk | None = None,
) -> TokenLogprobs:
    """Run a row, and return the log-probability of each of its reads, of shape (reads,).

    Args:
        model: A model that `accept_rows` has prepared, in any wrappers.
        row: The packed branches.
        kernel: The kernel that `choose_kernel` gave, or None to run flat.
        logprob_options: None stands for a temperature of 1, with no entropies.
        trunk: A cache that carries a row's opening over to the next call. Only inference on a CPU
            uses it.
    """
    options = ForwardOptions(kernel, logprob_options or LogprobOptions(), trunk)
    return TokenLogprobs(*model(row=row, row_options=options))


def hidden_states(
    model: Any, tokens: Tensor, positions: Tensor, attend: Attend, forks: Forks | None = None
) -> Tensor:
    """Return the last layer's output, of shape (tokens, hidden).

    Args:
        model: A transformers causal language model with tree attention switched on.
        tokens: The token ids, of shape (tokens,).
        positions: Each token's position in its own sequence, of shape (tokens,).
        attend: Computes each layer's attention.
        forks: The row's shape, for a model that has recurrent layers.
    """
    # transformers builds no mask of its own if it is given one with four dimensions.
    unused_mask = torch.empty(1, 1, 1, 1, device=tokens.device)
    output = model.base_model(
        input_ids=tokens[None],
        position_ids=positions[None],
        attention_mask=unused_mask,
        use_cache=False,
        attend=attend,
        **({"forks": forks} if forks else {}),
    )
    return output.last_hidden_state[0]


def is_recurrent(model: Any) -> bool:
    """Whether a model has linear-attention layers, as Qwen3.5 does.

    Args:
        model: A causal language model, with or without PEFT.
    """
    config = causal_lm(model).config.get_text_config()
    return "linear_attention" in (getattr(config, "layer_types", None) or ())


def row_states(model: Any, row: PackedRow, options: ForwardOptions, nodes: Tensor) -> Tensor:
    """Run a row through a model's layers, and return their output at some nodes: (nodes, hidden).

    Args:
        model: A transformers model with tree attention switched on.
        row: The packed branches.
        options: The kernel, and the cache of the last row's opening.
        nodes: The nodes that are wanted, in ascending order, of shape (nodes,).
    """
    device, kernel = model.device, options.kernel
    assert kernel is not None
    tokens, positions, reach = (
        on_device(x, device) for x in (row.tokens, row.positions, row.reach)
    )
    forks = Forks(row, device) if is_recurrent(model) else None
    attend: Attend
    if kernel == "flex":  # each padding token is a tree of its own
        extra = flex_attention.padding(len(row))
        tokens, positions = pad(tokens, (0, extra)), pad(positions, (0, extra))
        reach = torch.cat([reach, torch.arange(1, extra + 1, device=device) + len(row)])
        window = getattr(model.config.get_text_config(), "sliding_window", None)
        attend = flex_attention.FlexTreeAttention(positions, reach, window)
        with reading(nodes):
            return hidden_states(model, tokens, positions, attend)[nodes]
    if device.type == "cpu" and not forks and not torch.is_grad_enabled():
        states = []
        for part, attend in in_slices(row, kernel, options.trunk or Trunk()):
            wanted = nodes[(part.start <= nodes) & (nodes < part.stop)] - part.start
            with reading(wanted):
                states.append(hidden_states(model, tokens[part], positions[part], attend)[wanted])
        return torch.cat(states)
    attend = TreeAttention(positions, reach, kernel)
    with reading(nodes):
        return hidden_states(model, tokens, positions, attend, forks)[nodes]


def _read_tree(model: Any, row: PackedRow, options: ForwardOptions) -> TokenLogprobs:
    # Several reads can follow one node, which still goes through the output layer only once.
    nodes, index = np.unique(row.sources, return_inverse=True)
    states = row_states(model, row, options, on_device(nodes, model.device))
    return logprobs_from_states(
        model.get_output_embeddings(), states, index, row.targets, options.logprob_options
    )


def _read_flat(
    forward: Any, row: PackedRow, device: torch.device, options: ForwardOptions
) -> TokenLogprobs:
    parts = []
    for branch in row.branches():
        at, index = np.unique(branch.at, return_inverse=True)
        logits = forward(
            input_ids=on_device(branch.tokens, device)[None],
            use_cache=False,
            logits_to_keep=on_device(at, device),
        ).logits[0]
        parts.append(logprobs_from_logits(logits, index, branch.targets, options.logprob_options))
    return TokenLogprobs(*(torch.cat(values) for values in zip(*parts, strict=True)))
