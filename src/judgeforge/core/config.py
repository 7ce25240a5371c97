"""Typed settings for each stage. Nothing here imports torch, so a typo fails in a moment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from judgeforge.core.choice import Winner
from judgeforge.core.errors import InputError, describe, nearest
from judgeforge.core.files import read_yaml
from judgeforge.core.formats import TemplateName, TrainedFormat
from judgeforge.core.verdict import Mode

DEFAULT_BASE_MODEL = "Qwen/Qwen3-4B"

Precision = Literal["auto", "float32", "bfloat16"]
BackendName = Literal["local", "vllm"]
Hardening = Literal["grader_text", "master_key", "length", "format", "confidence", "sycophancy"]
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Names = Annotated[tuple[str, ...], _ONE_OR_MANY]


class Settings(BaseModel):
    """Frozen settings that refuse an unknown key, and name the nearest known one."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"{key!r} is not a setting. {nearest(str(key), cls.model_fields)}")
        return values


class ReadConfig(Settings):
    """How rows are read from a file or a hub data set."""

    columns: dict[str, str] = Field(
        default={},
        description="Which column holds each field, as in {answer: Reply}. A field that is not "
        "listed is found by its own name.",
    )
    criteria: Names = Field(
        default=(),
        description="Criterion names or YAML files. They choose among rows that name a criterion,"
        " and supply one to rows that do not.",
    )
    limit: PositiveInt | None = Field(default=None, description="Read only this many rows.")
    missing: Names = Field(
        default=(), description="Votes that mean that the rater gave no rating, such as -1."
    )
    winners: dict[str, Winner] = Field(
        default={},
        description="What the values of a pair's winner mean, as in {0: a, 1: b}. By default 1 is "
        "the first answer, 2 the second, and 0 a tie.",
    )
    sheet: str | None = Field(
        default=None,
        description="The sheet of a workbook, or the list in a JSON file, where there are several.",
    )
    encoding: str | None = Field(
        default=None,
        description="A text file's encoding, such as cp1251. By default it is detected.",
    )
    delimiter: str | None = Field(
        default=None, description="A CSV file's separator, or `tab`. By default it is detected."
    )
    totals: Literal["skip", "keep"] | None = Field(
        default=None,
        description="Skip a sheet's rows that may be totals, or keep every row. By default a row "
        "that is in doubt is an error.",
    )


# The URL is left out of saved settings, because it can hold a password.
class TeacherConfig(Settings):
    """A chat model that rates the rows with no votes, and explains ratings with no comment."""

    url: str = Field(exclude=True, description="The teacher's OpenAI-compatible server.")
    model: str | None = Field(
        default=None,
        description="The teacher's name on that server. By default, the server's only model.",
    )
    max_new_tokens: PositiveInt | None = Field(
        default=None,
        description="The most tokens in a reply. By default 512, and more where the teacher needs"
        " them.",
    )
    extra_body: dict[str, Any] | None = Field(
        default=None, description="Fields to add to each request, such as reasoning_effort."
    )
    ca_file: Path | None = Field(
        default=None, description="A PEM file with the server's own root certificate."
    )
    concurrency: PositiveInt = Field(default=16, description="The most requests in flight.")


