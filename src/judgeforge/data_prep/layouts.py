"""Wide tables, with a column for each criterion or rater, and long ones, with a row for each."""

import logging
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from judgeforge.core.builtin import builtin_named
from judgeforge.core.criterion import Criterion, normalise
from judgeforge.core.errors import InputError, nearest
from judgeforge.core.rating import Rating
from judgeforge.data_prep.fields import NO, YES, Entry, Row, header_key, is_blank, text_of
from judgeforge.data_prep.votes import NOT_APPLICABLE, labels_in, number_in

logger = logging.getLogger(__name__)

RATERS = ("annotator", "rater_id", "annotator_id", "worker_id", "разметчик", "эксперт", "оценщик")
GOLD = ("annotations", "criteria_score")
NO_VOTES = dict.fromkeys(GOLD)
_RATER = rf"(?:(?:rater|{'|'.join(RATERS)})_?\d+)"
_COMMENT = "(?:comment|комментарий)"
_MOST_LEVELS = 101

Columns = tuple[tuple[str, str | None], ...]
"""Each column of votes, with that of their comments."""


@lru_cache(maxsize=4096)
def vote_columns(names: tuple[str, ...], criterion: str | None, given: str | None) -> Columns:
    """Those `given`, or else `NAME`, or `NAME_1`, `NAME_rater2` and so on, or else `rater1`…"""
    keys = {header_key(name): name for name in names}
    if given:
        found = [key for key in keys if any(_fits(key, one) for one in _patterns(given, keys))]
    elif criterion is None:
        found = [key for key in keys if re.fullmatch(_RATER, key)]
    else:
        own = re.escape(header_key(criterion))
        numbered = rf"{own}[_.:-]*(?:r?\d\d?|{_RATER})|{_RATER}[_.:-]*{own}"
        found = [key for key in keys if re.fullmatch(numbered, key)]
        # Beside `NAME_1`, `NAME` is their mean. Beside `NAME.1` or `NAME 2`, it is the first.
        if not any(
            re.search(r"(?<![.\d])0?1(?!\d)", key.replace(header_key(criterion), ""))
            for key in found
        ):
            found = [key for key in keys if key == header_key(criterion)] + found

    def comments_of(key: str) -> str | None:
        pattern = rf"{re.escape(key)}[_.:-]*{_COMMENT}|{_COMMENT}[_.:-]*{re.escape(key)}"
        return next((name for other, name in keys.items() if re.fullmatch(pattern, other)), None)

    pairs = [(keys[key], comments_of(key)) for key in found]
    return tuple(pair for pair in pairs if pair[0] not in {comment for _, comment in pairs})


def refuse_absent(given: str, names: Collection[str]) -> None:
    keys = set(map(header_key, names))
    for pattern in _patterns(given, keys):
        if not any(_fits(key, pattern) for key in keys):
            raise InputError(f"--column: no column is {pattern!r}. {nearest(pattern, names)}")


def _patterns(given: str, keys: Collection[str]) -> list[str]:
    return [given] if header_key(given) in keys else given.split(",")


def _fits(key: str, pattern: str) -> bool:
    return bool(re.fullmatch(re.escape(header_key(pattern)).replace(r"\*", ".*"), key))


def by_criterion(
    fields: Row, columns: tuple[str, ...], criteria: Sequence[str], given: Mapping[str, str]
) -> list[Row | None]:
    """For each criterion, the row with its votes in `annotations`, or None if no column has them.

    `given` are the columns that the user named, for `annotations` or for a criterion.
    """
    if len(criteria) > 1:  # a comment on such a row belongs to none of them
        fields = fields | {"comment": None}
        found = [vote_columns(columns, n, given.get(normalise(n))) if n else () for n in criteria]
    elif "annotations" in given:
        if not (found := [vote_columns(columns, None, given["annotations"])])[0]:
            return [fields | {"annotations": None}]
    elif not all(is_blank(fields.get(name)) for name in GOLD):
        return [fields]
    else:
        own = vote_columns(columns, criteria[0], given.get(normalise(criteria[0])))
        found = [own or vote_columns(columns, None, None)]
    cells = (
        [{"score": fields[name], "comment": text_of(fields, said or "")} for name, said in own]
        for own in found
    )
    # The row's own mean stands in for blank votes, unless it could be another criterion's.
    mean = {} if len(criteria) == 1 else NO_VOTES
    return [fields | mean | {"annotations": own} if own else None for own in cells]


def criterion_for_column(name: str, cells: Iterable[Any], missing: Collection[str]) -> Criterion:
    """For a column of votes that has no rubric: a built-in one that fits, or a bare scale."""
    labels = {label for cell in cells for label, _ in labels_in(cell, missing)}
    given = {n for n in map(number_in, labels) if n is not None}
    numbers, builtin = (
        given - {NOT_APPLICABLE} if min(given, default=0) >= -1 else given,
        builtin_named(name),
    )
    if builtin and all(builtin.levels[0] <= n <= builtin.levels[-1] for n in numbers):
        logger.warning("%r has no rubric, so the built-in one is taken: %r", name, builtin.rubric)
        return builtin
    if given == {-1, 0, 1}:
        raise InputError(
            f"In the column {name!r}, −1 may be a level or no rating. Give a criterion file for "
            "it, or use --missing -1."
        )
    if not numbers and {str(label).strip().lower() for label in labels} & (YES | NO):
        return Criterion(name, {0: "No.", 1: "Yes."})
    if not 0 < max(numbers, default=0) - min(numbers, default=0) < _MOST_LEVELS:
        raise InputError(f"The column {name!r} shows no scale. Give a criterion file for it.")
    low, high = math.floor(min(numbers)), math.ceil(max(numbers))
    logger.warning(
        "%r has no rubric, so it is taken as a bare scale from %d (worst) to %d (best). A "
        "criterion file can say what the levels mean.",
        *(name, low, high),
    )
    levels = {level: f"{level} of {high}." for level in range(low, high + 1)}
    return Criterion(name, levels | {low: "The worst.", high: "The best."})


def merge_raters(rated: Iterable[tuple[Entry, Rating]]) -> list[tuple[Entry, Rating]]:
    """Rows that name their rater become one rating. A rater's second vote starts another."""
    merged: list[tuple[Entry, Rating]] = []
    places: dict[Any, int] = {}
    votes_cast = Counter[Any]()
    for entry, rating in rated:
        if is_blank(rater := entry.fields.get("rater")) or len(rating.votes) > 1:
            merged.append((entry, rating))
            continue
        key = (entry.case, str(entry.fields.get("model_id")))
        votes_cast[key, str(rater)] += 1
        place = places.setdefault((key, votes_cast[key, str(rater)]), len(merged))
        if place < len(merged):
            entry, earlier = merged[place]
            rating = replace(earlier, votes=earlier.votes + rating.votes)
        votes = [{"comment": vote.comment, "score": vote.score} for vote in rating.votes]
        gold = {"annotations": votes, "criteria_score": rating.mean}
        row, fields = (_unsigned(columns) | gold for columns in (entry.row, entry.fields))
        merged[place : place + 1] = [(replace(entry, row=row, fields=fields), rating)]
    return merged


def _unsigned(row: Row) -> Row:
    return {k: v for k, v in row.items() if k not in ("rater", "comment", *RATERS)}
