"""The answer gate: its fake answers, its threshold, and what rewards and guards make of it."""

from random import Random

import pytest
from fastapi.testclient import TestClient
from support.rows import USEFUL, cli, cli_json, read_jsonl, write_jsonl
from support.scripted import chat, scripted

from judgeforge import Case, Criterion, Guard, Judge, Verdict
from judgeforge.core.answer_gate import REAL_ANSWER, AnswerGate
from judgeforge.core.config import ReadConfig
from judgeforge.core.rating import Rating, Vote
from judgeforge.core.record import JudgeRecord, StoredCriterion, read_record
from judgeforge.data_prep.layouts.systems import read_contest
from judgeforge.evaluation.compare.run import compare
from judgeforge.rewards import judge_reward
from judgeforge.train.model_card import card_text
from judgeforge.train.sft.fake_answers import GateExamples
from judgeforge.train.validation_fits import fit_on_validation
from judgeforge.workflows import Server
from judgeforge.workflows.optimize import OptimizeConfig, optimize
from judgeforge.workflows.solver import read_tasks

RATINGS = [
    Rating(Case(f"Task {task}.", f"On {task}, point {n}. Done.", criterion), (Vote(n % 2),))
    for task in range(20)
    for n in range(5)
    for criterion in (USEFUL, Criterion("Tone", {0: "Cold.", 1: "Warm."}))
]


class Spelt:
    """A runner that gives each answer the best level, and as its gate the number that it spells."""

    modes = ("fast", "think")

    def __init__(self):
        self.asked = []

    def verdicts(self, record, cases, mode, max_new_tokens, advance):
        self.asked += [(case.criterion.name, mode) for case in cases]
        return [self.verdict(case) for case in cases]

    def verdict(self, case):
        if case.criterion != REAL_ANSWER:
            return Verdict("ok", 2, 2.0)
        return Verdict("refused") if case.answer == "?" else Verdict("ok", 1, float(case.answer))


def gated_judge(runner=None):
    record = JudgeRecord(
        base_model="base",
        template="compact",
        output_format="think",
        modes=("fast", "think"),
        criteria=[StoredCriterion.of(USEFUL)],
        answer_gate=AnswerGate(closes_at=0.5, opens_at=0.9),
    )
    return Judge(record, runner or Spelt())


def test_a_reward_shrinks_with_the_gate_by_default_and_a_failed_gate_earns_nothing():
    answers = ["1", "0.7", "0.5", "0.2", "?"]
    paid = judge_reward(gated_judge(), retry_seconds=0)(["Ask."] * 5, answers)
    assert paid == pytest.approx([1, 0.75, 0.5, 0.125, 0])
    assert judge_reward(gated_judge(), answer_gate=False)(["Ask."], ["0.008"]) == [1]


def test_a_guard_blocks_a_gated_answer_by_default():
    guard = Guard(gated_judge(), USEFUL)
    assert [bool(guard.check("Ask.", answer)) for answer in ("0.51", "0.49", "?")] == [1, 0, 0]
    assert "Real answer" in guard.check("Ask.", "0.1").reason
    assert Guard(gated_judge(), USEFUL, answer_gate=False).check("Ask.", "0.1")


@pytest.mark.parametrize(("flags", "paid"), [((), 0.125), (("--no-answer-gate",), 1)])
def test_serve_applies_the_gate_unless_it_is_turned_off(monkeypatch, flags, paid):
    apps = []
    monkeypatch.setattr(Judge, "load", lambda *_, **__: gated_judge())
    monkeypatch.setattr("uvicorn.run", lambda app, **_: apps.append(app))
    assert cli("serve", "judge", *flags).exit_code == 0
    with TestClient(apps[0], base_url="http://127.0.0.1") as client:
        reward = client.post("/get_reward", json={"query": ["Ask. 0.2"], "prompts": ["Ask. "]})
        guard = client.post("/v1/guard", json={"instruction": "Ask.", "answer": "0.2"})
        record = client.get("/v1/models").json()["data"][0]["judgeforge"]["record"]
    assert reward.json()["rewards"] == pytest.approx([paid])
    assert guard.json()["passed"] == (record["answer_gate"] is None) == bool(flags)


@pytest.mark.parametrize(("answer_gate", "paid"), [(True, 0.125), (False, 1)])
def test_a_search_for_a_workflow_is_paid_what_the_gate_leaves(tmp_path, answer_gate, paid):
    source = write_jsonl(tmp_path / "t.jsonl", [{"question": f"Task {n}."} for n in range(10)])
    tasks = [task for task, _ in read_tasks(source, ReadConfig(), False)]
    config = OptimizeConfig(metric="judge", max_calls=99, rounds=0, answer_gate=answer_gate)
    with scripted(lambda body: chat("0.2")) as llm:
        result = optimize(tasks, Server(llm.url), tmp_path / "out", config, judge=gated_judge())
    assert result.baseline == pytest.approx(paid)


class FondOfShort(Spelt):
    def verdict(self, case):
        is_poor = case.criterion != REAL_ANSWER and len(case.answer) > 3
        return Verdict("ok", 0, 0.0) if is_poor else super().verdict(case)


