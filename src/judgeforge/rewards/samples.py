"""From what a trainer hands over to what a judge is shown: no chat markup, and thinking apart."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from judgeforge.core.errors import InputError
from judgeforge.core.rating import Instruction, instruction_text, message_text
from judgeforge.core.replies import THINK_CLOSE, THINK_OPEN
from judgeforge.rewards.completions import Completion, last_reply, thinking_and_answer

# How ChatML, Llama 3, Gemma and Phi open a turn.
_TURN = re.compile(
    r"<\|im_start\|>(\w+)(?:\n|<\|im_sep\|>)|<\|start_header_id\|>(\w+)<\|end_header_id\|>"
    r"|<start_of_turn>(\w+)\n"
    r"|<[|｜](system|user|assistant|User|Assistant)[|｜]>"
)
_MARK = r"(?:<[|｜][^\s<>]{1,64}[|｜]>|</?s>|<bos>|<eos>|<pad>|<end_of_turn>|\[/?INST\])"
_MARKS = re.compile(_MARK)
_CLOSING_MARKS = re.compile(rf"(?:{_MARK}\s*){{1,8}}\Z")
_PROMPT_TAIL = 64


@dataclass(frozen=True)
class Sample:
    """One completion of the policy's, as rules and gates receive it."""

    instruction: str
    answer: str
    thinking: str | None = None
    unclosed: bool = False
    """Whether its thinking never ended."""
    columns: Mapping[str, Any] = field(default_factory=dict)
    fault: str | None = None
    """Why it could not be read from the trainer's call. No rule or judge is then shown it."""


def sample_of(
    prompt: Instruction, completion: Completion, columns: Mapping[str, Any], thinks: bool | None
) -> Sample:
    """`thinks` is whether the chat template opens the thinking itself; None goes by the text."""
    if thinks is None and isinstance(prompt, str):
        thinks = thinking_after(prompt)
    thinking, answer = thinking_and_answer(completion)
    if thinks is False:  # or the policy could hide text in front of a closing tag
        thinking = None
        answer = completion if isinstance(completion, str) else message_text(last_reply(completion))
    opened = thinks or (thinks is None and answer.lstrip().startswith(THINK_OPEN))
    instruction = instruction_text(_without_markup(prompt) if isinstance(prompt, str) else prompt)
    return Sample(instruction, answer.strip(), thinking, bool(opened and thinking is None), columns)


def thinking_after(prompt: str) -> bool | None:
    """True where a templated prompt has opened the thinking, and False where it has closed it."""
    end = prompt.rstrip()
    return True if end.endswith(THINK_OPEN) else False if end.endswith(THINK_CLOSE) else None


def completion_in(query: str, prompt: str) -> str:
    """What follows the prompt in a decoded sequence, without the closing markup.

    A trainer may have cut the prompt's start, so its end is what is looked for.
    """
    tail = prompt if query.startswith(prompt) else prompt[-_PROMPT_TAIL:]
    if tail not in query:
        raise InputError("the query does not hold its prompt, so the answer cannot be told from it")
    return _CLOSING_MARKS.sub("", query[query.index(tail) + len(tail) :])


def _without_markup(prompt: str) -> Instruction:
    """A prompt that went through a chat template, as its messages again."""
    turns = list(_TURN.finditer(prompt))
    if not turns:
        return _MARKS.sub("", prompt).strip() if "[INST]" in prompt else prompt
    ends = [*(turn.start() for turn in turns[1:]), len(prompt)]
    messages = [
        {
            "role": turn[turn.lastindex or 0].lower().replace("model", "assistant"),
            "content": _MARKS.sub("", prompt[turn.end() : end]).strip(),
        }
        for turn, end in zip(turns, ends, strict=True)
    ]
    if leading := _MARKS.sub("", prompt[: turns[0].start()]).strip():
        messages.insert(0, {"role": "system", "content": leading})
    last = messages[-1]
    unsaid = not last["content"].replace(THINK_OPEN, "").replace(THINK_CLOSE, "").strip()
    return messages[:-1] if last["role"] == "assistant" and unsaid else messages
