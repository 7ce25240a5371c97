"""The command line in a process of its own, which a scripted server kills in mid-run."""

import subprocess
import sys
import threading


class Killer:
    """Wraps a server's `answer`, and sends SIGKILL when the `after`-th request arrives."""

    def __init__(self, answer, after):
        self._answer, self._left, self._lock = answer, after, threading.Lock()

    def __call__(self, body):
        with self._lock:
            self._left -= 1
            if self._left == 0:
                self._process.kill()
        return self._answer(body)

    def run(self, *arguments):
        command = [sys.executable, "-m", "judgeforge", *map(str, arguments)]
        self._process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        said = self._process.communicate()[1]
        assert self._process.returncode == -9, said
