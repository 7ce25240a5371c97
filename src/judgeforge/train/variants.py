"""The same ratings on a shifted, stretched or reversed scale.

A judge that only ever sees one rubric under a name can learn the name and ignore the rubric.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from judgeforge.core.criterion import Criterion
from judgeforge.core.rating import Rating, Vote
from judgeforge.core.rubric import descriptions

_HIGHEST_LEVEL = 9  # one token for every tokenizer
# "As in level 1" would point at another level after renumbering.
_NAMES_A_LEVEL = re.compile(r"(level|score|оценк|балл|уров)\w*\W+\d|\d\W+(point|балл)", re.I)


def renumbered(ratings: Sequence[Rating], chance: random.Random) -> list[Rating]:
    """Ratings of one criterion on a new scale, or none where its rubric cannot be renumbered.

    Comments are dropped, since they can name the old score.
    """
    old = ratings[0].case.criterion
    texts = descriptions(old.rubric)
    if texts is None or any(map(_NAMES_A_LEVEL.search, texts.values())):
        return []
    low, span = old.levels[0], old.levels[-1] - old.levels[0]
    scales = [
        (step, start + span * max(0, -step))
        for step in (1, 2, -1, -2)
        for start in (0, 1)
        if start + span * abs(step) <= _HIGHEST_LEVEL and (step, start) != (1, low)
    ]
    if not scales:
        return []
    step, first = chance.choice(scales)
    new = Criterion(
        old.name,
        {first + step * (level - low): text for level, text in texts.items()},
        old.higher_is_better == (step > 0),
    )
    return [
        Rating(
            replace(rating.case, criterion=new),
            tuple(Vote(first + step * (vote.score - low)) for vote in rating.votes),
        )
        for rating in ratings
    ]
