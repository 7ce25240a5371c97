"""Pairs and rankings, in each form that people keep them in."""

import csv
import json

import pyarrow.parquet as pq
import pytest
from support.rows import USEFUL, cli, cli_json, public_data, row, write_jsonl

from judgeforge.core.config import PrepareConfig, ReadConfig
from judgeforge.core.errors import InputError
from judgeforge.data_prep.prepare import prepare
from judgeforge.data_prep.table import Table


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def table(tmp_path, rows, known=(), **options):
    return Table(write_jsonl(tmp_path / "in.jsonl", rows), ReadConfig(**options), known)


def found(read):
    """Each pair as (instruction, first answer, second answer, winners)."""
    return [
        (pair.a.instruction, pair.a.answer, pair.b.answer, " ".join(c.winner for c in pair.choices))
        for _, pair in read.ratings.pairs
    ]


def sides(winner, **columns):
    return {"instruction": "Q", "answer_a": "x", "answer_b": "y", "winner": winner} | columns


ASKED, BLUE, GREEN = user("Sky?"), assistant("It is blue."), assistant("It is green.")
TRL_FORMS = {
    "text": {"prompt": "Sky?", "chosen": "It is blue.", "rejected": "It is green."},
    "implicit text": {"chosen": "Sky? It is blue.", "rejected": "Sky? It is green."},
    "text twice": {"prompt": "Sky?", "chosen": "Sky?It is blue.", "rejected": "Sky?It is green."},
    "messages": {"prompt": [ASKED], "chosen": [BLUE], "rejected": [GREEN]},
    "implicit messages": {"chosen": [ASKED, BLUE], "rejected": [ASKED, GREEN]},
    "messages twice": {
        **{"prompt": "Sky?", "messages": [ASKED, BLUE]},
        **{"chosen": [ASKED, BLUE, user("Thanks!")], "rejected": [ASKED, GREEN]},
    },
}


@pytest.mark.parametrize("form", TRL_FORMS)
@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_each_of_trls_forms_gives_the_same_pair(tmp_path, form, suffix):
    own, path = TRL_FORMS[form], tmp_path / f"in{suffix}"
    if suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([[name.title() for name in own], own.values()])
    else:
        write_jsonl(path, [own])
    read = Table(path)
    assert found(read) == [("Sky?", "It is blue.", "It is green.", "a")]
    assert [entry.case for entry in read.cases()] == [r.case for r in read.ratings.usable]
    assert read.ratings.usable[0].case.criterion.name == "Overall impression"


def test_a_conversation_is_cut_before_its_last_reply(tmp_path):
    opening = "\n\nHuman: Hi.\n\nAssistant: Hello.\n\nHuman: Sky?\n\nAssistant: Well.\nIt is "
    turns = [user("Hi."), assistant("Hello."), ASKED]
    rows = [
        {"chosen": opening + "blue.", "rejected": opening + "green."},
        {"chosen": [*turns, BLUE], "rejected": [*turns, GREEN]},
        {"chosen": [ASKED, BLUE], "rejected": [user("Grass?"), GREEN]},
    ]
    read = table(tmp_path, rows)
    assert [pair[:2] for pair in found(read)] == [
        ("Human: Hi.\n\nAssistant: Hello.\n\nHuman: Sky?", "Well.\nIt is blue."),
        ("User: Hi.\n\nAssistant: Hello.\n\nUser: Sky?", "It is blue."),
    ]
    assert read.ratings.left_out.rows == {"the chats are not replies to one prompt": [3]}


@pytest.mark.parametrize("form", TRL_FORMS)
def test_a_system_column_is_the_prompts_system_message(tmp_path, form):
    read = table(tmp_path, [TRL_FORMS[form] | {"System": "Be brief."}])
    assert found(read) == [("System: Be brief.\n\nUser: Sky?", "It is blue.", "It is green.", "a")]


def test_a_system_column_that_has_another_use_or_no_text_adds_nothing(tmp_path):
    own = TRL_FORMS["text"]
    for no_prompt in ("", "gpt-4"):
        assert found(table(tmp_path, [own | {"system": no_prompt}]))[0][0] == "Sky?"
    read = table(tmp_path, [own | {"system": "small talk"}], columns={"task_type": "system"})
    assert found(read)[0][0] == "Sky?"


