"""Scoring on a GPU with compiled layers and FlexAttention, once there is enough work to pay for it.

Compiling takes about a minute, which a short job should not wait for. So rows run on the plain
path until they have taken that long. The next row is then run both ways, and the compiled path
takes over only if it gives the same result and is faster. Only the main thread ever compiles. A
server scores on other threads, and its clients must not wait that long.
"""

import logging
import threading
import time
from typing import Any

from torch import Tensor

from judgeforge.backends import precision
from judgeforge.trees.attention import Kernel
from judgeforge.trees.compiling import compile_for_scoring
from judgeforge.trees.forward import read_row
from judgeforge.trees.kernel_choice import fault_of_kernel
from judgeforge.trees.packing import PackedRow

logger = logging.getLogger(__name__)

SECONDS_BEFORE_COMPILING = 60.0
SHORTEST_TRIAL = 1024  # tokens; a shorter row says little about the speed of full ones


class CompiledScoring:
    """Reads a model's rows by the faster of two paths. Only one thread may use it at a time.

    Args:
        model: A causal language model that `choose_kernel` has prepared, with no recurrent layers.
        kernel: The kernel that it chose, which is the plain path.

    Attributes:
        is_compiled: Whether rows now take the compiled path.
    """

    def __init__(self, model: Any, kernel: Kernel) -> None:
        self._model, self._plain_kernel = model, kernel
        self._plain_seconds, self._was_tried, self.is_compiled = 0.0, False, False

    def read(self, row: PackedRow) -> Tensor:
        """Return the log-probability of each of a row's reads, of shape (reads,), on the CPU.

        Args:
            row: The packed branches. Gradients must be off.
        """
        if self.is_compiled:
            try:
                return self._timed(row, "flex")[0]
            except Exception as error:  # a row of a new shape can be compiled anew, and fail
                logger.warning("Compiled scoring failed (%.200s), so it goes on uncompiled.", error)
                self.is_compiled = False
        logprobs, seconds = self._timed(row, self._plain_kernel)
        self._plain_seconds += seconds
        is_due = self._plain_seconds >= SECONDS_BEFORE_COMPILING and len(row) >= SHORTEST_TRIAL
        if is_due and not self._was_tried and threading.current_thread() is threading.main_thread():
            fault = self._fault_of_compiling(row, logprobs, seconds)
            self._was_tried, self.is_compiled = True, fault is None
            if fault:
                logger.info("Scoring stays uncompiled, because when compiled %s.", fault)
        return logprobs

    def _fault_of_compiling(self, row: PackedRow, plain: Tensor, seconds: float) -> str | None:
        """Compile, and compare with the row's `plain` log-probabilities and their `seconds`."""
        logger.info("Compiling the judge's layers for a long run of scoring.")
        compile_for_scoring(self._model)
        if fault := fault_of_kernel(self._model, row, "flex", plain.to(self._model.device)):
            return f"it fails its check ({fault})"
        found, compiled_seconds = self._timed(row, "flex")
        both = ([x.double().numpy() for x in one.split(row.read_counts)] for one in (found, plain))
        if not (moved := precision.shift(*both)) <= precision.MOST_SHIFT:
            return f"it moves `expected` by {moved:.2g} of the scale"
        return "it is no faster" if compiled_seconds >= seconds else None

    def _timed(self, row: PackedRow, kernel: Kernel) -> tuple[Tensor, float]:
        started = time.monotonic()
        logprobs = read_row(self._model, row, kernel).logprobs.cpu()  # this waits for the GPU
        return logprobs, time.monotonic() - started
