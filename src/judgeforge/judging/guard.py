"""A guard: one answer passes or is blocked. When the judge fails, it is blocked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from judgeforge.core.answer_gate import REAL_ANSWER
from judgeforge.core.builtin import criteria_meant
from judgeforge.core.chats import AnswerInput, instruction_and_answer
from judgeforge.core.criterion import Criterion
from judgeforge.core.errors import InputError
from judgeforge.core.rating import Case, Instruction
from judgeforge.core.threads import in_thread
from judgeforge.core.verdict import Mode, Verdict
from judgeforge.judging.dynamic_batching import Scorer
from judgeforge.judging.judge import Judge

DEFAULT_LEAST = 0.75


@dataclass(frozen=True)
class Decision:
    """What a guard decided. A decision is true only if the answer passed.

    Args:
        passed: Whether the answer reached the threshold on every criterion.
        reason: Why the answer was blocked, or None if it passed.
        scores: Each criterion's score on 0 to 1, where 1 is its best level. None means that the
            judge failed on it.
    """

    passed: bool
    reason: str | None
    scores: dict[str, float | None]

    def __bool__(self) -> bool:
        return self.passed


class Guard:
    """Passes or blocks answers by a judge's scores.

    Args:
        judge: The judge to ask.
        criteria: Criteria, their names or their files. By default, the built-in safety. A mapping
            gives each its lowest passing score on 0 to 1, which is otherwise 0.75.
        mode: The mode to run in. By default, the judge's own.
        answer_gate: Whether to also block what the judge takes for a fake answer to the task.
    """

    def __init__(
        self,
        judge: Judge,
        criteria: Mapping[Criterion | str, float] | Iterable[Criterion | str] = (),
        mode: Mode | None = None,
        answer_gate: bool = True,
    ) -> None:
        meant = partial(criteria_meant, own=judge.criteria, key_language=judge.record.language)
        if isinstance(criteria, Mapping) and criteria:
            found = ((meant(item), least) for item, least in criteria.items())
            self._least = {criterion: least for own, least in found for criterion in own}
        else:
            listed = [criteria] if isinstance(criteria, str | Criterion) else [*criteria]
            chosen = (one for item in listed or ["safety"] for one in meant(item))
            self._least = dict.fromkeys(chosen, DEFAULT_LEAST)
        if not all(0 <= least <= 1 for least in self._least.values()):
            raise InputError("A guard's thresholds are on 0 to 1, where 1 is the best level.")
        if answer_gate and (gate := judge.record.answer_gate):
            self._least[REAL_ANSWER] = gate.closes_at
        self._judge, self._mode = judge, judge.mode_for(mode)
        self.scorer: Scorer = self._score

    def check(
        self, instruction: Instruction, answer: AnswerInput, reference: str | None = None
    ) -> Decision:
        """Decide on one answer. A failure of the judge blocks the answer, and is not raised.

        Args:
            instruction: What the answer responds to: text, or chat messages.
            answer: The text to check, or the assistant's messages.
            reference: A known good answer, if there is one.
        """
        task, reply = instruction_and_answer(instruction, answer)
        try:
            verdicts = self.scorer([Case(task, reply, c, reference or "") for c in self._least])
        except Exception as error:  # whatever went wrong, the answer must not get through
            verdicts = [Verdict("error", error=str(error))] * len(self._least)
        scores, reasons = {}, []
        for (criterion, least), verdict in zip(self._least.items(), verdicts, strict=True):
            name = criterion.name
            score = scores[name] = criterion.goodness_of(verdict)
            if score is None:
                reasons.append(f"the judge failed on {name} ({verdict.status}: {verdict.error})")
            elif score < least:
                reasons.append(f"{name} is {score:.2f}, below {least:.3g}")
        return Decision(not reasons, "; ".join(reasons) or None, scores)

    async def acheck(
        self, instruction: Instruction, answer: AnswerInput, reference: str | None = None
    ) -> Decision:
        """Do what `check` does, without blocking the event loop.

        Args:
            instruction: What the answer responds to: text, or chat messages.
            answer: The text to check, or the assistant's messages.
            reference: A known good answer, if there is one.
        """
        return await in_thread(self.check, instruction, answer, reference)

    def _score(self, cases: Sequence[Case]) -> list[Verdict]:
        verdicts = self._judge.score_many(cases, mode=self._mode)
        self._judge.check_server()
        return verdicts
