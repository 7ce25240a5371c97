"""An OpenAI-compatible server that answers as a test tells it to, for faults and arithmetic."""

import json
import math
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from judgeforge.backends.protocol import Query
from judgeforge.core.tokens import as_tokens


def chat(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return {"choices": [choice]}


def with_logprobs(content, shares):
    """A reply of one character a token, whose last digit has the levels' `shares` as its rivals."""
    last = max(index for index, character in enumerate(content) if character.isdigit())
    tokens = [
        {"token": token, "top_logprobs": [{"token": t, "logprob": math.log(p)} for t, p in top]}
        for index, token in enumerate([*content, "<|im_end|>"])
        for top in [[(str(k), p) for k, p in shares.items()] if index == last else [(token, 1)]]
    ]
    reply = chat(content)
    reply["choices"][0]["logprobs"] = {"content": tokens}
    return reply


def answer_in(body):
    return re.search(r"(?:Ответ для оценки|to judge):\n(.*?)\n\n###", prompt_of(body), re.S)[1]


def prompt_of(body):
    return body["messages"][0]["content"]


def echo(body):
    """Replies with the answer under judgement, so that each row scripts its own verdict."""
    answer = answer_in(body)
    return (500, {"error": "down"}) if answer == "fail" else chat(answer)


@contextmanager
def scripted(answer, models=("chat-model",), port=0):
    """`answer(body)` gives the reply's JSON, or (status, JSON)."""
    seen = SimpleNamespace(bodies=[], keys=[], url=None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send({"data": [{"id": name} for name in models]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.bodies.append(body)
            seen.keys.append(self.headers["Authorization"])
            self.send(answer(body))

        def send(self, reply):
            status, content = reply if isinstance(reply, tuple) else (200, reply)
            payload = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(payload)))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(payload)

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", port), Handler) as server:
        seen.port = server.server_port
        seen.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield seen
        finally:
            server.shutdown()


def serving(judges, override=None, port=0):
    """Answers completions with the top 20 log-probabilities of real local models."""

    def answer(body):
        runner = judges[body["model"]]._runner
        query = Query(as_tokens(body["prompt"]), tuple(range(768)))
        logprobs = runner.backend.next_logprobs([query], lambda count: None)[0]
        top = sorted(range(768), key=lambda token: -logprobs[token])[: body["logprobs"]]
        # As an older server does, it ignores the fields that only vLLM knows.
        listed = {runner.renderer.decode([token]): logprobs[token] for token in top}
        choice = {"text": "2", "logprobs": {"top_logprobs": [listed]}, "finish_reason": "length"}
        return {"choices": [choice | (override or {})]}

    return scripted(answer, models=list(judges), port=port)
