"""LoRA on the data that data_prep/prepare_ratings.py wrote.

accelerate launch --num_processes 1 train/sft.py configs/pollux_4b.yaml [KEY=VALUE ...]
"""

import sys

from judgeforge.core.config import load_config
from judgeforge.train import train_sft

config = load_config(sys.argv[1], sys.argv[2:])
print(train_sft(config.out / "data", config.model, config.out / "sft", config.sft))
