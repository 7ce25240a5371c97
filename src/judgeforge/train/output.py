"""The folder that a training run fills: it resumes, and never replaces a model unasked."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from judgeforge.core.errors import InputError
from judgeforge.core.files import read_json, write_json
from judgeforge.core.folders import FINISHED, UNFINISHED, holds_model, install, locked
from judgeforge.core.record import RECORD_FILE
from judgeforge.train import processes

logger = logging.getLogger(__name__)

BEST = ".best"
"""The folder of the adapters that were the best of their time."""


@dataclass(frozen=True)
class Output:
    folder: Path
    settings: dict[str, Any]
    """All that the result depends on."""

    result: dict[str, Any] | None
    """What an earlier, finished run with these settings gave."""

    def remembered(self, name: str, value: Any) -> Any:
        """The first process's `value`, or what it was when the run first started."""

        def recall() -> Any:
            state = read_json(self.folder / UNFINISHED)
            if name not in state or self.checkpoint is None:
                write_json(self.folder / UNFINISHED, state | {name: value})
                return value
            return state[name]

        return processes.on_first(recall)

    @property
    def checkpoint(self) -> str | None:
        """The latest whole checkpoint. A trainer writes its state last."""
        for path in sorted(_checkpoints(self.folder), key=lambda p: -int(p.name.split("-")[1])):
            try:
                read_json(path / "trainer_state.json")
            except InputError:
                continue
            return str(path)
        return None

    def finish(self, result: dict[str, Any], stage: Callable[[], Path]) -> None:
        """`stage` writes the whole judge, and returns its folder."""

        def save() -> None:
            judge = stage()
            write_json(judge / FINISHED, {"settings": self.settings, "result": result})
            install(judge, self.folder)
            (self.folder / UNFINISHED).unlink()
            _drop_checkpoints(self.folder)

        processes.on_first(save)


@contextmanager
def training_output(folder: Path, settings: dict[str, Any], overwrite: bool) -> Iterator[Output]:
    with ExitStack() as stack:

        def claim() -> dict[str, Any] | None:
            stack.enter_context(locked(folder))
            return _earlier_result(folder, settings, overwrite)

        yield Output(folder, settings, processes.on_first(claim))


def _earlier_result(folder: Path, settings: dict[str, Any], overwrite: bool) -> Any:
    """That of a finished run with these settings. Without one, the folder is made ready."""
    unfinished = _differences(folder / UNFINISHED, settings)
    finished = _differences(folder / FINISHED, settings)
    if unfinished == []:
        logger.info("Going on with the unfinished run in %s.", folder)
    elif finished == [] and (folder / RECORD_FILE).exists():
        logger.info("%s is already trained with these settings.", folder)
        (folder / UNFINISHED).unlink(missing_ok=True)
        return read_json(folder / FINISHED)["result"]
    elif not overwrite and (holds_model(folder) or (unfinished and _checkpoints(folder))):
        changed = unfinished or finished
        what = f"a run with other settings ({', '.join(changed)})" if changed else "a model"
        raise InputError(f"{folder} holds {what}. Choose another folder, or use --overwrite.")
    else:
        if _checkpoints(folder) and unfinished is None and not overwrite:
            raise InputError(f"{folder} holds another trainer's checkpoints.")
        _drop_checkpoints(folder)
        write_json(folder / UNFINISHED, {"settings": settings})
    return None


def _differences(file: Path, settings: dict[str, Any]) -> list[str] | None:
    if not file.exists():
        return None
    saved = {"harden": []} | read_json(file).get("settings", {})  # older judges do not list it
    return [key for key, value in settings.items() if key in saved and saved[key] != value]


def _checkpoints(folder: Path) -> list[Path]:
    return [path for path in folder.glob("checkpoint-*") if path.name.split("-", 1)[1].isdigit()]


def _drop_checkpoints(folder: Path) -> None:
    shutil.rmtree(folder / BEST, ignore_errors=True)
    for path in _checkpoints(folder):
        shutil.rmtree(path)
