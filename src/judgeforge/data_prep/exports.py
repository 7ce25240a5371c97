"""Records from Label Studio and Argilla, as rows with a list of votes for each question.

Their models' predictions and suggestions are no one's ratings, and are dropped.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from judgeforge.data_prep.fields import UNSUBMITTED, Row, header_key, structured

Responses = dict[Any, dict[str, Any]]
"""Each person's values, by question."""

_VALUES = ("rating", "number", "choices", "text")


def may_be_export(names: tuple[str, ...]) -> bool:
    return {"data", "annotations"} <= {*names} or "fields" in names or any(map(_is_flat, names))


def unpacked(row: Row) -> Row:
    """Any other row stays as it is."""
    is_nested = "answer" not in row
    if is_nested and isinstance(row.get("data"), dict) and isinstance(row.get("annotations"), list):
        return {"id": row.get("id"), **row["data"], **_columns(_label_studio(row["annotations"]))}
    if is_nested and isinstance(row.get("fields"), dict) and isinstance(row.get("responses"), dict):
        own = {"id": row.get("id"), **(row.get("metadata") or {}), **row["fields"]}
        return own | _columns(_argilla(row["responses"]))
    if questions := [name.removesuffix(".responses") for name in row if _is_flat(name)]:
        own = {k: v for k, v in row.items() if ".responses" not in k and ".suggestion" not in k}
        listed = {question: list(_flattened(row, question)) for question in questions}
        return own | dict.fromkeys(questions) | _columns(_argilla(listed))
    return row


def _is_flat(name: str) -> bool:
    return name.endswith(".responses")


def _label_studio(annotations: list[Any]) -> Responses:
    return {
        number: {
            result["from_name"]: value[0] if isinstance(value, list) and len(value) == 1 else value
            for result in annotation.get("result") or ()
            if "value" in result
            for value in [next(filter(_is_given, map(result["value"].get, _VALUES)), None)]
        }
        for number, annotation in enumerate(annotations)
        if not annotation.get("was_cancelled")
    }


def _is_given(value: Any) -> bool:
    return value is not None


def _flattened(row: Row, question: str) -> Iterator[dict[str, Any]]:
    values, users, statuses = (
        structured(row.get(f"{question}.responses{part}")) or ()
        for part in ("", ".users", ".status")
    )
    for n, value in enumerate(values):
        user, status = (users[n] if users else n), (statuses[n] if statuses else None)
        yield {"value": value, "user_id": user, "status": status}


def _argilla(by_question: Mapping[str, Any]) -> Responses:
    people: Responses = defaultdict(dict)
    for question, responses in by_question.items():
        for number, response in enumerate(responses or ()):
            if response.get("status") not in UNSUBMITTED:
                people[response.get("user_id", number)][question] = response["value"]
    return people


def _columns(people: Responses) -> Row:
    """`NAME_comment` explains that question, and `comment` a person's only other one."""
    columns = defaultdict(list)
    for values in people.values():
        keyed = {header_key(question): value for question, value in values.items()}
        rated = [name for name in values if not header_key(name).endswith("comment")]
        for name in rated:
            general = keyed.get("comment") if len(rated) == 1 else None
            comment = keyed.get(f"{header_key(name)}_comment", general)
            columns[name].append({"comment": comment or "", "score": values[name]})
    return dict(columns)
