"""Reward functions. None of them imports torch."""

from judgeforge.rewards.build import judge_reward
from judgeforge.rewards.objective import Gate
from judgeforge.rewards.samples import Sample
from judgeforge.rewards.think_score import think_then_score

__all__ = ["Gate", "Sample", "judge_reward", "think_then_score"]
