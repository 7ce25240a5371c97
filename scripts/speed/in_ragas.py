"""RAGAS's faithfulness, in its own environment: URL MODEL ROWS. Prints seconds and coverage."""

import asyncio
import json
import math
import sys
import time
from pathlib import Path

import instructor
from openai import AsyncOpenAI
from ragas.llms.base import InstructorLLM
from ragas.metrics.collections import Faithfulness

url, model, source = sys.argv[1:]
rows = [json.loads(line) for line in Path(source).read_bytes().splitlines()]
client = instructor.from_openai(
    AsyncOpenAI(base_url=url, api_key="none"), mode=instructor.Mode.JSON_SCHEMA
)
# One try each, since a greedy retry would fail again and only add to its time.
settings = {"max_tokens": 16 if "warm_up" in rows[0] else 1024, "temperature": 0, "max_retries": 0}
metric = Faithfulness(InstructorLLM(client, model, "openai", **settings))


async def main() -> None:
    started = time.monotonic()
    asked = (metric.ascore(r["user_input"], r["response"], r["retrieved_contexts"]) for r in rows)
    results = await asyncio.gather(*asked, return_exceptions=True)
    failures = [r for r in results if isinstance(r, Exception) or math.isnan(r.value)]
    print(*(f"{failure!r:.200}" for failure in failures), sep="\n", file=sys.stderr)
    print(time.monotonic() - started, 1 - len(failures) / len(rows))


asyncio.run(main())
