"""A judge as OpenRLHF's reward. docs/rewards.md has the flags."""

import torch

from judgeforge.rewards.trainers import openrlhf_rewards, shared_reward

# OpenRLHF swallows the errors of a call, so a wrong setting must show when this file loads.
reward = shared_reward({})


def reward_func(queries, prompts, labels):
    result = openrlhf_rewards(reward, queries, prompts, labels)
    return result | {name: torch.tensor(result[name]) for name in ("rewards", "scores")}
