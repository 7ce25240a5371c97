"""RAG systems, evaluated by rubric questions that a small judge can answer."""

from judgeforge.rag.evaluate import evaluate_rag
from judgeforge.rag.rows import RagRow, read_rag_rows

__all__ = ["RagRow", "evaluate_rag", "read_rag_rows"]
