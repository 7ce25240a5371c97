"""Fitting a trained judge's calibration and answer gate, on answers that it was not trained on.

Both take whole instructions in the same order, so an answer goes through the model once for both.
"""

import logging
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from tqdm.auto import tqdm

from judgeforge.core.answer_gate import AnswerGate, gate_case
from judgeforge.core.calibration import Calibration
from judgeforge.core.rating import Case, Rating, instruction_digest
from judgeforge.core.verdict import Verdict
from judgeforge.judging.judge import Judge
from judgeforge.stats.calibration_fit import fit_calibration
from judgeforge.train import distributed

logger = logging.getLogger(__name__)

_GATE_ANSWERS = 256


class Fits(NamedTuple):
    """What suits a judge's current weights.

    Attributes:
        calibration: That of `fast` mode, or None if none was fitted.
        gate: The answer gate, or None if the judge learnt no gate.
    """

    calibration: Calibration | None
    gate: AnswerGate | None


def fit_on_validation(judge: Judge, ratings: Sequence[Rating], to_calibrate_on: int = 0) -> Fits:
    """Score some ratings, and fit the calibration and the gate to the verdicts.

    Args:
        judge: The judge. In a distributed run, each process scores its own share.
        ratings: Ratings of real answers.
        to_calibrate_on: How many of them to calibrate on, rounded up to whole instructions.
    """
    digest = cache(instruction_digest)  # as good as a random order, and the same in every process
    ordered = sorted(ratings, key=lambda rating: digest(rating.case.instruction))
    taken = {digest(rating.case.instruction) for rating in ordered[:to_calibrate_on]}
    rated = [rating for rating in ordered if digest(rating.case.instruction) in taken]
    real = (gate_case(rating.case) for rating in ordered if rating.case.answer.strip())
    gate_cases = list(dict.fromkeys(real))[:_GATE_ANSWERS] if judge.record.answer_gate else []

    asked = dict.fromkeys([*(rating.case for rating in rated), *gate_cases])
    verdicts = _score(judge, sorted(asked, key=lambda case: digest(case.instruction)))
    calibration = fit_calibration([(r, verdicts[r.case]) for r in rated]) if rated else None
    gate = judge.record.answer_gate and _fit_gate([verdicts[case] for case in gate_cases])
    return Fits(calibration, gate)


def _score(judge: Judge, cases: Sequence[Case]) -> dict[Case, Verdict]:
    own = distributed.shard(cases)
    with tqdm(total=len(own), desc="calibrating", unit="row", delay=2, leave=False) as bar:
        verdicts = judge.score_many(own, progress=bar.update)
    return dict(zip(cases, chain(*distributed.all_gather(verdicts)), strict=True))


def _fit_gate(verdicts: Sequence[Verdict]) -> AnswerGate:
    probabilities = [verdict.expected for verdict in verdicts if verdict.expected is not None]
    if not probabilities:  # the judge keeps a gate, whose rubric can be part of all its prompts
        logger.warning("No answer could be scored to set the answer gate, so it stops nothing.")
        return AnswerGate(closes_at=0)
    return AnswerGate.fitted(probabilities)
