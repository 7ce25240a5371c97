"""Reward functions. None of them imports torch."""

from judgeforge.rewards.think_score import think_then_score

__all__ = ["think_then_score"]
