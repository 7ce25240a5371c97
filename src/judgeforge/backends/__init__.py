"""Where a judge's computation runs: transformers, vLLM in process, or a server."""
