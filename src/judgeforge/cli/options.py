"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from judgeforge.core.config import BackendName
from judgeforge.core.errors import InputError
from judgeforge.core.prompt import TemplateName
from judgeforge.core.verdict import Mode

Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
OutFolder = Annotated[Path, Option("--out", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a model that is in the way.")]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings, such as seed=1.")
]

Rows = Annotated[str, Argument(help="A file of rows, or a hub data set.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="FIELD=NAME", help="Read FIELD from the column NAME. Repeatable."),
]
Criteria = Annotated[
    list[str] | None,
    Option("--criterion", metavar="NAME_OR_FILE", help="A criterion or a YAML file. Repeatable."),
]
Limit = Annotated[int | None, Option(min=1, help="Read only the first N rows.")]

Data = Annotated[Path, Argument(help="A folder that `prepare` wrote.")]
MaxSteps = Annotated[int | None, Option(help="Train for this many steps.")]
MaxMinutes = Annotated[float | None, Option(help="Train for as many steps as fit in this time.")]

JudgeSource = Annotated[
    str, Argument(help="A folder, a hub id, or the URL of an OpenAI-compatible server.")
]
JudgeMode = Annotated[
    Mode | None, Option(help="By default fast, where the judge was trained in it.")
]
Backend = Annotated[BackendName | None, Option(help="By default vllm, if installed and on a GPU.")]
Url = Annotated[str | None, Option(help="A server that runs the judge.")]
ServedModel = Annotated[str | None, Option("--model", help="The model's name on the server.")]
Device = Annotated[str | None, Option(help="For the local backend, such as cpu or cuda:1.")]
Template = Annotated[TemplateName | None, Option(help="The prompt template.")]
MaxNewTokens = Annotated[int, Option(min=1, help="The most tokens that a judge may write.")]
Concurrency = Annotated[int, Option(min=1, help="The most requests in flight to a server.")]


def reading(
    columns: list[str] | None, criteria: list[str] | None, limit: int | None
) -> dict[str, Any]:
    """The settings of `ReadConfig`."""
    pairs = [column.partition("=") for column in columns or ()]
    for field, _, name in pairs:
        if not name:
            raise InputError(f"--column {field}: write it as FIELD=NAME, such as answer=response.")
    return {
        "columns": {field: name for field, _, name in pairs},
        "criteria": criteria or (),
        "limit": limit,
    }


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
