"""RAG rows whose claims people have checked → ratings for configs/faithfulness.yaml.

python data_prep/prepare_faithfulness.py ROWS RATINGS.jsonl
"""

import sys
from pathlib import Path

from judgeforge.core.files import write_jsonl
from judgeforge.rag import read_rag_rows
from judgeforge.rag.training import faithfulness_ratings

write_jsonl(Path(sys.argv[2]), faithfulness_ratings(read_rag_rows(sys.argv[1])))
