"""A judge's agreement with people.

python scripts/evaluate.py JUDGE RATINGS OUT
"""

import sys

from judgeforge import Judge
from judgeforge.data_prep.table import Table
from judgeforge.evaluation.evaluate import evaluate

if __name__ == "__main__":  # vLLM starts its workers by importing this file
    source, ratings, out = sys.argv[1:]
    judge = Judge.load(source)
    metrics = evaluate(judge, Table(ratings, known=judge.criteria), out)
    for name in ("n", "coverage", "rmse", "macro_f1", "spearman", "within_criterion_spearman"):
        print(name, metrics[name])
