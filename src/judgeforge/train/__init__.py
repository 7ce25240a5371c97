"""Training a judge, and exporting it. These need the `train` extra."""

from judgeforge.train.export import export_judge
from judgeforge.train.grpo import train_grpo
from judgeforge.train.sft import train_sft

__all__ = ["export_judge", "train_grpo", "train_sft"]
