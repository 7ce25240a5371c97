import pytest
from support.rows import USEFUL

from judgeforge import Case, Criterion, Verdict
from judgeforge.core.rating import Rating, Vote
from judgeforge.evaluation.metrics import agreement

TONE = Criterion("Tone", USEFUL.rubric)


def judged(votes, score, expected=None, criterion=USEFUL):
    verdict = Verdict("error") if score is None else Verdict("ok", score, expected)
    return Rating(Case("", "", criterion), tuple(map(Vote, votes))), verdict


def test_metrics_by_hand():
    metrics = agreement(
        [
            judged((0, 0, 1), 0, 1 / 3),
            judged((1,), 2, 2.0),
            judged((2, 2), 2, 1.5),
            judged((2,), None),
        ]
    )
    assert (metrics["n"], metrics["coverage"]) == (4, 0.75)
    assert metrics["rmse"] == pytest.approx(((0 + 1 + 0.25) / 3) ** 0.5)
    assert metrics["spearman"] == pytest.approx(1 - 6 * 2 / (3 * 8))
    assert metrics["macro_f1"] == pytest.approx((1 + 0 + 2 / 3) / 3)


def test_a_level_that_the_gold_lacks_adds_no_empty_class():
    metrics = agreement([judged((0,), 0), judged((1,), 1), judged((1,), 2)])
    assert metrics["macro_f1"] == pytest.approx((1 + 2 / 3) / 2)


def test_knowing_only_each_criterions_average_earns_nothing_within_criteria():
    low = [judged((gold,), 0, 0.5) for gold in (0, 1)]
    high = [judged((gold,), 2, 1.5, TONE) for gold in (1, 2)]
    metrics = agreement(low + high)
    assert metrics["spearman"] > 0.7
    assert metrics["within_criterion_spearman"] == 0


def test_constant_gold_is_skipped_and_a_criterion_is_its_name_with_its_rubric():
    namesake = Criterion(USEFUL.name, {0: "No.", 1: "Yes."})
    varied = [judged((gold,), gold) for gold in (0, 1, 2)]
    constant = [judged((1,), score, criterion=namesake) for score in (0, 1)]
    assert agreement(varied + constant)["within_criterion_spearman"] == pytest.approx(1)


def test_no_scores_give_no_metrics():
    metrics = agreement([judged((1,), None)])
    assert metrics["coverage"] == 0
    assert {metrics[k] for k in ("rmse", "macro_f1", "spearman", "within_criterion_spearman")} == {
        None
    }
