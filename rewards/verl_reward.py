"""A judge as verl's reward. docs/rewards.md has the flags."""

from judgeforge.rewards.trainers import verl_score as compute_score

__all__ = ["compute_score"]
