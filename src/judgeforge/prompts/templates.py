"""The one way in which a case becomes the judge's user message.

The `compact` templates end the user's turn after the answer, and name the criterion at the start
of the judge's own turn. That name is the cue. All criteria then share everything before it, and
a rating costs only a few tokens:

    user        ### Task: … ### Answer to judge: …
    assistant   Guidance:2
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from judgeforge.core.checklists import is_checklist_item
from judgeforge.core.criterion import Criterion, name_key
from judgeforge.core.formats import TemplateName
from judgeforge.core.language import Language
from judgeforge.core.rating import Case
from judgeforge.core.rubric import EXAMPLES_HEADINGS
from judgeforge.core.text import well_formed
from judgeforge.prompts.thinking import KNOWN_MARKERS


@dataclass(frozen=True)
class Template:
    """The wording of a judge's prompt.

    Args:
        text: The user message, with a `{field}` for each part of a case.
        request: It is added for a plain chat model, which was never taught to give a score.
        score_label: What comes before a plain chat model's score, in `fast` mode.
        has_cue: Whether the judge's turn starts with the criterion's name.
    """

    text: str
    request: str
    score_label: str
    has_cue: bool = False


_ENGLISH_REQUEST = (
    "\nJudge the answer on this criterion. Give your reasons briefly, then end with the line "
    '"Score: N", where N is one of: {levels}.'
)

# Saved judges name their template, so these bytes never change.
_COMPACT = "### Task:\n{instruction}\n\n{reference_section}### Answer to judge:\n{answer}"
_REFERENCE_SECTION = "### Reference answer:\n{}\n\n"
_NEW_CRITERION = "\n\n### Criterion:\n{0.name}\n\n### Scale:\n{0.rubric}\n"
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
    "compact": Template(_COMPACT + "{new_criterion}", _ENGLISH_REQUEST, "Score: ", has_cue=True),
    "compact_rubrics": Template("{rubrics}" + _COMPACT, _ENGLISH_REQUEST, "Score: ", has_cue=True),
}
_TEMPLATE_IN: dict[Language, TemplateName] = {"en": "english", "ru": "pollux"}

# `training_template` takes a compact template up to this many criteria, with this many ratings of
# each on average. From the last number on, the ratings teach more than the rubrics do.
_MOST_FIXED_CRITERIA, _FEWEST_RATINGS, _RATINGS_FOR_NO_RUBRICS = 16, 12, 500
# Listed rubrics stand in every sample, where longer ones would crowd the answer out of its context.
_MOST_LISTED_CHARACTERS = 8000

_THINKING = {
    mark for family in KNOWN_MARKERS if family.open for mark in (family.open, family.close)
}
# Control tokens look like <|end|>, or like Gemma 4's <|turn> and <turn|>.
_CONTROL_SHAPES = "|".join(
    [
        r"<[|｜][^\s<>]{1,64}[|｜]>|<\|\w{1,64}>|<\w{1,64}\|>",
        *(re.escape(mark) for mark in sorted(_THINKING) if "|" not in mark),
    ]
)
# Stands in for the tokenizer's own list where no tokenizer is at hand.
COMMON_CONTROL_TOKENS = (
    *("<s>", "</s>", "<bos>", "<eos>", "[INST]", "[/INST]", "<start_of_turn>", "<end_of_turn>"),
    *("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"),
)
ZERO_WIDTH_SPACE = "\u200b"
_SPACE = r"(?:[^\S\n]|[\u200b-\u200d\u2060\ufeff*])*+"


def _header_pattern(lists_rubrics: bool) -> re.Pattern[str]:
    """Matches the `###` of any template's header, whatever its case and spacing."""
    texts = [*(template.text for template in TEMPLATES.values()), *EXAMPLES_HEADINGS.values()]
    titles = sorted(set(re.findall(r"### (.+):", "\n".join(texts))))
    forms = [_SPACE.join(title.split()) for title in titles]
    if lists_rubrics:
        forms.append(rf"Scale{_SPACE}of\s[^\n]{{1,200}}?")
    return re.compile(rf"###(?={_SPACE}(?:{'|'.join(forms)}){_SPACE}:)", re.IGNORECASE)


