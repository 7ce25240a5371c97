"""CSV, TSV and xlsx, as people save them. Every cell is read as text."""

import csv
import logging
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import charset_normalizer
from clevercsv import Detector
from python_calamine import CalamineError, CalamineWorkbook

from judgeforge.core.config import ReadConfig
from judgeforge.core.errors import InputError
from judgeforge.data_prep.fields import MAX_FIELD_CHARACTERS, Rows, header_key

logger = logging.getLogger(__name__)

_ENCODINGS = ["utf_8", "utf_16", "cp1251", "cp1252"]
# What Russian or French looks like in the wrong code page. The library's own ranking misses it.
_GARBLED = re.compile(
    r"\b[À-ÿ]{2,}\b|[A-Za-z][А-я]\b|[а-я][А-Я]{2}|[РСÐÑ][^\x00-\x7fА-яё»…]|[¡-ª¬®¯]{2}"
)
_DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 2**20
_LINES_ABOVE_HEADER = 50


def delimited_rows(path: Path, config: ReadConfig, expected: Collection[str]) -> Rows:
    """Numbered as a spreadsheet shows them."""
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    encoding, number = config.encoding or encoding_of(path), 0
    try:
        with path.open(encoding=encoding, newline="") as file:
            top = [line.lstrip("\ufeff") for line in islice(file, _LINES_ABOVE_HEADER)]
            loosely = [re.split(f'["{_DELIMITERS}]', line) for line in top]
            number = start = _header_index(loosely, expected)
            if not any(map(str.strip, top)):
                return
            delimiter = _delimiter(path, top[start], config.delimiter, expected)
            spaced = delimiter != "\t" and top[start].count(f"{delimiter} ") == top[start].count(
                delimiter
            )
            lines = chain(top[start:], file)
            cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
            for number, row in _named(path, cells, start):
                if delimiter == "\t" and any(
                    "\n" in c and c.count("\t") >= len(row) for c in row.values()
                ):
                    logger.warning("%s, row %d: a stray quote may have joined rows.", path, number)
                yield number, row
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding} text throughout. Name its encoding, as in --encoding cp1251."
        ) from error
    except csv.Error as error:
        raise InputError(
            f"{path}, after row {number}: {error}. A cell that starts with a quote must end with "
            'one, and a quote inside it is written twice ("").'
        ) from error


def encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:  # end on a character's border, in UTF-16 too
        sample = sample[: 2 * sample[::2].rfind(b"\n")]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    readings = {match.encoding: str(match) for match in matches}
    faults = {
        name: name[:3] != "utf" and 1 + len(_GARBLED.findall(text))
        for name, text in readings.items()
    }
    best = min(faults, key=faults.__getitem__, default=None)
    words = re.findall(r"\w*[^\x00-\x7f]\w*", readings[best]) if best and faults[best] else []
    if best is None or faults[best] > 1 + 0.05 * len(words):
        raise InputError(
            f"{path}: its encoding cannot be told, or is mixed. Name it, as in --encoding cp866."
        )
    if words:
        _say_once(f"{path} is read as {best} ({words[0]!r}). If that is wrong, use --encoding.")
    return best


def _delimiter(path: Path, header: str, given: str | None, expected: Collection[str]) -> str:
    if given:
        given = "\t" if given in ("tab", "\\t") else given
        if len(given) != 1:
            raise InputError(f"--delimiter is one character or `tab`, not {given!r}.")
        return given
    known = {mark: _known(header.replace('"', "").split(mark), expected) for mark in _DELIMITERS}
    likely = [mark for mark, count in known.items() if count == max(known.values())]
    dialect = Detector().detect(header.rstrip("\r\n"), delimiters=likely)
    if dialect is None:
        raise InputError(f"{path}: the header fits several separators. Name one with --delimiter.")
    return str(dialect.delimiter or ",")


def workbook_rows(path: Path, config: ReadConfig, expected: Collection[str]) -> Rows:
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            chosen = [
                name for name in names if header_key(name) == header_key(config.sheet or name)
            ]
            sheets = {
                name: _cells(book.get_sheet_by_name(name, load_merged_cells=True))
                for name in chosen
            }
    except CalamineError as error:
        raise InputError(f"{path}: cannot be read as a workbook: {error}") from error
    fitting = [
        name
        for name, cells in sheets.items()
        if len(sheets) == 1 or any(_known(row, expected) > 1 for row in cells[:_LINES_ABOVE_HEADER])
    ]
    if len(fitting) != 1:
        raise InputError(f"{path} has the sheets {names}. Name the one to read with --sheet.")
    cells = sheets[fitting[0]]
    start = _header_index(cells[:_LINES_ABOVE_HEADER], expected)
    return _named(path, iter(cells[start:]), start)


def _cells(sheet: Any) -> list[list[str]]:
    """A cell merged down a column, such as one task beside its answers, is in each of its rows."""
    cells = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _as_text(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _known(cells: Iterable[str], expected: Collection[str]) -> int:
    return len({header_key(cell) for cell in cells if len(cell) < 200} & set(expected))


def _header_index(top: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """The first row with the most of the expected names, or else the first with two cells."""
    ranks = [(_known(row, expected), sum(bool(cell.strip()) for cell in row) > 1) for row in top]
    return ranks.index(max(ranks)) if ranks else 0


def _named(path: Path, cells: Iterator[list[str]], start: int) -> Rows:
    written = next(cells, [])
    header = [" ".join(name.split()) for name in written]
    keys = [header_key(name) for name in header if name]
    if twice := next((key for key in keys if keys.count(key) > 1), None):
        raise InputError(f"{path}, row {start + 1}: two columns are named {twice!r}. Rename one.")
    for number, row in enumerate(cells, start + 2):
        # The first column may be the index that pandas writes.
        for place, (name, cell) in enumerate(zip_longest(header[1:], row[1:], fillvalue=""), 2):
            if not name and cell.strip():
                raise InputError(
                    f"{path}, row {number}: column {place} has no header. Give it one, or quote "
                    "the cells that hold the separator, or name another with --delimiter."
                )
        if row != written and any(cell.strip() for cell in row):
            padded = chain(row, [""] * len(header))
            yield number, {name: cell for name, cell in zip(header, padded, strict=False) if name}


@lru_cache
def _say_once(message: str) -> None:
    """A file is read several times."""
    logger.info("%s", message)
