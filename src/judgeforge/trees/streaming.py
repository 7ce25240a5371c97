"""Inference on a row a slice at a time, keeping only the keys and values of the current path.

A CPU then works within its cache, and memory follows the tree's depth and not the row's length.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from judgeforge.trees.attention import Attend, Kernel, TreeAttention

SLICE_TOKENS = 512


def in_slices(positions: Tensor, reach: Tensor, kernel: Kernel) -> Iterator[tuple[slice, Attend]]:
    """Each slice with its attention. A slice must go through the model before the next is taken."""
    held = reach[:0]  # the nodes whose keys and values the last slice left
    states: list[tuple[Tensor, Tensor]] = []
    for start in range(0, len(reach), SLICE_TOKENS):
        end = min(start + SLICE_TOKENS, len(reach))
        ancestors = (reach[held] > start).nonzero()[:, 0]
        held = torch.cat([held[ancestors], torch.arange(start, end, device=reach.device)])
        # With its ancestors put in front, a slice is a small row of its own.
        offset = len(ancestors)
        tree = TreeAttention(positions[held], reach[held] - start + offset, kernel, offset)
        attend = _Slice(tree, ancestors, states)
        yield slice(start, end), attend
        states = attend.states


class _Slice:
    def __init__(
        self, tree: TreeAttention, ancestors: Tensor, earlier: list[tuple[Tensor, Tensor]]
    ) -> None:
        self._tree, self._ancestors, self._earlier = tree, ancestors, earlier
        self.states: list[tuple[Tensor, Tensor]] = []

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None
    ) -> Tensor:
        keys, values = (x[0].transpose(0, 1) for x in (key, value))
        if self._earlier:
            old_keys, old_values = self._earlier.pop(0)
            keys = torch.cat([old_keys.index_select(0, self._ancestors), keys])
            values = torch.cat([old_values.index_select(0, self._ancestors), values])
        self.states.append((keys, values))
        key, value = (x.transpose(0, 1)[None] for x in (keys, values))
        return self._tree(query, key, value, scale, window)
