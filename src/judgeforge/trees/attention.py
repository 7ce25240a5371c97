"""Attention over a row of tries, plugged into transformers through `AttentionInterface`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from judgeforge.trees import onednn

IMPLEMENTATION = "judgeforge_tree"

Kernel = Literal["flex", "sdpa", "matmul", "onednn"]

# Past this many keys, `matmul` recomputes a block's probabilities instead of keeping them.
KEPT_KEYS = 1024
# `onednn` repacks the keys for each block of queries, so past this many its blocks are larger.
_MANY_KEYS = 1024


class Attend(Protocol):
    """Takes and returns (1, heads, tokens, head size); keys and values may have fewer heads."""

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None
    ) -> Tensor: ...


@dataclass(frozen=True)
class _Blocks:
    nodes: list[Tensor]
    """Those that each block of queries can see."""
    masks: list[Tensor]

    def gather(self, states: Tensor) -> Iterable[Tensor]:
        """Each block's keys or values, made as they are needed, so that they stay in the cache."""
        if states.requires_grad:  # one gather has one scatter as its backward pass
            sizes = [len(nodes) for nodes in self.nodes]
            return states.index_select(2, torch.cat(self.nodes)).split(sizes, dim=2)
        return (take(states, nodes) for nodes in self.nodes)


def take(states: Tensor, nodes: Tensor) -> Tensor:
    """The keys or values of some nodes, in ascending order. A row's first nodes need no copy."""
    if states.is_cpu and (not len(nodes) or nodes[-1] == len(nodes) - 1):
        return states[:, :, : len(nodes)]
    return states.index_select(2, nodes)


def visible(
    positions: Tensor, reach: Tensor, query: Tensor, key: Tensor, window: int | Tensor | None
) -> Tensor:
    """Whether node `query` attends to node `key`. A window is measured in positions."""
    on_path = (key <= query) & (query < reach[key])
    return on_path if window is None else on_path & (positions[query] - positions[key] < window)


class TreeAttention:
    """The attention of one row. Its masks are built once and serve every layer.

    Nodes before `first_query` are keys only.
    """

    def __init__(
        self, positions: Tensor, reach: Tensor, kernel: Kernel, first_query: int = 0
    ) -> None:
        self.positions, self.reach, self.kernel = positions, reach, kernel
        self._first_query = first_query
        self._block_size = 128 if reach.is_cpu else 1024
        if kernel == "onednn" and first_query > _MANY_KEYS:
            self._block_size = 256
        self._blocks: dict[int | None, _Blocks] = {}

    @torch.compiler.disable  # its blocks differ from row to row
    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None
    ) -> Tensor:
        blocks = self._blocks_for(window, query.dtype)
        queries = query.split(self._block_size, dim=2)
        keys, values = blocks.gather(key), blocks.gather(value)
        attend = {"sdpa": _by_sdpa, "matmul": _by_matmul, "onednn": _by_onednn}[self.kernel]
        parts = zip(queries, keys, values, blocks.masks, strict=True)
        outputs = [attend(*part, scale).transpose(1, 2) for part in parts]
        return torch.cat(outputs, 1).transpose(1, 2)  # token by token, as the next layer reads it

    def _blocks_for(self, window: int | None, dtype: torch.dtype) -> _Blocks:
        """A block of queries needs only itself and its first node's ancestors as keys.

        So the cost grows with the depth of the tree, and not with the length of the row.
        """
        if window not in self._blocks:
            nodes = torch.arange(len(self.reach), device=self.reach.device)
            keys, masks = [], []
            for queries in nodes[self._first_query :].split(self._block_size):
                seen = nodes[(nodes <= queries[-1]) & (self.reach > queries[0])]
                if self.kernel == "onednn" and len(seen) > 0.9 * queries[-1]:
                    seen = nodes[: queries[-1] + 1]  # masking a few more is cheaper than a copy
                hidden = ~visible(
                    self.positions, self.reach, queries[:, None], seen[None, :], window
                )
                keys.append(seen)
                if self.kernel == "onednn":  # its mask starts after the keys that all queries see
                    hidden = hidden[:, int(hidden.any(0).int().argmax()) :]
                masks.append(torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf))
            self._blocks[window] = _Blocks(keys, masks)
        return self._blocks[window]


def _by_sdpa(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    if query.is_cuda:  # CUDA's memory-efficient kernel takes a mask, but no grouped heads
        groups = query.shape[1] // key.shape[1]
        key, value = (x.repeat_interleave(groups, dim=1) for x in (key, value))
    return scaled_dot_product_attention(
        query, key, value, attn_mask=mask, scale=scale, enable_gqa=not query.is_cuda
    )


def _by_matmul(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Plain products, which use a CPU's bfloat16 units where its SDPA kernel may not."""

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        heads = key.shape[1]
        scores = (query * scale).reshape(heads, -1, query.shape[-1]) @ key[0].mT
        weights = (scores.view(heads, -1, *mask.shape) + mask).softmax(-1).view_as(scores)
        return (weights @ value[0]).view(*query.shape[:-1], -1)

    if mask.shape[1] > KEPT_KEYS and torch.is_grad_enabled():
        return checkpoint(attend, query, key, value, use_reentrant=False, preserve_rng_state=False)
    return attend(query, key, value)


def _by_onednn(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    outputs = []
    groups = (query[0] * scale).unflatten(0, (key.shape[1], -1))
    for queries, keys, values in zip(groups, key[0], value[0], strict=True):
        scores = onednn.linear(queries, keys.contiguous())
        scores[..., -mask.shape[1] :] += mask
        outputs.append(onednn.linear(torch.softmax(scores, -1, out=scores), values.contiguous().T))
    return torch.cat(outputs)[None]


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    attend: Attend | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    """Hands a layer's attention to `attend`. Without one, the model runs as it always does."""
    if attend is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)
    scale = kwargs.get("scaling") or query.shape[-1] ** -0.5
    query, key = query.to(value.dtype), key.to(value.dtype)
    output = attend(query, key, value, scale, kwargs.get("sliding_window"))
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, sdpa_mask)
