"""Cutting a long run into pieces whose results can be saved as they come."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import groupby, islice

from judgeforge.core.rating import Case
from judgeforge.core.verdict import Verdict

Score = Callable[[Sequence[Case]], list[Verdict]]
Batches = Iterator[tuple[Sequence[Case], list[Verdict]]]

_FIRST_BATCH, _LARGEST_BATCH = 128, 4096
_BATCH_SECONDS = 30


def one_by_one(score: Score, cases: Iterable[Case], in_flight: int) -> Batches:
    """For a server, which is kept busy without waiting for the slowest reply of a batch."""
    remaining, asked = iter(cases), dict[Future[list[Verdict]], Case]()
    with ThreadPoolExecutor(in_flight) as pool:
        while True:
            asked |= {pool.submit(score, [c]): c for c in islice(remaining, in_flight - len(asked))}
            if not asked:
                return
            done = list(wait(asked, return_when=FIRST_COMPLETED).done)
            yield [asked.pop(future) for future in done], [future.result()[0] for future in done]


def timed_batches(score: Score, cases: Iterable[Case]) -> Batches:
    """For a model in this process: batches as large as it finishes in about half a minute."""
    size = _FIRST_BATCH
    for batch in whole_trees(cases, lambda: size):  # noqa: B023  (it is meant to change)
        started = time.monotonic()
        verdicts = score(batch)
        pace = len(batch) / max(1e-3, time.monotonic() - started)
        size = min(max(int(pace * _BATCH_SECONDS), _FIRST_BATCH // 4), _LARGEST_BATCH)
        yield batch, verdicts


def whole_trees(cases: Iterable[Case], size: Callable[[], int]) -> Iterator[list[Case]]:
    """Batches of `size` or a little more, which end with an instruction where they can."""
    batch: list[Case] = []
    for _, tree in groupby(cases, lambda case: case.instruction):
        while part := list(islice(tree, size())):
            batch += part
            if len(batch) >= size():
                yield batch
                batch = []
    if batch:
        yield batch
