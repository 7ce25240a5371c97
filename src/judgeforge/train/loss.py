"""What SFT minimises on a row: cross-entropy, and a ranking term among its answers."""

from collections import defaultdict
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from judgeforge.core.criterion import Criterion
from judgeforge.trees.attention import Kernel
from judgeforge.trees.forward import read_row
from judgeforge.trees.packing import Row


def row_loss(model: Any, row: Row, kernel: Kernel | None, rank_weight: float = 0.0) -> Tensor:
    """A sum over the row, to be divided by the total weight of a step's reads."""
    logprobs = read_row(model, row, kernel).logprobs
    loss = -(logprobs * torch.from_numpy(row.weights).to(logprobs.device)).sum()
    return loss + rank_weight * _ranking_loss(logprobs, row) if rank_weight else loss


def _ranking_loss(logprobs: Tensor, row: Row) -> Tensor:
    """The pairwise logistic loss of RankNet, among the row's ratings on each criterion.

    An answer's strength is the log-odds of its `expected`, taken on 0 to 1. Cross-entropy spends
    most of a short run on each criterion's average, which cancels out of a difference. Each
    rating counts once, however many others it is compared with.
    """
    groups: dict[Criterion, list[tuple[int, float]]] = defaultdict(list)
    for leaf, end in zip(row.tags, accumulate(row.read_counts), strict=True):
        if leaf.reads_levels:
            groups[leaf.rating.case.criterion].append((end, leaf.rating.mean))
    total = logprobs.new_zeros(())
    for criterion, members in groups.items():
        if len(members) < 2:
            continue
        ends, means = (torch.tensor(x, device=logprobs.device) for x in zip(*members, strict=True))
        levels = logprobs.new_tensor(criterion.levels)
        read = logprobs[ends[:, None] + torch.arange(-len(levels), 0, device=logprobs.device)]
        above, below = (levels - levels[0]).log(), (levels[-1] - levels).log()
        strength = (read + above).logsumexp(1) - (read + below).logsumexp(1)
        outranks = means[:, None] > means + 1e-6
        pairs = softplus(strength - strength[:, None]) * outranks
        total = total + 2 * pairs.sum() / (len(members) - 1)
    return total