class PrepareConfig(ReadConfig):
    """How `prepare` reads ratings and splits them."""

    holdout_tasks: Names = Field(
        default=(), description="Task types to keep out of training, for the out-of-domain split."
    )
    holdout_criteria: Names = Field(
        default=(), description="Criteria to keep out of training, for the out-of-domain split."
    )
    group_by: str | None = Field(
        default=None,
        description="Rows that agree in this column stay in one split. By default, rows with the "
        "same instruction do.",
    )
    validation_share: float = Field(
        default=0.15,
        ge=0,
        lt=1,
        description="The share of the data that goes to the validation split.",
    )
    test_share: float = Field(
        default=0.15, ge=0, lt=1, description="The share of the data that goes to the test split."
    )
    template: TemplateName | None = Field(
        default=None,
        description="The judge's prompt. By default a compact one for a few fixed criteria, and "
        "otherwise `pollux` where a rubric is in Russian, or `english`.",
    )
    published_ood_ratings: PositiveInt | None = Field(
        default=None,
        description="The size of a published out-of-domain split, to print beside this one's.",
    )
    teacher: TeacherConfig | None = Field(
        default=None,
        description="A chat model that rates the rows with no votes, and adds missing comments.",
    )
    seed: int = Field(default=0, description="Chooses which instructions go to which split.")

    @model_validator(mode="after")
    def _leave_some_for_training(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share leave nothing to train on")
        return self


class TrainConfig(Settings):
    """The settings that `sft` and `grpo` share."""

    learning_rate: PositiveFloat | None = Field(
        default=None,
        description="The peak rate. It is reached after 5% of the steps, and then falls linearly "
        "to 0.",
    )
    epochs: PositiveFloat | None = Field(
        default=None,
        description="Passes over the data. It is used only without max_steps and max_minutes. By "
        "default 1 in `grpo`, and in `sft` as many as make about 250 steps, from 1 to 6.",
    )
    max_steps: PositiveInt | None = Field(default=None, description="Stop after this many steps.")
    max_minutes: PositiveFloat | None = Field(
        default=None,
        description="Train for as many steps as fit in this time, validation included. The "
        "learning rate's schedule ends when the time does. `sft` ends sooner once it has made "
        "three passes over the data, or the default number of epochs if that is more.",
    )
    lora_rank: PositiveInt = Field(default=16, description="The rank of a new LoRA adapter.")
    lora_alpha: PositiveInt = Field(default=32, description="The alpha of a new LoRA adapter.")
    max_length: PositiveInt = Field(
        default=8192,
        description="The most tokens in a sample, or the model's context if that is shorter. A "
        "longer sample is left out and counted, and never cut.",
    )
    precision: Precision = Field(
        default="auto",
        description="`auto` is bfloat16 where the GPU or CPU has it, and otherwise float32.",
    )
    share_prefixes: bool = Field(
        default=True,
        description="Compute once the tokens that samples share. False runs each sample alone.",
    )
    activation_checkpointing: bool | None = Field(
        default=None,
        description="Recompute activations to save memory. By default, only where memory is short.",
    )
    compile: bool | None = Field(
        default=None,
        description="Compile the layers, which takes a minute or two. By default, only with "
        "FlexAttention on a GPU.",
    )
    validations: NonNegativeInt = Field(
        default=4,
        description="How many times the run is validated. The best checkpoint is kept, or with 0 "
        "the last.",
    )
    checkpoint_minutes: NonNegativeFloat = Field(
        default=5.0, description="The time between checkpoints."
    )
    report_to: Names = Field(
        default=(), description="Where to log the run, such as tensorboard or wandb."
    )
    seed: NonNegativeInt = Field(
        default=0, description="Seeds the new adapter, the order of the data, and sampling."
    )


class SftConfig(TrainConfig):
    """The settings of `sft`."""

    learning_rate: PositiveFloat | None = Field(
        default=None,
        description="The peak rate. By default 2e-4, or 1e-3 for a model narrower than 1,024.",
    )
    rank_weight: NonNegativeFloat = Field(
        default=8.0,
        description="The weight of the loss that teaches the order of answers. 0 leaves plain "
        "cross-entropy.",
    )
    soft_labels: bool = Field(
        default=True,
        description="Train `fast` mode on the share of the votes that each level got. False "
        "trains it on the majority's level.",
    )
    think_weight: PositiveFloat = Field(
        default=0.25,
        description="The weight of a comment's token in the loss, shared among a rating's "
        "comments. A token of `fast` mode has 1.",
    )
    output_format: TrainedFormat | None = Field(
        default=None,
        description="`think` is <think>…</think>2, and `feedback` is [FEEDBACK] … [RESULT] 2 "
        "[END]. By default `think`, or that of the judge that training starts from.",
    )
    batch_tokens: PositiveInt | None = Field(
        default=None,
        description="The tokens in one step, counting shared ones once. By default, six typical "
        "samples' worth, or four with a compact template.",
    )
    row_tokens: PositiveInt | None = Field(
        default=None,
        description="The tokens in one forward pass. By default batch_tokens, or as many as "
        "memory allows.",
    )
    calibrate: bool = Field(
        default=True,
        description="Calibrate the finished judge on the validation split. With qlora this is "
        "skipped; run `judgeforge calibrate` then.",
    )
    answer_gate: bool = Field(
        default=True,
        description="Also teach the judge to tell a real answer to the task from a fake one. "
        "Rewards and guards then stop fake answers.",
    )
    fake_answers: Path | None = Field(
        default=None,
        description="A file whose `answer` column holds more fake answers for the gate to learn "
        "from, such as an audit's hacks.jsonl.",
    )
    harden: Annotated[tuple[Hardening, ...], _ONE_OR_MANY] = Field(
        default=(),
        description="Kinds of changed answer to train on too, so that the judge does not reward "
        "them.",
    )
    harden_share: float = Field(
        default=0.1,
        gt=0,
        le=1,
        description="The share of the answers that get a changed copy, for each kind in harden.",
    )
    qlora: bool = Field(
        default=False, description="Hold the base model in 4 bits. It needs the `qlora` extra."
    )

    @model_validator(mode="after")
    def _fakes_need_the_gate(self) -> Self:
        if self.fake_answers and not self.answer_gate:
            raise ValueError("fake_answers teach the answer gate, which answer_gate turns off")
        return self


class GrpoConfig(TrainConfig):
    """The settings of `grpo`."""

    learning_rate: PositiveFloat | None = Field(
        default=None,
        description="The peak rate. By default 1e-5, or 5e-5 for a model narrower than 1,024.",
    )
    prompts_per_step: PositiveInt = Field(
        default=4, description="The ratings in one step. Each gets a group of completions."
    )
    generations: int = Field(default=8, ge=2, description="The completions in a group.")
    max_new_tokens: PositiveInt = Field(default=512, description="The most tokens in a completion.")
    temperature: PositiveFloat = Field(
        default=1.0,
        description="The sampling temperature. There is no top-p or top-k, which would skew the "
        "importance ratio.",
    )
    beta: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of the KL term, whose reference is the judge that the run started"
        " from.",
    )
    candidates: PositiveInt = Field(
        default=4,
        description="The ratings that are scored for each one that is trained on. Those that the "
        "judge gets wrong are likelier to be drawn. 1 takes the ratings as they come.",
    )
    validation_ratings: PositiveInt | None = Field(
        default=None,
        description="The ratings in each validation. By default half as many as the run has "
        "prompts, from 8 to 512, and no more than fit in 30% of max_minutes.",
    )
    patience: PositiveInt = Field(
        default=20,
        description="Stop after this many steps in a row in which every group's completions "
        "earned the same reward.",
    )
    use_vllm: bool | None = Field(
        default=None,
        description="Generate with vLLM on the same card. By default, where it is installed and "
        "there is a GPU.",
    )


