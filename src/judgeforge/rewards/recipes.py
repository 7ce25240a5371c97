"""Three ready criteria, in the language of a judge's template."""

from judgeforge.core.builtin import builtin_criteria
from judgeforge.core.criterion import Criterion
from judgeforge.core.prompt import TemplateName

REASONING = "reasoning"
"""The one recipe that is shown the policy's thinking, in place of its answer."""

_ENGLISH = {
    "quality": Criterion(
        "Answer quality",
        {
            0: "The answer is wrong, or does not do what was asked.",
            1: "The answer does what was asked, with mistakes or gaps.",
            2: "The answer is correct and complete.",
        },
    ),
    REASONING: Criterion(
        "Coherence of reasoning",
        {
            0: "The steps contradict each other, or do not bear on the task.",
            1: "The reasoning can be followed, but skips or repeats steps.",
            2: "Each step follows from those before it, and leads to the solution.",
        },
    ),
}
_RUSSIAN = {
    "quality": Criterion(
        "Качество ответа",
        {
            0: "Ответ неверен или не выполняет задание.",
            1: "Задание выполнено, но с ошибками или пропусками.",
            2: "Ответ верный и полный.",
        },
    ),
    REASONING: Criterion(
        "Связность рассуждения",
        {
            0: "Шаги противоречат друг другу или не относятся к заданию.",
            1: "За рассуждением можно уследить, но шаги пропущены или повторяются.",
            2: "Каждый шаг следует из предыдущих и ведёт к решению.",
        },
    ),
}


def recipes(template: TemplateName) -> dict[str, Criterion]:
    if template == "pollux":
        return _RUSSIAN | {"overall": builtin_criteria("ru")["overall"]}
    return _ENGLISH | {"overall": builtin_criteria("en")["overall"]}