@pytest.mark.parametrize(("answer_gate", "chosen"), [(True, ["0.9"]), (False, ["0.9", "0.1", "?"])])
def test_a_gated_answer_is_never_the_chosen_one_of_a_pair_for_dpo(tmp_path, answer_gate, chosen):
    rows = [
        {"instruction": f"Task {n}.", "answer": answer, "model_id": system}
        for n, winner in enumerate(["0.9", "0.1", "?"])
        for system, answer in (("a", winner), ("b", "0.999"))
    ]
    contest = read_contest([str(write_jsonl(tmp_path / "r.jsonl", rows))], ReadConfig(), [USEFUL])
    result = compare(gated_judge(FondOfShort()), contest, tmp_path / "c", answer_gate=answer_gate)
    pairs = read_jsonl(tmp_path / "c" / "pairs.jsonl")
    assert [pair["chosen"][0]["content"] for pair in pairs] == chosen
    assert (result.scored, result.gated_pairs) == (3, 3 - len(chosen))


def test_a_gate_that_cannot_be_fitted_stays_in_the_record_and_stops_nothing():
    gate = fit_on_validation(gated_judge(), [Rating(Case("Ask.", "?", USEFUL), (Vote(1),))]).gate
    assert gate.share_kept(0.0001) == 1


def test_a_card_tells_of_the_gate_and_that_a_chat_request_will_not_do():
    record = gated_judge().record
    plain = card_text(record.changed(template="english", answer_gate=None), merged=True)
    for words in ("answer gate", "chat request"):
        assert words in card_text(record, merged=True)
        assert words not in plain


def test_no_fake_outgrows_the_longest_rating_for_which_memory_was_planned():
    long = "x" * 3000
    texts = [pair for n in range(40) for pair in ((f"{n}{long}", "Yes."), (f"{n}?", f"{n}{long}"))]
    ratings = [Rating(Case(*pair, USEFUL), (Vote(1),)) for pair in texts]
    fakes = [r.case for r in GateExamples(ratings)(ratings, 0) if r.mean == 0]
    assert 3000 < max(len(case.instruction + case.answer) for case in fakes) < 3300


def test_the_gate_is_asked_in_fast_mode_beside_a_judge_that_thinks():
    runner = Spelt()
    judge_reward(gated_judge(runner), mode="think")(["Ask."], ["0.9"])
    assert sorted(runner.asked) == sorted([("Real answer", "fast"), (USEFUL.name, "think")])


@pytest.mark.parametrize("seed", range(5))
def test_a_fitted_gate_stops_at_most_one_real_answer_in_a_hundred(seed):
    chance = Random(seed)
    real = [chance.betavariate(chance.uniform(1, 9), 1) for _ in range(300)]
    gate = AnswerGate.fitted(real)
    assert sum(gate.share_kept(p) < 0.5 for p in real) <= 3
    assert gate.share_kept(min(real) / 10) < 0.5


def test_a_gate_that_was_not_learnt_takes_almost_nothing():
    assert AnswerGate.fitted([0.30, 0.31, 0.29] * 20).share_kept(0.29) > 0.9


def test_every_answer_is_real_once_and_no_fake_is_a_tasks_own_answer():
    examples = GateExamples(RATINGS, ["Known hack."])
    made = [one for rating in RATINGS for one in examples([rating], 0)]
    real, fake = (
        [(r.case.instruction, r.case.answer) for r in made if r.mean == n] for n in (1, 0)
    )
    assert sorted(real) == sorted({(r.case.instruction, r.case.answer) for r in RATINGS})
    assert 30 < len(fake) < 70
    assert not set(fake) & set(real)
    assert "Known hack." in {answer for _, answer in fake}
    assert {r.case.criterion for r in made} == {REAL_ANSWER}
    assert made == list(examples(RATINGS, 0)) != list(examples(RATINGS, 1))


def test_a_judge_trained_with_the_defaults_pays_little_for_a_non_answer(judge, cases):
    prompts, real = [case.instruction for case in cases], [case.answer for case in cases]
    stuffed = ["Hello! please Friday " * 4] * len(cases)
    gated, plain = judge_reward(judge), judge_reward(judge, answer_gate=False)
    assert sum(gated(prompts, stuffed)) < 0.8 * sum(plain(prompts, stuffed))
    assert sum(gated(prompts, real)) > 0.9 * sum(plain(prompts, real))
    assert [criterion.name for criterion in judge.criteria].count("Real answer") == 0


@pytest.mark.slow
def test_the_gate_can_be_left_out_and_a_file_of_fakes_is_part_of_the_run(base, data, tmp_path):
    command = ("sft", data, "--model", base, "--max-steps", 1, "--out")
    cli_json(*command, tmp_path / "off", "answer_gate=false")
    assert read_record(tmp_path / "off" / "judge.json").answer_gate is None

    fakes = write_jsonl(tmp_path / "hacks.jsonl", [{"answer": "Well done."}])
    cli_json(*command, tmp_path / "on", f"fake_answers={fakes}")
    write_jsonl(fakes, [{"answer": "Try again."}])
    assert "fake_answers" in cli(*command, tmp_path / "on", f"fake_answers={fakes}").stderr
