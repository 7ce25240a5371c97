"""The one way in which a case becomes the judge's user message."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from judgeforge.core.criterion import Criterion
from judgeforge.core.rating import Case

TemplateName = Literal["pollux", "english", "rubrics_first"]


@dataclass(frozen=True)
class Template:
    text: str
    request: str
    """Added for a plain chat model, which was never taught to give a score."""
    score_label: str


_ENGLISH_REQUEST = (
    "\nJudge the answer on this criterion. Give your reasons briefly, then end with the line "
    '"Score: N", where N is one of: {levels}.'
)

# Saved judges name their template, so these bytes never change.
TEMPLATES: dict[TemplateName, Template] = {
    "pollux": Template(
        "### Задание для оценки:\n{instruction}\n\n### Эталонный ответ:\n{reference}\n\n"
        "### Ответ для оценки:\n{answer}\n\n### Критерий оценки:\n{name}\n\n"
        "### Шкала оценивания по критерию:\n{rubric}\n",
        "\nОцени ответ по этому критерию. Кратко объясни решение, а последней строкой напиши "
        "«Оценка: N», где N — одно из чисел: {levels}.",
        "Оценка: ",
    ),
    "english": Template(
        "### Task:\n{instruction}\n\n### Reference answer:\n{reference}\n\n"
        "### Answer to judge:\n{answer}\n\n### Criterion:\n{name}\n\n### Scale:\n{rubric}\n",
        _ENGLISH_REQUEST,
        "Score: ",
    ),
    "rubrics_first": Template(
        "{rubrics}### Task:\n{instruction}\n\n### Reference answer:\n{reference}\n\n"
        "### Answer to judge:\n{answer}\n\n### Criterion:\n{name}",
        _ENGLISH_REQUEST,
        "Score: ",
    ),
}

_CONTROL_SHAPES = r"</?think>|<[|｜][^\s<>]{1,64}[|｜]>"
# Stands in for the tokenizer's own list where no tokenizer is at hand.
COMMON_CONTROL_TOKENS = (
    *("<s>", "</s>", "<bos>", "<eos>", "[INST]", "[/INST]", "<start_of_turn>", "<end_of_turn>"),
    *("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"),
)
ZERO_WIDTH_SPACE = "\u200b"


class Prompter:
    """Fills a template with users' text, in which control tokens have been defused."""

    def __init__(
        self,
        template: TemplateName,
        *,
        criteria: Iterable[Criterion] = (),
        control_tokens: Collection[str] = COMMON_CONTROL_TOKENS,
        asks_for_score: bool = False,
    ) -> None:
        self.template = TEMPLATES[template]
        self._asks_for_score = asks_for_score
        lists_rubrics = template == "rubrics_first"
        self._listed = {item.name: item for item in criteria} if lists_rubrics else None
        others = (token for token in control_tokens if not re.fullmatch(_CONTROL_SHAPES, token))
        self._control = re.compile("|".join([_CONTROL_SHAPES, *map(re.escape, sorted(others))]))

    def defuse(self, text: str) -> str:
        """Put a zero-width space inside each control token, so that it is read as text."""
        return self._control.sub(lambda hit: hit[0][0] + ZERO_WIDTH_SPACE + hit[0][1:], text)

    def message(self, case: Case) -> str:
        criterion = case.criterion
        text = self.template.text.format(
            instruction=case.instruction,
            reference=case.reference,
            answer=case.answer,
            name=criterion.name,
            rubric=criterion.rubric,
            rubrics=self._rubrics(criterion),
        )
        if self._asks_for_score:
            text += self.template.request.format(levels=", ".join(map(str, criterion.levels)))
        return self.defuse(text)

    def _rubrics(self, asked: Criterion) -> str:
        """The fixed rubrics, with the one asked for added or put in its namesake's place."""
        if self._listed is None:
            return ""
        listed = self._listed | {asked.name: asked}
        return "".join(f"### Scale of {name}:\n{item.rubric}\n\n" for name, item in listed.items())


def template_for(criteria: Iterable[Criterion]) -> TemplateName:
    """POLLUX's Russian template where a rubric is in Cyrillic, else the English one."""
    cyrillic = any(re.search("[а-яё]", item.rubric, re.IGNORECASE) for item in criteria)
    return "pollux" if cyrillic else "english"
