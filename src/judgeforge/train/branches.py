"""From ratings to the branches that SFT learns from.

Under each rating, the `fast` branches spell each voted level, weighted by its share of the
votes, after an empty think block that is never supervised. Each comment is a `think` branch
that ends in its own rater's score.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from judgeforge.core.rating import Rating
from judgeforge.core.renderer import Renderer
from judgeforge.core.tokens import Tokens
from judgeforge.trees.packing import Branch, Row, continuation, in_prefix_order, pack


@dataclass(frozen=True, slots=True)
class Leaf:
    """The tag of a branch: which reply to which rating it spells."""

    rating: Rating
    comment: str
    """Empty in a `fast` branch."""
    level: int
    share: float
    """Of its rating's branches, so that a row can count the ratings in it."""


@dataclass
class BranchMaker:
    renderer: Renderer
    max_length: int
    think_weight: float
    left_out: Counter[str] = field(default_factory=Counter)

    def rows(self, ratings: Iterable[Rating], seed: int, tokens: int, share: bool) -> Iterator[Row]:
        """Packed rows, each made when it is needed, with the trees in a seeded order.

        Flat samples gain nothing from their siblings, so their ratings are shuffled one by one.
        """
        groups: dict[tuple[str, ...], list[Rating]] = defaultdict(list)
        for rating in ratings:
            case = rating.case
            own = () if share else (case.answer, case.criterion.name)
            groups[case.instruction, *own].append(rating)
        keys = sorted(groups)
        random.Random(seed).shuffle(keys)
        return pack((branch for key in keys for branch in self.tree(groups[key])), tokens, share)

    def tree(self, ratings: Sequence[Rating]) -> list[Branch]:
        prompts = self.renderer.prompts([rating.case for rating in ratings])
        pairs = zip(ratings, prompts, strict=True)
        return in_prefix_order([b for rating, prompt in pairs for b in self._of(rating, prompt)])

    def _of(self, rating: Rating, prompt: Tokens) -> list[Branch]:
        """A sample past `max_length` is left out and counted. Cutting it would lose its score."""
        renderer = self.renderer
        fast_start = renderer.fast_form(rating.case.criterion.levels).ending.length_after(prompt)

        def sample(comment: str, level: int) -> Tokens:
            return renderer.ending(renderer.reply(comment, level)).after(prompt)

        fast = [
            ("", level, sample("", level), share) for level, share in rating.distribution.items()
        ]
        if any(len(tokens) > self.max_length for _, _, tokens, _ in fast):
            self.left_out["ratings"] += 1
            return []
        explained = [
            (comment, level, sample(comment, level)) for comment, level in rating.explained
        ]
        fitting = [item for item in explained if len(item[2]) <= self.max_length]
        self.left_out["comments"] += len(explained) - len(fitting)
        replies = fast + [(*item, self.think_weight / len(fitting)) for item in fitting]
        return [
            continuation(
                tokens,
                len(prompt) if comment else fast_start,
                weight,
                Leaf(rating, comment, level, 1 / len(replies)),
            )
            for comment, level, tokens, weight in replies
        ]