def test_a_system_prompt_that_is_left_out_is_named(tmp_path, caplog):
    system = {"system": "Be brief."}
    assert found(table(tmp_path, [sides("a") | system])) and not caplog.text
    read = table(tmp_path, [TRL_FORMS["text"] | system], columns={"instruction": "prompt"})
    assert found(read)[0][0] == "Sky?" and "--column instruction=system,prompt" in caplog.text
    assert table(tmp_path, [row() | system]).ratings.usable
    assert "--column instruction=system,NAME" in caplog.text


def test_a_named_column_of_winners_overrules_chosen(tmp_path):
    rows = [TRL_FORMS["text"] | {"recheck": value} for value in ("rejected", "tie", "chosen")]
    read = table(tmp_path, rows, columns={"winner": "recheck"})
    assert [pair[3] for pair in found(read)] == ["b", "tie", "a"]


@pytest.mark.parametrize("task", ["Name the sky's colour.", "请用一个词说出晴天时天空的颜色"])
def test_a_shared_opening_is_not_taken_for_a_task_that_has_a_column(tmp_path, task):
    tags = {"id": "6f1c2a9e-77b0-4c1d", "at": "2026-03-01 10:00:00", "source": "hh rlhf"}
    rows = [tags | {"task": task, "chosen": "Sure. Blue.", "rejected": "Sure. Red."}]
    with pytest.raises(InputError, match="--column instruction=task"):
        prepare(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "data", PrepareConfig())
    as_task = table(tmp_path, rows, columns={"instruction": "task"})
    assert found(as_task) == [(task, "Sure. Blue.", "Sure. Red.", "a")]
    assert found(table(tmp_path, rows, columns={"comment": "task"}))[0][:2] == ("Sure.", "Blue.")


def test_the_winner_is_read_however_it_is_spelt(tmp_path):
    spellings = {
        "a": ["A", " a ", "answer_a", "model_a", "Left", 1, "1.0", "A > B", "А", "llama", "x"],
        "b": ["B", "Response B is better", "right", 2, "Ответ Б", "B>>A", "mistral"],
        "tie": ["Tie", 0, "both good", "A=B", "ничья"],
        "both_bad": ["both bad", "both_bad", "tie (bothbad)", "Оба плохие"],
    }
    models = {"model_a": "llama", "model_b": "mistral"}
    rows = [sides(value, **models) for values in spellings.values() for value in values]
    wanted = [winner for winner, values in spellings.items() for _ in values]
    assert [pair[3] for pair in found(table(tmp_path, rows))] == wanted


@pytest.mark.parametrize("values", [(0, 1), (1, -1), (1, 2, 3)])
def test_numbers_that_can_be_read_in_two_ways_are_refused(tmp_path, values):
    with pytest.raises(InputError, match="--winner 0=a --winner 1=b"):
        found(table(tmp_path, list(map(sides, values))))


