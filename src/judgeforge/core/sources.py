"""Finding a judge's files and record, given a folder or a hub id."""

import re
from pathlib import Path

from judgeforge.core.errors import InputError
from judgeforge.core.prompt import TemplateName
from judgeforge.core.record import RECORD_FILE, JudgeRecord, read_record
from judgeforge.core.replies import OutputFormat

ADAPTER_CONFIG = "adapter_config.json"

# The released Pollux judges, by the last part of their hub id or of a folder's path.
_RELEASED: dict[str, OutputFormat] = {
    "pollux-4b-judge": "think",
    "pollux-judge-7b": "feedback",
    "pollux-judge-32b": "feedback",
}


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def find_file(source: str, name: str) -> Path | None:
    """A file of a model folder or hub repository, or None where the model has no such file."""
    if Path(source).is_dir():
        return Path(source, name) if Path(source, name).is_file() else None
    missing = f"{source} is neither a folder nor a model that the hub can supply"
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source):
        raise InputError(f"{missing}.")

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(source, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        # Offline, the cache remembers which files a model was seen to lack.
        if try_to_load_from_cache(source, name) is not None:
            return None
        raise InputError(f"{missing} ({type(error).__name__}).") from error


def released_record(name: str) -> JudgeRecord | None:
    output_format = _RELEASED.get(Path(name).name.lower())
    if output_format is None:
        return None
    return JudgeRecord(
        base_model=name, template="pollux", output_format=output_format, modes=("think",)
    )


def record_of(source: str, template: TemplateName | None = None) -> JudgeRecord:
    """The record that a judge carries, the one shipped for it, or that of a plain chat model."""
    record = None if is_url(source) else _own_record(source)
    if record is None:
        return JudgeRecord(
            base_model=source, template=template or "pollux", output_format="any", modes=("think",)
        )
    if template not in (None, record.template):
        raise InputError(f"{source} was trained on the {record.template} template, and keeps it.")
    return record


def _own_record(source: str) -> JudgeRecord | None:
    released = released_record(source)
    if released and not Path(source, RECORD_FILE).is_file():
        return released
    path = find_file(source, RECORD_FILE)
    return read_record(path) if path else None
