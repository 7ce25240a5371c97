"""The two modes on any backend: from cases to level probabilities, or to replies."""

from collections.abc import Sequence

from judgeforge.backends.protocol import Advance, Backend, Query, Reply
from judgeforge.core.levels import Spelling
from judgeforge.core.rating import Case
from judgeforge.core.renderer import Ending, Renderer
from judgeforge.core.tokens import as_tokens
from judgeforge.core.verdict import Verdict


def level_masses(
    backend: Backend, renderer: Renderer, cases: Sequence[Case], advance: Advance
) -> list[dict[int, float] | Verdict]:
    """Each level's probability in `fast` mode, before renormalising."""
    forms = [renderer.fast_form(case.criterion.levels) for case in cases]
    failed: dict[int, Verdict] = {}
    queries, askers = [], []
    for index, (form, think_prompt) in enumerate(zip(forms, renderer.prompts(cases), strict=True)):
        prompt = form.ending.after(think_prompt)
        if verdict := _too_long(len(prompt) + max(map(len, form.reader.reads)), backend):
            failed[index] = verdict
            continue
        for context, candidates in form.reader.reads.items():
            queries.append(Query(Ending(0, as_tokens(context)).after(prompt), candidates))
            askers.append((index, context))

    read: list[dict[Spelling, dict[int, float]]] = [{} for _ in cases]
    results = backend.next_logprobs(queries, _scaled(advance, len(cases), len(queries)))
    for (index, context), query, result in zip(askers, queries, results, strict=True):
        if isinstance(result, Verdict):
            failed[index] = result
        else:
            read[index][context] = dict(zip(query.candidates, result, strict=True))
    return [failed.get(i) or form.reader.masses(read[i]) for i, form in enumerate(forms)]


def replies(
    backend: Backend, renderer: Renderer, cases: Sequence[Case], limit: int, advance: Advance
) -> list[Reply | Verdict]:
    """What the judge writes in `think` mode, with the opener that its prompt may hold."""
    prompts = renderer.prompts(cases)
    failed = [_too_long(len(prompt), backend) for prompt in prompts]
    fitting = [prompt for prompt, verdict in zip(prompts, failed, strict=True) if not verdict]
    context = backend.context_tokens
    limits = [min(limit, context - len(prompt)) if context else limit for prompt in fitting]
    written = iter(backend.generate(fitting, limits, _scaled(advance, len(cases), len(fitting))))
    results = [verdict or next(written) for verdict in failed]
    return [
        Reply(renderer.opener + r.text, r.finished) if isinstance(r, Reply) else r for r in results
    ]


def _too_long(length: int, backend: Backend) -> Verdict | None:
    context = backend.context_tokens
    if context is None or length < context:
        return None
    return Verdict("too_long", error=f"{length:,} tokens leave no room in a context of {context:,}")


def _scaled(advance: Advance, cases: int, requests: int) -> Advance:
    """Turn progress in requests into progress in cases."""
    answered = 0
    if not requests:
        advance(cases)

    def on_answers(count: int) -> None:
        nonlocal answered
        before, answered = answered, answered + count
        advance(answered * cases // requests - before * cases // requests)

    return on_answers
