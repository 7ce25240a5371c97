"""Rows from a file or a hub data set, one at a time."""

import io
import json
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from tqdm.auto import tqdm

from judgeforge.core.config import ReadConfig
from judgeforge.core.errors import InputError
from judgeforge.core.files import read_json
from judgeforge.data_prep.fields import Row, Rows
from judgeforge.data_prep.synthetic import DEMO_SOURCE, demo_rows

POLLUX = "ai-forever/POLLUX"
POLLUX_REVISION = "461c80411f8dac5ff82f4f363ee7db967305f7eb"

_HUB_ID = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^:]+))?(?::(?P<split>\w+))?")
_BATCH_ROWS = 1024
_DELIMITED, _WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls", ".ods")
_progress = partial(tqdm, desc="reading", unit="row", delay=2, leave=False)


def read_rows(
    source: str, config: ReadConfig | None = None, expected: Collection[str] = ()
) -> Rows:
    """In a JSONL file a row's number is its line's. `expected` names tell a header from a title."""
    path, suffix = Path(source), Path(source).suffix.lower()
    reader = _READERS.get(suffix)
    if suffix in (*_DELIMITED, *_WORKBOOKS):
        from judgeforge.data_prep import sheets

        read = sheets.delimited_rows if suffix in _DELIMITED else sheets.workbook_rows
        reader = partial(read, config=config or ReadConfig(), expected=expected)
    if source == DEMO_SOURCE:
        return enumerate(demo_rows(), 1)
    if path.is_dir():
        raise InputError(f"{source} is a folder. Name a file in it, such as test.parquet.")
    if path.exists() and reader:
        return reader(path)
    if path.exists():
        kinds = ", ".join([*_READERS, *_DELIMITED, *_WORKBOOKS])
        raise InputError(f"{source}: the readable kinds of file are {kinds}.")
    hub_id = _HUB_ID.fullmatch(source)
    if reader or not hub_id or path.parent.is_dir():
        raise InputError(f"{source}: no such file.")
    return _hub_rows(**hub_id.groupdict())


def _parquet_rows(path: Path) -> Rows:
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            rows = (row for batch in file.iter_batches(_BATCH_ROWS) for row in batch.to_pylist())
            yield from enumerate(_progress(rows, total=file.metadata.num_rows), 1)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path}: cannot be read as parquet: {error}") from error


def _jsonl_rows(path: Path) -> Rows:
    try:
        with (
            path.open("rb") as raw,
            io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4])) as lines,
            _progress(total=path.stat().st_size, unit="B", unit_scale=True) as bar,
        ):
            for number, line in enumerate(lines, 1):
                bar.update(raw.tell() - bar.n)
                if line.strip():
                    yield number, _as_row(path, number, json.loads(line), "\\ud" in line.lower())
    except json.JSONDecodeError as error:
        cause = f"not a whole JSON object ({error.msg} at column {error.colno})"
        raise InputError(f"{path}, row {number}: {cause}.") from error
    except RecursionError as error:
        raise InputError(f"{path}, row {number}: nested too deeply.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: JSONL must be UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error


def _json_rows(path: Path) -> Rows:
    content = read_json(path)
    for number, row in enumerate(content if isinstance(content, list) else [content], 1):
        yield number, _as_row(path, number, row)


def _as_row(path: Path, number: int, value: Any, has_surrogates: bool = True) -> Row:
    if not isinstance(value, dict):
        raise InputError(
            f"{path}, row {number}: a row is a JSON object, not {type(value).__name__}."
        )
    if has_surrogates and re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)):
        raise InputError(
            f"{path}, row {number}: holds half of a surrogate pair, which is not text."
        )
    return value


def _hub_rows(name: str, revision: str | None, split: str | None) -> Rows:
    import datasets

    if name.lower() == POLLUX.lower():
        revision = revision or POLLUX_REVISION
    try:
        splits = datasets.load_dataset(name, revision=revision)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} is neither a file nor a data set that the hub can supply "
            f"({type(error).__name__})."
        ) from error
    split = split or (next(iter(splits)) if len(splits) == 1 else None)
    if split not in splits:
        raise InputError(f"{name} has the splits {list(splits)}. Name one as {name}:SPLIT.")
    yield from enumerate(_progress(splits[split]), 1)


_READERS: dict[str, Callable[[Path], Rows]] = {
    ".parquet": _parquet_rows,
    ".jsonl": _jsonl_rows,
    ".ndjson": _jsonl_rows,
    ".json": _json_rows,
}