class Prompter:
    """Fills a template with users' text, in which control tokens and headers have been defused.

    Args:
        template: The template's name, or None for the one in each rubric's language.
        criteria: The judge's own criteria. `rubrics_first` and `compact_rubrics` list them in every
            prompt, and `compact` asks for them by name alone.
        control_tokens: The tokens that must stay text, beside those known by their shape.
        asks_for_score: Whether to end with a request for a score, for a plain chat model.
        strips_answers: Whether to leave out the white space at an answer's ends.
    """

    def __init__(
        self,
        template: TemplateName | None,
        *,
        criteria: Iterable[Criterion] = (),
        control_tokens: Collection[str] = COMMON_CONTROL_TOKENS,
        asks_for_score: bool = False,
        strips_answers: bool = False,
    ) -> None:
        if template and TEMPLATES[template].has_cue and asks_for_score:
            template = None  # only training teaches a model what a cue means
        self._template, own = template, list(criteria)
        self._asks_for_score, self._strips_answers = asks_for_score, strips_answers
        lists_rubrics = bool(template and "{rubrics}" in TEMPLATES[template].text)
        self._listed = {item.name: item for item in own} if lists_rubrics else None
        namesakes = Counter(name_key(item.name) for item in set(own))
        self._known_by_name = {item for item in own if namesakes[name_key(item.name)] == 1}
        self._header = _header_pattern(lists_rubrics)
        others = (token for token in control_tokens if not re.fullmatch(_CONTROL_SHAPES, token))
        self._control = re.compile("|".join([_CONTROL_SHAPES, *map(re.escape, sorted(others))]))

    def template_in(self, language: Language) -> Template:
        """The template for a rubric in this language.

        Args:
            language: The rubric's language. It matters only if no template was named.
        """
        return TEMPLATES[self._template or _TEMPLATE_IN[language]]

    def defuse(self, text: str) -> str:
        """Put a zero-width space inside each control token, so that it is read as text.

        Args:
            text: A user's text. Lone surrogates in it are replaced too.
        """
        return self._control.sub(_defused, well_formed(text))

    def message(self, case: Case) -> str:
        """The user message for a case.

        Args:
            case: What to judge.
        """
        criterion = case.criterion
        template = self.template_in(criterion.language)
        answer = case.answer.strip() if self._strips_answers else case.answer
        reference = self._header.sub(_defused, case.reference)
        is_new = template.has_cue and criterion not in self._known_by_name
        text = template.text.format(
            instruction=self._header.sub(_defused, case.instruction),
            reference=reference,
            reference_section=reference and _REFERENCE_SECTION.format(reference),
            answer=self._header.sub(_defused, answer),
            new_criterion=_NEW_CRITERION.format(criterion) if is_new else "",
            name=criterion.name,
            rubric=criterion.rubric,
            rubrics=self._rubrics(criterion),
        )
        if self._asks_for_score:
            text += template.request.format(levels=", ".join(map(str, criterion.levels)))
        return self.defuse(text)

    def cue(self, criterion: Criterion) -> str:
        """What the judge's turn starts with. It is empty unless the template is a compact one.

        Args:
            criterion: The criterion that is asked.
        """
        has_cue = self.template_in(criterion.language).has_cue
        return self.defuse(f"{' '.join(criterion.name.split())}:") if has_cue else ""

    def _rubrics(self, asked: Criterion) -> str:
        """The fixed rubrics, with the one asked for added or put in its namesake's place."""
        if self._listed is None:
            return ""
        listed = self._listed | {asked.name: asked}
        return "".join(f"### Scale of {name}:\n{item.rubric}\n\n" for name, item in listed.items())


def _defused(hit: re.Match[str]) -> str:
    return hit[0][0] + ZERO_WIDTH_SPACE + hit[0][1:]


def template_for(criteria: Iterable[Criterion]) -> TemplateName:
    """POLLUX's Russian template where any rubric is in Russian, else the English one.

    Args:
        criteria: The criteria that a judge is trained on.
    """
    return _TEMPLATE_IN["ru" if any(item.language == "ru" for item in criteria) else "en"]


def training_template(asked: Sequence[Criterion], has_held_out_criteria: bool) -> TemplateName:
    """The template on which a judge learns the most from its ratings.

    A judge of a few fixed criteria gets a compact template. One that has to read each rubric,
    as POLLUX's does, gets the full template in the rubrics' language.

    Args:
        asked: The criterion of each training rating.
        has_held_out_criteria: Whether the judge will be tested on criteria that it never saw.
    """
    criteria = set(asked)
    ratings_each = len(asked) / max(1, len(criteria))
    are_fixed = len({name_key(item.name) for item in criteria}) == len(criteria)
    are_few = len(criteria) <= _MOST_FIXED_CRITERIA and ratings_each >= _FEWEST_RATINGS
    meets_new_criteria = has_held_out_criteria or any(map(is_checklist_item, criteria))
    if meets_new_criteria or not (are_fixed and are_few):
        return template_for(criteria)
    if ratings_each >= _RATINGS_FOR_NO_RUBRICS:
        return "compact"
    can_list = sum(len(item.rubric) for item in criteria) <= _MOST_LISTED_CHARACTERS
    return "compact_rubrics" if can_list or len(criteria) == 1 else template_for(criteria)
