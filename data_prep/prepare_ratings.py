"""Ratings → splits and chat samples, for POLLUX or any source in its columns.

python data_prep/prepare_ratings.py configs/pollux_4b.yaml [KEY=VALUE ...]
"""

import sys

from judgeforge.core.config import load_config
from judgeforge.data_prep.prepare import prepare

config = load_config(sys.argv[1], sys.argv[2:])
manifest = prepare(config.ratings, config.out / "data", config.prepare)
print({key: manifest[key] for key in ("splits", "left_out", "ood")})
