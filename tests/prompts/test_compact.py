"""The compact templates, which ask for a criterion by name in the judge's own turn."""

from dataclasses import replace
from functools import cache

import pytest
from support.rows import USEFUL
from support.tiny import SMOLLM2, tiny_tokenizer
from transformers import AutoTokenizer

from judgeforge import Case, Criterion
from judgeforge.backends.models import renderer_for
from judgeforge.core.rating import Rating, Vote
from judgeforge.core.record import JudgeRecord, StoredCriterion
from judgeforge.prompts.chat_template import training_frame
from judgeforge.prompts.templates import Prompter, training_template
from judgeforge.train.sft.branches import BranchMaker
from judgeforge.train.sft.preflight import check_tokens
from judgeforge.trees.packing import lay_out

TONE = Criterion("Тон (вежливо?)", {-1: "Грубо.", 0: "Сухо.", 1: "Тепло."})
MARK = Criterion("Q1", {1: "Poor.", 10: "Fine."})
LONG = [Criterion(f"Aspect {n}", {0: "Poor. " * 400, 1: "Fine. " * 400}) for n in range(2)]
CASE = Case("Say hello.", "Hello!", USEFUL)


@cache
def tokenizer_of(name):
    return AutoTokenizer.from_pretrained(SMOLLM2) if name == "smollm2" else tiny_tokenizer(name)


def renderer_of(name="smollm2", template="compact", output_format="think"):
    record = JudgeRecord(
        base_model="base",
        template=template,
        output_format=output_format,
        modes=("fast", "think"),
        chat=training_frame(tokenizer_of(name)),
        criteria=list(map(StoredCriterion.of, (USEFUL, TONE, MARK))),
        strips_answers=True,
    )
    return renderer_for(record, tokenizer_of(name))


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "smollm2"])
@pytest.mark.parametrize("output_format", ["think", "feedback"])
@pytest.mark.parametrize("criterion", [USEFUL, TONE, MARK], ids=["plain", "negative", "ten"])
def test_what_is_trained_is_what_is_served(name, output_format, criterion):
    renderer = renderer_of(name, output_format=output_format)
    votes = (Vote(criterion.levels[0], "Cold."), Vote(criterion.levels[-1]))
    branches = BranchMaker(renderer, 1000, 1).tree(
        [Rating(replace(CASE, criterion=criterion), votes)]
    )
    check_tokens(lay_out(branches), renderer)
    assert len(branches) == 3
    assert any(branch.tag.reads_levels for branch in branches) == (criterion != MARK)


def test_a_further_criterion_costs_only_its_name():
    renderer = renderer_of()
    ratings = [Rating(replace(CASE, criterion=one), (Vote(1),)) for one in (USEFUL, TONE)]
    one, both = (lay_out(BranchMaker(renderer, 1000, 1).tree(ratings[:n])) for n in (1, 2))
    assert renderer.decode(one.tokens).endswith(
        "user\n### Task:\nSay hello.\n\n### Answer to judge:\nHello!<|im_end|>\n"
        f"<|im_start|>assistant\n{USEFUL.name}:"
    )
    assert len(both) - len(one) == len(renderer.encode(f"{TONE.name}:\n"))


@pytest.mark.parametrize("template", ["compact", "compact_rubrics"])
@pytest.mark.parametrize("name", [USEFUL.name, "Never seen"])
def test_a_criterion_or_rubric_that_was_not_trained_on_reaches_the_prompt_whole(template, name):
    other = Criterion(name, {0: "Quite different.", 1: "Another thing."})
    text = renderer_of(template=template).text(replace(CASE, criterion=other))
    assert text.count(other.rubric) == 1
    assert name != USEFUL.name or USEFUL.rubric not in text


def test_two_rubrics_of_one_name_are_both_spelt_out():
    twin = Criterion(USEFUL.name, {0: "No.", 1: "Yes."})
    prompter = Prompter("compact", criteria=[USEFUL, twin])
    assert all(c.rubric in prompter.message(replace(CASE, criterion=c)) for c in (USEFUL, twin))


def test_a_reference_is_shown_and_white_space_at_an_answers_ends_is_not():
    renderer = renderer_of()
    assert renderer.text(replace(CASE, answer="\n Hello!\u00a0\n")) == renderer.text(CASE)
    assert "### Reference answer:\nHi.\n\n" in renderer.text(replace(CASE, reference="Hi."))


def test_a_plain_chat_model_is_given_the_full_prompt():
    plain, english = (Prompter(name, asks_for_score=True) for name in ("compact", "english"))
    assert (plain.message(CASE), plain.cue(USEFUL)) == (english.message(CASE), "")


@pytest.mark.parametrize(
    ("asked", "held_out", "template"),
    [
        ([USEFUL, TONE] * 500, False, "compact"),
        ([USEFUL, TONE] * 50, False, "compact_rubrics"),
        (LONG * 50, False, "english"),
        (LONG * 500, False, "compact"),
        ([USEFUL, MARK] * 500, True, "english"),
        ([USEFUL, TONE] * 6, False, "pollux"),
        ([USEFUL, Criterion(USEFUL.name, {0: "No.", 1: "Yes."})] * 500, False, "english"),
        ([Criterion(f"Тон {n}", TONE.rubric) for n in range(60)] * 500, False, "pollux"),
    ],
)
def test_only_a_few_fixed_criteria_get_a_compact_template(asked, held_out, template):
    assert training_template(asked, held_out) == template
