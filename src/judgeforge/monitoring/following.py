"""Following a log that grows and is rotated, from a position that can be saved."""

import glob
import hashlib
import json
import logging
import os
import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

logger = logging.getLogger(__name__)

_LINES_AT_ONCE = 256
_TAIL_BYTES = 1024
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


class Position(NamedTuple):
    inode: int = 0
    offset: int = 0
    tail: str = ""
    """A digest of the bytes before the offset, by which a copy of the file is known too."""
    modified: int = 0


class Bookmark(NamedTuple):
    position: Position = Position()
    behind: tuple[Position, ...] = ()
    """The ends of rotated files, to which a writer that has not reopened the log still adds."""


def read_on(path: Path, mark: Bookmark) -> tuple[list[bytes], Bookmark]:
    """The next whole lines, and the bookmark after them. A rotated file is finished first."""
    with suppress(FileNotFoundError):  # caught in the middle of a rotation
        files = _generations(path)
        rotated = {file.stat().st_ino: file for file in files if file != path}
        found = ((rotated.get(end.inode), end) for end in mark.behind)
        behind = {file: end for file, end in found if file and _holds(file, end)}
        for file, end in behind.items():
            lines, behind[file] = _lines(file, end.offset)
            if lines:
                return lines, Bookmark(mark.position, tuple(behind.values()))
        ahead = [file for file in files if file not in behind]
        return _read_ahead(path, ahead, Bookmark(mark.position, tuple(behind.values())))
    return [], mark


def _read_ahead(path: Path, files: list[Path], mark: Bookmark) -> tuple[list[bytes], Bookmark]:
    position, behind = mark
    holders = [file for file in files if _holds(file, position)]
    own = [file for file in holders if file.stat().st_ino == position.inode]
    if not own and not (position.offset and holders):
        if position.offset:
            logger.warning("%s was rotated, and what was left of the old file is lost.", path)
        newer = (f for f in files if 0 < position.modified < f.stat().st_mtime_ns)
        lines, after = _lines(next(newer, path), 0)
        return lines, Bookmark(after, behind)
    current = (own or holders)[-1]
    lines, after = _lines(current, position.offset)
    # The writer may keep to the old file until it has written to the new one.
    later = [file for file in files[files.index(current) + 1 :] if file.stat().st_size]
    if later and not lines:
        behind = (*behind, after)
        lines, after = _lines(later[0], 0)
    return lines, Bookmark(after, behind)


def _generations(path: Path) -> list[Path]:
    """`app.jsonl.1`, `app.jsonl-20270102` and `app.2027-01-02.jsonl`, oldest first, then it."""
    name, stem = glob.escape(path.name), glob.escape(path.stem)
    patterns = (
        f"{name}[.-][0-9]*",
        f"{stem}.[0-9]*{path.suffix}",
        f"{stem}-20[0-9][0-9]*{path.suffix}",
    )
    old = {file for pattern in patterns for file in path.parent.glob(pattern)}
    plain = (file for file in old if file.suffix not in _COMPRESSED and file.is_file())
    return [*sorted(plain, key=lambda file: file.stat().st_mtime_ns), *filter(Path.exists, [path])]


def _holds(path: Path, position: Position) -> bool:
    with path.open("rb") as file:
        return _position(file, position.offset).tail == position.tail


def _position(file: BinaryIO, offset: int) -> Position:
    start = file.seek(max(0, offset - _TAIL_BYTES))
    tail = hashlib.sha256(file.read(offset - start)).hexdigest()[:16]
    status = os.fstat(file.fileno())
    return Position(status.st_ino, offset, tail, status.st_mtime_ns)


def _lines(path: Path, offset: int) -> tuple[list[bytes], Position]:
    with path.open("rb") as file:
        file.seek(offset)
        lines = [line for _, line in zip(range(_LINES_AT_ONCE), file, strict=False)]
        if lines and not lines[-1].endswith(b"\n"):
            try:
                json.loads(lines[-1])
            except ValueError:  # it is still being written
                lines.pop()
        return lines, _position(file, offset + sum(map(len, lines)))


def standard_input() -> Iterator[list[bytes]]:
    """What has arrived, a batch at a time, until the input is closed."""
    arrived: queue.Queue[bytes] = queue.Queue(4 * _LINES_AT_ONCE)

    def read() -> None:
        # Not `sys.stdin`, which Python cannot close at its exit while a thread waits on it.
        with os.fdopen(0, "rb", closefd=False) as stream:
            for line in stream:
                arrived.put(line)
        arrived.put(b"")

    threading.Thread(target=read, daemon=True).start()
    while True:
        batch = [arrived.get()]
        batch += [arrived.get() for _ in range(min(arrived.qsize(), _LINES_AT_ONCE))]
        yield batch
        if not batch[-1]:
            return
