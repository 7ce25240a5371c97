"""Token sequences, as compact arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int32]


def as_tokens(ids: Sequence[int]) -> Tokens:
    return np.asarray(ids, dtype=np.int32)


def common_length(first: Tokens, second: Tokens) -> int:
    """The length of the longest prefix that two sequences share."""
    length = min(len(first), len(second))
    differing = np.flatnonzero(first[:length] != second[:length])
    return int(differing[0]) if len(differing) else length


def prefix_order(sequences: Sequence[Tokens]) -> list[int]:
    """Indices in an order that puts sequences with a shared prefix side by side."""
    return sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes())
