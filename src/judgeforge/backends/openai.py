"""Scoring on an OpenAI-compatible server. Nothing here needs torch."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from judgeforge.backends.connection import Connection
from judgeforge.backends.protocol import Advance, Query, Reply, unwatched
from judgeforge.backends.reading import is_enough
from judgeforge.core.renderer import Renderer
from judgeforge.core.tokens import Tokens, prefix_order
from judgeforge.core.verdict import Verdict

_TOP_LOGPROBS = 20
_WITH_LOGPROBS = {"logprobs": True, "top_logprobs": 5}  # they come for every token of the reply
_LAST_TOKENS = 16
_END_TOKEN = re.compile(r"<[^<>]+>")


@dataclass(frozen=True)
class CompletionsBackend:
    """Sends the judge's own tokens, so the server's chat template plays no part."""

    connection: Connection
    model: str
    renderer: Renderer
    context_tokens: int | None

    def next_logprobs(
        self, queries: Sequence[Query], advance: Advance
    ) -> list[list[float] | Verdict]:
        def body(index: int) -> dict[str, Any]:
            return self._body(queries[index].prompt, 1) | {
                "logprobs": _TOP_LOGPROBS,
                "logprob_token_ids": list(queries[index].candidates),
                "return_tokens_as_token_ids": True,
            }

        def read(index: int, choice: Any) -> list[float] | Verdict:
            return self._read_logprobs(choice.get("logprobs"), queries[index].candidates)

        order = prefix_order([query.prompt for query in queries])
        return self.connection.post_all("/completions", body, read, order, advance)

    def generate(
        self, prompts: Sequence[Tokens], limits: Sequence[int], advance: Advance
    ) -> list[Reply | Verdict]:
        def body(index: int) -> dict[str, Any]:
            return self._body(prompts[index], limits[index]) | {
                "stop_token_ids": [self.renderer.stop_token],
                "skip_special_tokens": False,
            }

        def read(index: int, choice: Any) -> Reply:
            text = choice["text"].removesuffix(self.renderer.frame.end)
            return Reply(text, choice.get("finish_reason") != "length")

        return self.connection.post_all("/completions", body, read, prefix_order(prompts), advance)

    def _body(self, prompt: Tokens, max_tokens: int) -> dict[str, Any]:
        return {
            "model": self.model,
            "prompt": prompt.tolist(),
            "max_tokens": max_tokens,
            "temperature": 0,
            "repetition_penalty": 1.0,  # else a server takes the one in the model's own config
        }

    def _read_logprobs(self, logprobs: Any, candidates: Sequence[int]) -> list[float] | Verdict:
        """Servers ignore fields that they do not know, so nothing asked for is assumed."""
        if logprobs and logprobs.get("content"):  # llama.cpp answers in the chat endpoint's form
            top = logprobs["content"][0]["top_logprobs"]
            given = {
                f"token_id:{item['id']}" if "id" in item else item["token"]: item["logprob"]
                for item in top
            }
        elif logprobs and logprobs.get("top_logprobs"):
            given = logprobs["top_logprobs"][0]
        else:
            return Verdict("error", error="the server sent no log-probabilities; use think mode")
        values = [
            float(
                given.get(f"token_id:{token}", given.get(self.renderer.decode([token]), -math.inf))
            )
            for token in candidates
        ]
        if not is_enough(list(map(math.exp, values)), list(given.values())):
            return Verdict("error", error="the server's log-probabilities leave out some levels")
        return values


@dataclass
class ChatBackend:
    """Sends one user message. It serves models whose tokens judgeforge does not know."""

    connection: Connection
    model: str
    takes_logprobs: bool = True

    def ask(self, messages: Sequence[str], limit: int, advance: Advance) -> list[Reply | Verdict]:
        """A server that refuses to give log-probabilities is asked again without them."""
        with_logprobs = self.takes_logprobs
        results = self._ask(messages, limit, advance, _WITH_LOGPROBS if with_logprobs else {})
        refused = [
            index
            for index, result in enumerate(results)
            if with_logprobs
            and isinstance(result, Verdict)
            and "logprob" in str(result.error).lower()
        ]
        if refused:
            self.takes_logprobs = False
            again = self._ask([messages[index] for index in refused], limit, unwatched, {})
            for index, result in zip(refused, again, strict=True):
                results[index] = result
        return results

    def sample(self, message: str, limit: int, temperature: float) -> Reply | Verdict:
        """No seed is sent: with one, vLLM's CPU build crashes."""
        return self._ask([message], limit, unwatched, {"temperature": temperature})[0]

    def _ask(
        self, messages: Sequence[str], limit: int, advance: Advance, options: dict[str, Any]
    ) -> list[Reply | Verdict]:
        def body(index: int) -> dict[str, Any]:
            return {
                "model": self.model,
                "messages": [{"role": "user", "content": messages[index]}],
                "max_tokens": limit,
                "temperature": 0,
            } | options

        def read(index: int, choice: Any) -> Reply:
            message = choice["message"]
            text = message.get("content") or ""
            thinking = message.get("reasoning") or message.get("reasoning_content") or None
            if not isinstance(text, str) or not isinstance(thinking, str | None):
                raise TypeError("the message is not text")
            last_tokens = [
                (item["token"], _rivals(item["top_logprobs"]))
                for item in ((choice.get("logprobs") or {}).get("content") or [])[-_LAST_TOKENS:]
                if item.get("top_logprobs") and not _END_TOKEN.fullmatch(item["token"])
            ]
            finished = choice.get("finish_reason") != "length"
            return Reply(text, finished, thinking and thinking.strip(), last_tokens)

        order = sorted(range(len(messages)), key=messages.__getitem__)
        return self.connection.post_all("/chat/completions", body, read, order, advance)


def _rivals(listed: Sequence[Any]) -> list[tuple[str, float]]:
    """JSON has no −∞, so some servers write null."""
    return [(top["token"], float(top["logprob"])) for top in listed if top["logprob"] is not None]