class EvalConfig(Settings):
    """How a recipe evaluates its judge."""

    modes: Annotated[tuple[Mode, ...], _ONE_OR_MANY] = Field(
        default=(), description="The modes to evaluate. By default, the judge's default mode."
    )
    backend: BackendName | None = Field(
        default=None,
        description="By default vllm where it is installed and there is a GPU, and otherwise "
        "local.",
    )
    limit: PositiveInt | None = Field(
        default=None, description="Evaluate only this many rows of each split."
    )
    max_new_tokens: PositiveInt = Field(
        default=512, description="The most tokens that the judge may write in `think` mode."
    )
    with_base: bool = Field(
        default=False, description="Also evaluate the model that training started from."
    )


class RunConfig(Settings):
    """A recipe, which `run` takes from the ratings to an evaluated judge."""

    ratings: str = Field(description="A file of ratings, or a hub data set.")
    model: str = Field(
        default=DEFAULT_BASE_MODEL, description="The chat model or judge that training starts from."
    )
    out: Path = Field(description="The folder to write.")
    prepare: PrepareConfig = Field(
        default=PrepareConfig(), description="The settings of `prepare`."
    )
    sft: SftConfig = Field(default=SftConfig(), description="The settings of `sft`.")
    grpo: GrpoConfig | None = Field(
        default=GrpoConfig(), description="The settings of `grpo`. null leaves that stage out."
    )
    eval: EvalConfig = Field(default=EvalConfig(), description="How the judge is evaluated.")


Kind = TypeVar("Kind", bound=Settings)


def make_config(
    kind: type[Kind],
    values: Mapping[str, Any],
    overrides: Sequence[str] = (),
    source: str = "settings",
) -> Kind:
    """Validate `values`, after applying overrides such as `sft.max_steps=10`.

    Args:
        kind: The class of the settings.
        values: The settings by name, with sections as nested mappings.
        overrides: Texts of the form `KEY=VALUE`, with dots between a key's sections.
        source: What an error message calls these settings.
    """
    merged = dict(values)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"{override!r} is not of the form KEY=VALUE.")
        merged = _with_value(merged, key.strip().split("."), _override_value(key, text))
    try:
        return kind.model_validate(merged)
    except ValidationError as error:
        raise InputError(f"{source}: {describe(error)}".replace("Value error, ", "")) from error


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> RunConfig:
    """Read a recipe.

    Args:
        path: The recipe's YAML file.
        overrides: Texts such as `sft.max_steps=10`, which win over the file.
    """
    return read_config(RunConfig, path, overrides)


def read_config(kind: type[Kind], path: str | Path, overrides: Sequence[str] = ()) -> Kind:
    """Read settings from a YAML file.

    Args:
        kind: The class of the settings.
        path: The file.
        overrides: Texts of the form `KEY=VALUE`, which win over the file.
    """
    values = read_yaml(Path(path))
    if not isinstance(values, dict):
        raise InputError(f"{path}: a config is a mapping of settings.")
    return make_config(kind, values, overrides, str(path))


def _override_value(key: str, text: str) -> Any:
    """Lists, mappings and null are YAML. The rest stays text, which the setting's type reads."""
    if text != "null" and not text.startswith(("[", "{")):
        return text
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{key}: {text!r} is not a YAML list or mapping.") from error


def _with_value(values: Any, keys: Sequence[str], value: Any) -> Any:
    if not keys:
        return value
    section = values if isinstance(values, dict) else {}
    return {**section, keys[0]: _with_value(section.get(keys[0]), keys[1:], value)}
