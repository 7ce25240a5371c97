"""`judgeforge serve` in a process of its own, for the tests and the speed benchmark."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vllm_server import free_port, is_up


@contextmanager
def judge_server(*arguments: Any, **options: Any) -> Iterator[tuple[str, subprocess.Popen]]:
    """Yields its URL and its process. `options` go to `Popen`."""
    port = free_port()
    command = [sys.executable, "-m", "judgeforge", "serve", *map(str, (*arguments, "--port", port))]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command, **options) as process:
        try:
            while not is_up(f"{url}/health"):
                if process.poll() is not None:
                    raise RuntimeError(f"the server exited with {process.returncode}")
                time.sleep(0.1)
            yield url, process
        finally:
            process.terminate()
