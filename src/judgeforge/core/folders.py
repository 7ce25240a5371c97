"""Writing a folder of results: one writer at a time, and all of it or nothing."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from judgeforge.core.errors import InputError
from judgeforge.core.files import flush
from judgeforge.core.record import RECORD_FILE
from judgeforge.core.sources import ADAPTER_CONFIG

FINISHED, UNFINISHED = "training.json", "unfinished.json"
_MODEL_FILES = ("config.json", "adapter_*", "model*.safetensors*", RECORD_FILE, FINISHED)


@contextmanager
def locked(folder: Path, shown: Path | None = None) -> Iterator[None]:
    """`shown` is what the user knows the folder as."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; name a folder to write.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {shown or folder}.") from None
    with lock:
        yield


def holds_model(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("config.json", ADAPTER_CONFIG, RECORD_FILE))


def staging(folder: Path) -> Path:
    """An empty folder in which a result is written whole before it is moved in."""
    shutil.rmtree(folder / ".staging", ignore_errors=True)
    (folder / ".staging").mkdir()
    return folder / ".staging"


def install(staged: Path, folder: Path) -> None:
    """Move a staged judge in, its record last. Files that are no part of a model stay."""
    for path in filter(Path.is_file, staged.iterdir()):
        flush(path)
    for pattern in reversed(_MODEL_FILES):
        for old in folder.glob(pattern):
            old.unlink()
    for path in sorted(staged.iterdir(), key=lambda path: path.name == RECORD_FILE):
        path.replace(folder / path.name)
    staged.rmdir()


def publish(staged: Path, folder: Path, withdraw: Callable[[], object] | None = None) -> None:
    """Move staged files in. The JSON summary goes last, so it never stands beside others' rows.

    `withdraw` takes the old summary away, once the new files are safe on disk.
    """
    files = sorted(staged.iterdir(), key=lambda path: path.suffix == ".json")
    for path in files:
        flush(path)
    if withdraw:
        withdraw()
    elif len(files) > 1 and files[-1].suffix == ".json":
        (folder / files[-1].name).unlink(missing_ok=True)
    for path in files:
        path.replace(folder / path.name)
