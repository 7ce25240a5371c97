"""A row's attention as one FlexAttention call, for a GPU.

FlexAttention skips each 128 × 128 block that is wholly masked, and applies no mask to one that is
wholly visible. Unlike `TreeAttention`, the call can be compiled together with its layer.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention

from judgeforge.trees.attention import visible

BLOCK = 128


def padding(length: int) -> int:
    """Return how many tokens make a row a whole number of blocks, and at least two.

    A row of one block would be compiled anew.

    Args:
        length: The nodes in the row.
    """
    return max(-length % BLOCK, 2 * BLOCK - length)


class FlexTreeAttention:
    """The attention of one row that is padded to whole blocks.

    Args:
        positions: Each node's depth, of shape (nodes,).
        reach: One past the end of each node's subtree, of shape (nodes,).
        window: The model's sliding window, or None if it has none.
    """

    def __init__(self, positions: Tensor, reach: Tensor, window: int | None) -> None:
        self._masks = {size: block_mask(positions, reach, size) for size in {None, window}}

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None
    ) -> Tensor:
        """Return the attention's output, in the shape of `query`. This implements `Attend`.

        Args:
            query: A tensor of shape (1, heads, nodes, head size).
            key: A tensor of shape (1, key heads, nodes, head size).
            value: A tensor of the same shape as `key`.
            scale: The factor on each product of a query and a key.
            window: The model's sliding window if this layer uses it, or None.
        """
        flex: Any = flex_attention if torch.compiler.is_compiling() else _compiled(query.is_cuda)
        # Most of the row attends to a trunk's keys. With grouped heads, the backward pass would
        # leave those keys to a few thread blocks while the rest of the card waits.
        groups = query.shape[1] // key.shape[1]
        key, value = (states.repeat_interleave(groups, 1) for states in (key, value))
        return flex(query, key, value, block_mask=self._masks[window], scale=scale)


def block_mask(positions: Tensor, reach: Tensor, window: int | None) -> BlockMask:
    """Build a row's mask from `reach` alone, without testing every pair of nodes.

    A block of keys is seen if any of its nodes reaches the block of queries, and is seen in full if
    all of them reach past that block.

    Args:
        positions: Each node's depth, of shape (nodes,), in whole blocks.
        reach: One past the end of each node's subtree, of shape (nodes,).
        window: The layer's sliding window, or None if it has none.
    """
    positions, reach = positions.int(), reach.int()
    blocks = reach.view(-1, BLOCK)  # (blocks, BLOCK)
    starts = BLOCK * torch.arange(len(blocks), device=reach.device)[:, None]
    # `seen` and `full` have the shape (blocks of queries, blocks of keys).
    seen = (starts >= starts.T) & (blocks.amax(1) > starts)
    full = (starts > starts.T) & (blocks.amin(1) >= starts + BLOCK) & (window is None)
    return BlockMask.from_kv_blocks(
        *_listed(seen & ~full),
        *_listed(full),
        BLOCK_SIZE=BLOCK,
        mask_mod=lambda batch, head, query, key: visible(positions, reach, query, key, window),
    )


def _listed(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Turn flags of shape (query blocks, key blocks) into FlexAttention's counts and indices."""
    chosen = blocks[None, None].int()
    return chosen.sum(-1).int(), chosen.argsort(dim=-1, descending=True, stable=True).int()


@cache
def _compiled(for_any_length: bool) -> Callable[..., Any]:
    return torch.compile(flex_attention, dynamic=for_any_length)
