"""Statistics that compare systems. Each takes weights, (items, resamples), as the metrics do."""

import numpy as np
from scipy.sparse import coo_array
from scipy.special import expit

from judgeforge.evaluation.ranks import Codes, Values

_NEWTON_STEPS, _MM_STEPS = 25, 500
_PRIOR_WINS = 0.1


def length_controlled(weights: Values, wins: Values, gaps: Values) -> Values:
    """The win rate at equal length: σ(a) in P(win) = σ(a + b·tanh(gap / spread)).

    It is AlpacaEval 2's model (Dubois et al., 2024), without its term for each instruction.
    """
    x = np.tanh(gaps / (np.sqrt(np.mean(gaps**2)) or 1))[:, None]
    a = b = np.zeros(weights.shape[1])
    for _ in range(_NEWTON_STEPS):
        p = expit(a + b * x)
        miss, curve = weights * (wins[:, None] - p), weights * p * (1 - p)
        # A weak prior keeps both finite where one side always wins, or is always longer.
        ga, gb = miss.sum(0) - 0.01 * a, (miss * x).sum(0) - 0.1 * b
        aa, ab, bb = curve.sum(0) + 0.01, (curve * x).sum(0), (curve * x * x).sum(0) + 0.1
        steps = np.array([bb * ga - ab * gb, aa * gb - ab * ga]) / (aa * bb - ab**2)
        a, b = np.array([a, b]) + steps / np.maximum(1, np.abs(steps).max(0))
    return expit(a)


def bradley_terry(weights: Values, first: Codes, second: Codes, wins: Values, count: int) -> Values:
    """Strengths on the Elo scale, around 0, by Hunter's (2004) iteration. A tie is half a win."""
    cells = np.concatenate([first * count + second, second * count + first])
    items = np.tile(np.arange(len(wins)), 2)
    table = coo_array((np.concatenate([wins, 1 - wins]), (cells, items)), (count**2, len(wins)))
    won = (table @ weights).reshape(count, count, -1) + _PRIOR_WINS * (1 - np.eye(count))[..., None]
    games, strength = won + won.transpose(1, 0, 2), np.ones((count, weights.shape[1]))
    for _ in range(_MM_STEPS):
        strength = won.sum(1) / (games / (strength[:, None] + strength)).sum(1)
        strength /= np.exp(np.log(strength).mean(0))
    return 400 * np.log10(strength)


def prediction_powered(weights: Values, judged: Values, human: Values) -> Values:
    """People's mean on the rated items, plus λ × (the judge's mean on all − its mean on those).

    `human` is NaN elsewhere. λ is tuned as in PPI++ (Angelopoulos et al., 2023), so a useless
    judge adds nothing.
    """
    rated = ~np.isnan(human)
    f, y, share = judged[rated], human[rated], weights[rated] / weights[rated].sum(0)
    variance, covariance = (
        (f * f) @ share - (f @ share) ** 2,
        (f * y) @ share - (f @ share) * (y @ share),
    )
    power = np.clip(np.where(variance > 1e-12, covariance / variance, 0), 0, 1)
    return y @ share + power * (judged @ weights / weights.sum(0) - f @ share)