def test_the_user_says_what_the_winners_mean(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", list(map(sides, (0, 1, 1, 9))))
    options = ["--winner", "0=a", "--winner", "1=b", "--missing", 9]
    manifest = cli_json("prepare", source, "--out", tmp_path / "data", *options)
    assert manifest["left_out_rows"] == {"a vote means no rating": [4]}
    assert [pair[3] for pair in found(Table(tmp_path / "data/train.parquet"))] == ["a", "b", "b"]
    refused = cli("prepare", source, "--out", tmp_path / "other", "--winner", "0=left")
    assert (refused.exit_code, "both_bad" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    "rows",
    [
        [sides(["a", "tie", "b"])],
        [sides(None, annotator1=1, annotator2=0, annotator3=2)],
        [sides(None, winner_1="A", winner_2="tie", winner_3="B")],
        [
            sides("a", rater="Ann"),
            sides("tie", rater="Bob"),
            sides("a", rater="Cy", answer_a="y", answer_b="x"),
        ],
    ],
)
def test_several_raters_make_one_pair(tmp_path, rows):
    assert found(table(tmp_path, rows)) == [("Q", "x", "y", "a tie b")]


THREE = {"instruction": "Q", "answers": ["x", "y", "z"]}
COLUMNS = {"instruction": "Q", "one": "x", "two": "y", "three": "z"}
ITEMS = [{"id": n, "body": text} for n, text in ((7, "x"), (8, "y"), (9, "z"))]


def label_studio(data, *values):
    results = ({"result": [{"from_name": "question", "value": value}]} for value in values)
    return {"id": 1, "data": data, "annotations": list(results)}


def argilla(fields, *values):
    responses = [{"value": value, "user_id": f"u{n}"} for n, value in enumerate(values)]
    draft = {"value": values[0], "user_id": "late", "status": "draft"}
    return {"fields": fields, "responses": {"question": [*responses, draft]}}


@pytest.mark.parametrize(
    ("own", "columns"),
    [
        (THREE | {"ranks": [2, 3, 1]}, {}),
        (THREE | {"ranking": "C > A > B"}, {}),
        (THREE | {"ranking": ["z", "x", "y"]}, {}),
        (THREE | {"order": [2, 0, 1]}, {"ranking": "order"}),
        (THREE | {"order": [3, 1, 2]}, {"ranking": "order"}),
        (sides(None, answer_c="z", ranking=["c", "a", "b"]), {}),
        (COLUMNS | {"ranks": "[2, 3, 1]"}, {"answers": "one,two,three"}),
        (label_studio({"prompt": "Q", "items": ITEMS}, {"ranker": {"rank": ["9", "7", "8"]}}), {}),
        (argilla(COLUMNS, ["three", "one", "two"]), {}),
        (argilla(COLUMNS, {"value": ["one", "two", "three"], "rank": [2, 3, 1]}), {}),
        (COLUMNS | {"q.responses": [["three", "one", "two"]], "q.responses.users": ["u"]}, {}),
    ],
)
def test_a_ranking_gives_a_pair_for_every_two_answers(tmp_path, own, columns):
    read = table(tmp_path, [own], columns=columns)
    assert found(read) == [("Q", "x", "y", "a"), ("Q", "x", "z", "b"), ("Q", "y", "z", "b")]
    assert [rating.case.answer for rating in read.ratings.usable] == ["x", "y", "z"]


def test_picking_the_best_says_nothing_of_the_others(tmp_path):
    rows = [THREE | {"winner": "B"}, {"prompt": "Q", "chosen": ["y"], "rejected": ["x", "z"]}]
    pairs = [pair[1:] for pair in found(table(tmp_path, rows))]
    assert pairs == [("x", "y", "b"), ("y", "z", "a"), ("y", "x", "a"), ("y", "z", "a")]


def test_a_ranking_of_bare_numbers_is_not_guessed_at(tmp_path):
    with pytest.raises(InputError, match=r"--column ranks=NAME.*--column ranking=NAME"):
        found(table(tmp_path, [THREE | {"ranking": [2, 3, 1]}]))


def test_the_pairwise_questions_of_label_studio_and_argilla(tmp_path):
    data = {"prompt": "Q", "answer1": "x", "answer2": "y"}
    short = data | {"id": 1, "annotation_id": 1, "lead_time": 2.0}
    files = [
        [label_studio(data, {"selected": "left"}, {"selected": "right"})],
        [label_studio(data, {"choices": ["Answer 1"]}, {"choices": ["Answer 2"]})],
        [
            short | {"annotator": n, "pw": [{"selected": s}]}
            for n, s in enumerate(("left", "right"))
        ],
        [argilla(data, "answer1", "answer2")],
        [argilla(data, 1, 2)],
        [argilla(data, ["answer1", "answer2"], ["answer2", "answer1"])],
    ]
    for rows in files:
        assert found(table(tmp_path, rows)) == [("Q", "x", "y", "a b")], rows


def test_rows_that_cannot_be_used_are_counted_with_their_causes(tmp_path):
    rows = [sides("a"), sides(None), sides("maybe"), sides("a", answer_b="x")]
    rows += [sides("a", answer_b=None), sides("a", instruction=""), sides("a", answer_b="")]
    read = table(tmp_path, rows)
    assert read.ratings.left_out.rows == {
        "no winner": [2],
        "a choice names none of the answers": [3],
        "the two answers are the same": [4],
        "no answer": [5],
        "no instruction": [6],
    }
    assert found(read) == [("Q", "x", "y", "a"), ("Q", "x", "", "a")]
    with pytest.raises(InputError, match="--column answer_b=NAME"):
        found(table(tmp_path, [{"prompt": "Q", "answer_a": "x", "other": "y", "winner": "a"}]))
    with pytest.raises(InputError, match="--column winner=NAME"):
        found(table(tmp_path, [sides(None)]))
    with pytest.raises(InputError, match=r"no column is 'answr_b'.*answer_b"):
        found(table(tmp_path, [sides("a")], columns={"answer_b": "answr_b"}))


def test_the_criterion_is_the_one_that_is_named_or_else_overall_impression(tmp_path):
    def names(rows, known=(), **options):
        return [
            pair.a.criterion.name
            for _, pair in table(tmp_path, rows, known, **options).ratings.pairs
        ]

    assert names([sides("a", instruction="Какого цвета небо?")]) == ["Общее впечатление"]
    assert names([sides("a")], [USEFUL]) == ["Usefulness"]
    assert names([sides("a")], criteria=["safety"]) == ["Safety"]
    assert names([sides("a", criteria_name="Wit")]) == ["Wit"]
    assert names([sides(None, wit="a", pace="b")], criteria=["Wit", "Pace"]) == ["Wit", "Pace"]


def test_a_rated_row_that_has_columns_named_like_a_pairs_stays_a_rating(tmp_path):
    read = table(tmp_path, [row(chosen=True, answer_a="draft", answer_b="draft 2")])
    assert (len(read.ratings.usable[0].votes), found(read)) == (1, [])
    assert len(table(tmp_path, [row(answer="", chosen=True)]).ratings.usable[0].votes) == 1
    options = {"columns": {"answer": "answer_a"}, "criteria": ["safety"]}
    one_side = table(tmp_path, [sides("a"), sides("b", answer_a="")], **options)
    assert [entry.case.answer for entry in one_side.cases()] == ["x", ""]


def test_pairs_that_name_a_rated_criterion_take_its_rubric(tmp_path):
    read = table(tmp_path, [row(), sides("a", criteria_name="usefulness")]).ratings
    assert [rating.case.criterion for rating in read.usable] == [USEFUL] * 3


def test_splits_keep_pairs_exactly_and_beside_ratings(tmp_path):
    rows = [row(f"Task {n}", winner=3) for n in range(20)]
    for n in range(20):
        choices = [{"winner": "a", "comment": "Clear.", "rater": "Ann"}, "both bad"]
        rows += [
            sides(choices, instruction=f"Task {n}", answer_b=text, n=n) for text in ("", "[1]")
        ]
    source = write_jsonl(tmp_path / "in.jsonl", rows)
    manifest = prepare(source, tmp_path / "data")
    assert manifest.splits == {"train": 42, "validation": 9, "test": 9}
    assert (manifest.input_ratings, manifest.sft_samples) == (60, 14)
    described = manifest.found.pairs["Overall impression"]
    assert (described.pairs, described.answers, described.longer_wins) == (40, 60, 0.5)

    stored, tasks = [], []
    for name, count in manifest.splits.items():
        path = tmp_path / f"data/{name}.parquet"
        own = [one for _, one in Table(path).ratings.feedback]
        reread = Table(path, ReadConfig(missing=["?"])).ratings.feedback
        assert own == [one for _, one in reread]
        assert len(own) == pq.read_metadata(path).num_rows == count
        stored += own
        tasks += {entry.case.instruction for entry, _ in reread}
    assert sorted(map(repr, stored)) == sorted(
        repr(one) for _, one in Table(source).ratings.feedback
    )
    assert len(tasks) == len(set(tasks))


def test_pandalm_is_read_as_published(tmp_path):
    source = public_data("pairs/pandalm.json")
    published = json.loads(source.read_text())
    columns = {"instruction": "instruction,input", "winner": "annotator1,annotator2,annotator3"}
    columns |= {"answer_a": "response1", "answer_b": "response2"}
    pairs = found(Table(source))
    assert pairs == found(Table(source, ReadConfig(columns=columns)))
    first = published[0]
    task = f"{first['instruction']}\n\n{first['input']}"
    assert pairs[0] == (task, first["response1"], first["response2"], "b b b")
    manifest = prepare(source, tmp_path / "data", PrepareConfig())
    described = manifest.found.pairs["Overall impression"]
    assert (described.pairs, described.tied, manifest.left_out) == (999, 105, {})
    assert round(described.longer_wins, 2) == 0.67
