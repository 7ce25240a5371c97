"""judge.json: all that is needed to talk to a judge, and none of the data it learnt from."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from judgeforge.core.calibration import Calibration
from judgeforge.core.criterion import Criterion
from judgeforge.core.errors import InputError, describe
from judgeforge.core.files import read_json, write_json
from judgeforge.core.language import Language, language_of
from judgeforge.core.prompt import TemplateName
from judgeforge.core.rating import Case
from judgeforge.core.replies import OutputFormat
from judgeforge.core.verdict import Mode, Verdict

RECORD_FILE = "judge.json"
FORMAT_VERSION = 1


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class ChatFrame(_Frozen):
    """What a chat template puts around one user message and the reply to it."""

    before: str
    after: str
    """Up to the reply's first character, without any think tags."""
    opener: str
    """The think tag, where the template writes it into the prompt itself."""
    end: str
    trims: bool
    """Whether the template strips white space from the message's ends."""


class TrainedCriterion(_Frozen):
    name: str
    rubric: str
    higher_is_better: bool
    with_reference: bool
    sensitive_to: tuple[str, ...] = ()

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.name, self.rubric, self.higher_is_better, self.sensitive_to)


class Probe(_Frozen):
    """A made-up case, and the probability of each level's token before renormalising."""

    instruction: str
    answer: str
    criterion: str
    rubric: str
    probabilities: dict[int, float]
    base_probabilities: dict[int, float]
    """The same without the adapter."""


class JudgeRecord(_Frozen):
    format_version: int = FORMAT_VERSION
    base_model: str
    base_revision: str | None = None
    template: TemplateName
    output_format: OutputFormat
    modes: tuple[Mode, ...] = Field(min_length=1)
    chat: ChatFrame | None = None
    criteria: tuple[TrainedCriterion, ...] = ()
    calibration: dict[Mode, Calibration] | None = None
    model_written_comments: bool = False
    data_fingerprint: str | None = None
    probes: tuple[Probe, ...] = ()
    instructions: tuple[str, ...] | None = None
    """Digests of those that it was trained on, where that is known."""

    @property
    def is_plain(self) -> bool:
        """Whether this stands for a chat model that was never trained as a judge."""
        return self.output_format == "any"

    @property
    def language(self) -> Language:
        """That of its rubrics, or else of its template."""
        if self.criteria:
            return language_of(" ".join(criterion.rubric for criterion in self.criteria))
        return "ru" if self.template == "pollux" else "en"

    def mode_for(self, asked: Mode | None) -> Mode:
        """`fast` where it was trained, else `think`, unless another that can work is asked for."""
        if asked not in (None, "fast", "think"):
            raise InputError(f"The mode is fast or think, not {asked!r}.")
        if asked == "think" and "think" not in self.modes:
            raise InputError("This judge's ratings had no comments, so it has only a fast mode.")
        return asked or ("fast" if "fast" in self.modes else "think")

    def calibrated(self, verdict: Verdict, case: Case, mode: Mode) -> Verdict:
        calibration = (self.calibration or {}).get(mode)
        return calibration.apply(verdict, case.criterion) if calibration else verdict

    def changed(self, **fields: Any) -> Self:
        return self.model_validate({**dict(self), **fields})

    def save(self, folder: Path) -> None:
        write_json(folder / RECORD_FILE, self.model_dump(mode="json"))


def read_record(path: Path) -> JudgeRecord:
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path}: format version {version} needs a newer judgeforge.")
    try:
        return JudgeRecord.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from error
