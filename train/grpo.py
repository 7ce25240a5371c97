"""GRPO with the think-then-score reward, on the judge that train/sft.py wrote.

accelerate launch --num_processes 1 train/grpo.py configs/pollux_4b.yaml [KEY=VALUE ...]
"""

import sys

from judgeforge.core.config import load_config
from judgeforge.train import train_grpo

config = load_config(sys.argv[1], sys.argv[2:])
print(train_grpo(config.out / "data", config.out / "sft", config.out / "grpo", config.grpo))
