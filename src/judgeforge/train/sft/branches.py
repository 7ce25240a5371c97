"""Turning ratings into the branches, or token sequences, that SFT learns from.

All branches of a rating start with the judge's prompt, and end in a level:

- A `fast` branch has no thinking. There is one for each level that was voted for, and its weight
  is that level's share of the votes.
- A `think` branch has one rater's comment as its thinking, and ends in that rater's own score.
  A rating's `think` branches divide `think_weight` among them.

The first branch also reads the probability of every level, for the ranking term of the loss.

An answer that people only compared has one `fast` branch. Its reads of the levels carry the shares
that its standing gives them.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from judgeforge.core.criterion import Criterion
from judgeforge.core.preference import STANDING_WEIGHT, source_rows
from judgeforge.core.rating import Rating
from judgeforge.core.tokens import Tokens, as_tokens
from judgeforge.prompts.renderer import Renderer
from judgeforge.train.sft.bundles import bundled
from judgeforge.trees.packing import (
    Branch,
    PackedRow,
    also_reading,
    continuation,
    in_prefix_order,
    pack,
)

_FLAT_SET = 16  # ratings of one criterion that stay together when samples share no tokens


@dataclass(frozen=True, slots=True)
class Leaf:
    """The tag of a branch: which reply to which rating it spells out.

    Args:
        rating: The rating that the branch comes from.
        comment: The branch's thinking. It is empty in a `fast` branch.
        level: The score that the branch ends in.
        share: 1 / the number of the rating's branches, so that the shares in a row sum to the
            ratings in it. A compared answer has half of each of its pairs instead. It is 0 for an
            example that the gate or hardening added.
        reads_levels: Whether the branch's last reads are the rubric's levels, in order. That holds
            for one branch of a rating, or for none if two levels begin with the same token.
    """

    rating: Rating
    comment: str
    level: int
    share: float
    reads_levels: bool


@dataclass
class BranchMaker:
    """Makes branches from ratings, and packs them into rows.

    Args:
        renderer: Writes and tokenizes the judge's prompts and replies.
        max_length: The most tokens in a sample. A longer one is left out, because cutting it
            would lose its score.
        think_weight: The weight of each token of a rating's comments, next to 1 for its score.
            With 0 there are no `think` branches.
        soft_labels: Whether `fast` learns the shares of the votes, or only the majority's level.
        standing_weights: The weight of a compared answer's levels, by criterion.
        left_out: How many `ratings`, `compared answers` and `comments` have been too long so far.
    """

    renderer: Renderer
    max_length: int
    think_weight: float
    soft_labels: bool = True
    standing_weights: Mapping[Criterion, float] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)

    def rows(
        self,
        ratings: Iterable[Rating],
        seed: int,
        row_tokens: int,
        share: bool,
        variants: Callable[[Sequence[Rating]], Iterable[Rating]] = lambda ratings: (),
    ) -> Iterator[PackedRow]:
        """Pack ratings into rows. Each row is made only when it is asked for.

        The ratings of one instruction form a tree, and the trees are shuffled. Samples that share
        no tokens gain nothing from a tree. They are grouped by criterion instead, so that a row
        still holds answers to rank. The two answers of a pair are always in one row.

        Args:
            ratings: The ratings to pack.
            seed: Sets the order of the trees.
            row_tokens: The most tokens in a row.
            share: Whether the branches of a row share their common prefixes.
            variants: Gives the made-up ratings to add to a tree, from that tree's ratings.
        """
        chance = random.Random(seed)
        by_key: dict[str, list[Rating]] = defaultdict(list)
        by_name: dict[str, list[Rating]] = defaultdict(list)
        for rating in ratings:
            if share or rating.matchups:
                by_key[rating.case.instruction].append(rating)
            else:
                by_name[rating.case.criterion.name].append(rating)
        groups = [by_key[key] for key in sorted(by_key)]
        flat = [chance.sample(by_name[name], len(by_name[name])) for name in sorted(by_name)]
        groups += [g[n : n + _FLAT_SET] for g in flat for n in range(0, len(g), _FLAT_SET)]
        chance.shuffle(groups)
        trees = (self.tree(group, list(variants(group))) for group in groups)
        branches = (branch for tree in trees for branch in bundled(tree, row_tokens, share))
        return pack(branches, row_tokens, share)

    def tree(self, ratings: Sequence[Rating], variants: Sequence[Rating] = ()) -> list[Branch]:
        """Return the branches of some ratings, in the order in which they share the most.

        Args:
            ratings: The ratings, usually those of one instruction.
            variants: Made-up ratings, which are trained on but not counted.
        """
        both = [*ratings, *variants]
        prompts = self.renderer.prompts([rating.case for rating in both])
        branches = []
        for number, (rating, prompt) in enumerate(zip(both, prompts, strict=True)):
            branches += self._branches(rating, prompt, counted=number < len(ratings))
        return in_prefix_order(branches)

    def _branches(self, rating: Rating, prompt: Tokens, counted: bool) -> list[Branch]:
        """Return a rating's `fast` branches, and then its `think` branches."""
        renderer = self.renderer
        criterion = rating.case.criterion
        form = renderer.fast_form(criterion)

        def sample(comment: str, level: int) -> Tokens:
            return renderer.ending(criterion, renderer.reply(criterion, comment, level)).after(
                prompt
            )

        shares = rating.distribution if self.soft_labels else {rating.majority: 1.0}
        of_levels: list[float] = []
        if rating.matchups:
            weight = self.standing_weights.get(criterion, STANDING_WEIGHT)
            shares = {level: weight * part for level, part in rating.distribution.items()}
            if form.reader.first_tokens:
                own = rating.majority
                of_levels = [shares[level] * (level != own) for level in criterion.levels]
                shares = {own: shares[own]}
        fast = [("", level, sample("", level), share) for level, share in shares.items()]
        if any(len(tokens) > self.max_length for _, _, tokens, _ in fast):
            self.left_out["compared answers" if rating.matchups else "ratings"] += counted
            return []
        comments = rating.explained if self.think_weight else ()
        explained = [(comment, level, sample(comment, level)) for comment, level in comments]
        fitting = [item for item in explained if len(item[2]) <= self.max_length]
        self.left_out["comments"] += len(explained) - len(fitting)
        replies = fast + [(*item, self.think_weight / len(fitting)) for item in fitting]
        branches: list[Branch] = []
        for comment, level, tokens, weight in replies:
            rivals = None if branches else form.reader.first_tokens
            part = counted * source_rows(rating) / len(replies)
            leaf = Leaf(rating, comment, level, part, reads_levels=bool(rivals))
            start = len(prompt) if comment else form.ending.length_after(prompt)
            branch = continuation(tokens, start, weight, leaf)
            branches.append(
                also_reading(branch, as_tokens(rivals), of_levels) if rivals else branch
            )
        return branches
