"""`judgeforge serve` in a process of its own, for the tests and the speed benchmark."""

import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def judge_server(*arguments: Any, **options: Any) -> Iterator[tuple[str, subprocess.Popen]]:
    """Yields its URL and its process. `options` go to `Popen`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "judgeforge", "serve", *map(str, (*arguments, "--port", port))]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command, **options) as process:
        try:
            while not _answers(url):
                if process.poll() is not None:
                    raise RuntimeError(f"the server exited with {process.returncode}")
                time.sleep(0.1)
            yield url, process
        finally:
            process.terminate()


def _answers(url: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=5):
        return True
    return False
