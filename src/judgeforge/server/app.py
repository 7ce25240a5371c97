"""The endpoints."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Annotated, Any

from anyio import to_thread
from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
)
from pydantic import BaseModel, ConfigDict, ValidationError

from judgeforge.core.builtin import find_criterion
from judgeforge.core.criterion import Criterion, CriterionSpec
from judgeforge.core.errors import InputError, JudgeforgeError, describe
from judgeforge.core.rating import Case, instruction_text
from judgeforge.core.verdict import Verdict
from judgeforge.guard import Guard
from judgeforge.rewards.gathering import Gatherer, QueueFull
from judgeforge.rewards.reward import JudgeReward
from judgeforge.rewards.trainers import openrlhf_rewards
from judgeforge.server.admission import REQUESTS_AT_ONCE, Admission

logger = logging.getLogger(__name__)


class Answered(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instruction: str | list[dict[str, Any]]
    answer: str
    reference: str | None = None


class Asked(Answered):
    """The arguments of `Judge.score`. The criterion can be left out if the server has one."""

    criterion: CriterionSpec | str | None = None


class Rollouts(BaseModel):
    query: list[str]
    prompts: list[str]
    labels: list[Any] | None = None


def make_app(
    reward: JudgeReward,
    guard: Guard,
    criteria: Sequence[Criterion],
    token: str | None,
    most_waiting: int,
) -> FastAPI:
    """`criteria` are those that a request can name, beside the judge's own."""
    registry, score_batch = CollectorRegistry(), reward.scorer
    statuses = Counter("judgeforge_verdicts", "Verdicts computed", ["status"], registry=registry)
    seconds = Histogram("judgeforge_batch_seconds", "Time for a batch", registry=registry)
    refused = Counter("judgeforge_refusals", "Requests refused", ["code"], registry=registry)

    def counted(cases: Sequence[Case]) -> Sequence[Verdict]:
        try:
            with seconds.time():
                verdicts = score_batch(cases)
        except InputError as error:  # such as a wrong key upstream, which is not the caller's fault
            raise JudgeforgeError(str(error)) from error
        for verdict in verdicts:
            statuses.labels(verdict.status).inc()
        return verdicts

    reward.scorer = guard.scorer = gatherer = Gatherer(counted, most_waiting)
    Gauge("judgeforge_waiting", "Cases waiting", registry=registry).set_function(
        lambda: gatherer.waiting
    )
    Gauge("judgeforge_cache_hits", "Cases reused", registry=registry).set_function(
        lambda: gatherer.hits
    )
    known = [
        *criteria,
        *(c for c in reward.judge.criteria if c.name not in {k.name for k in criteria}),
    ]

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = REQUESTS_AT_ONCE
        yield

    app = FastAPI(title="judgeforge", lifespan=lifespan)
    app.add_middleware(Admission, token=token)

    @app.exception_handler(JudgeforgeError)
    @app.exception_handler(RequestValidationError)
    async def explain(request: Request, error: Exception) -> JSONResponse:
        cause, code = str(error), 503
        if isinstance(error, RequestValidationError):
            cause, code = describe(error), 422
        elif isinstance(error, InputError | QueueFull):
            code = 422 if isinstance(error, InputError) else 429
        refused.labels(code).inc()
        if code != 429:  # OpenRLHF shows a refusal's status, and never its cause
            logger.warning("%s was refused: %s", request.scope["path"], cause)
        return JSONResponse({"detail": cause}, code, None if code == 422 else {"Retry-After": "1"})

    @app.post("/v1/score")
    def score(body: Annotated[list[Any] | Asked, Body()]) -> Any:
        """One case gives one verdict, and a list a list. In a list, a bad case is an `error`."""
        if isinstance(body, Asked):
            return asdict(gatherer([_case(body, criteria, known)])[0])
        rows = [_case_or_fault(item, criteria, known) for item in body]
        verdicts = iter(gatherer([row for row in rows if isinstance(row, Case)]))
        return [asdict(next(verdicts) if isinstance(row, Case) else row) for row in rows]

    @app.post("/v1/guard")
    def check(body: Answered) -> dict[str, Any]:
        """Passes or blocks one answer. When the judge fails, it blocks."""
        return asdict(guard.check(**dict(body)))

    @app.post("/get_reward")
    def get_reward(body: Rollouts) -> dict[str, Any]:
        """OpenRLHF's reward call."""
        return openrlhf_rewards(reward, body.query, body.prompts, body.labels)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _case(asked: Asked, served: Sequence[Criterion], known: Sequence[Criterion]) -> Case:
    if isinstance(asked.criterion, CriterionSpec):
        criterion = asked.criterion.criterion()
    elif asked.criterion:
        criterion = find_criterion(asked.criterion, known)
    elif len(served or known) == 1:
        criterion = (served or known)[0]
    else:
        raise InputError(f"Give a criterion, or name one of {[item.name for item in known]}.")
    return Case(instruction_text(asked.instruction), asked.answer, criterion, asked.reference or "")


def _case_or_fault(
    item: Any, served: Sequence[Criterion], known: Sequence[Criterion]
) -> Case | Verdict:
    try:
        return _case(Asked.model_validate(item), served, known)
    except ValidationError as error:
        return Verdict("error", error=describe(error))
    except InputError as error:
        return Verdict("error", error=str(error))
