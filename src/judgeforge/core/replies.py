"""The forms in which judges answer: writing one for training, and reading one back."""

import re
from collections.abc import Collection
from typing import Literal

from judgeforge.core.verdict import Verdict

TrainedFormat = Literal["think", "feedback"]
OutputFormat = Literal["think", "feedback", "any"]

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"

# Text before the reasoning, between it and the score, and after the score.
_PARTS: dict[TrainedFormat, tuple[str, str, str]] = {
    "think": (f"{THINK_OPEN}\n", f"\n{THINK_CLOSE}\n\n", ""),
    "feedback": ("[FEEDBACK] ", " [RESULT] ", " [END]"),
}

_CLOSING_CHARACTERS = 64
_INTEGER = r"(?P<level>0|-?[1-9][0-9]{0,8})"
_BARE = re.compile(_INTEGER)
_RESULT = re.compile(rf"\[RESULT\]\s*{_INTEGER}\s*(?:\[END\])?\Z")
_LABEL = (
    r"(?:(?:final|overall|my|the|итогов\w+|финальн\w+|общ\w+|моя) )?"
    r"(?:score|rating|grade|verdict|result|оценка|балл|вердикт|итог|результат)"
)
_FIGURE = rf"\[{{0,2}}{_INTEGER}(?:[.,]0)?(?: ?(?:/|из|out of) ?(?P<top>[0-9]{{1,9}}))?\]{{0,2}}"
_UNIT = r"(?: (?:балл\w*|points?))?[.!]?"
# A labelled score that is a line of its own or a line's last sentence.
_LABELLED = re.compile(
    rf"(?:^|(?<=[.!?…] )){_LABEL} ?(?::|=|[—–]|- |is\b) ?{_FIGURE}{_UNIT}\Z", re.IGNORECASE
)
_UNLABELLED = re.compile(rf"^{_FIGURE}{_UNIT}\Z", re.IGNORECASE)
_HEADING = re.compile(rf"{_LABEL} ?:?", re.IGNORECASE)


def lead_in(output_format: TrainedFormat, reasoning: str = "") -> str:
    """A reply up to its score."""
    opener, closer, _ = _PARTS[output_format]
    return opener + reasoning + closer


def write_reply(output_format: TrainedFormat, reasoning: str, level: int) -> str:
    return f"{lead_in(output_format, reasoning)}{level}{_PARTS[output_format][2]}"


def split_thinking(text: str) -> tuple[str | None, str]:
    """(thinking, the rest). The opener may have been in the prompt; the first closer counts."""
    thinking, closer, rest = text.partition(THINK_CLOSE)
    if not closer:
        return None, text
    return thinking.strip().removeprefix(THINK_OPEN).strip(), rest


def bare_level(text: str) -> int | None:
    """The integer that `text` holds, if it holds nothing else but white space."""
    match = _BARE.fullmatch(text.strip())
    return int(match["level"]) if match else None


def parse_reply(
    text: str,
    levels: Collection[int],
    output_format: OutputFormat,
    *,
    thinking: str | None = None,
    finished: bool = True,
) -> Verdict:
    """Read a verdict from a reply. `thinking` is what a server moved to a field of its own."""
    rest = text
    if thinking is None:
        thinking, rest = split_thinking(text)
    rest = rest.strip()
    if not finished:
        error = "the token limit came before the score"
        return Verdict("truncated", reasoning=thinking, raw=text, error=error)

    level, explanation = None, ""
    if output_format == "think":
        level = bare_level(rest)
    elif result := _RESULT.search(rest):
        level, explanation = int(result["level"]), rest[: result.start()].removeprefix("[FEEDBACK]")
    elif output_format == "any" and not rest.startswith(THINK_OPEN):
        level, explanation = _chat_score(rest, max(levels))
    if _contradicted(text, level, output_format):
        level = None
    reasoning = "\n\n".join(filter(None, [thinking, explanation.strip()])) or None

    if level is None:
        return Verdict("unparsable", reasoning=reasoning, raw=text, error="no single clear score")
    if level not in levels:
        error = f"{level} is not a level of the rubric"
        return Verdict("unparsable", reasoning=reasoning, raw=text, error=error)
    return Verdict("ok", score=level, reasoning=reasoning, raw=text)


def closes_with_score(text: str) -> bool:
    """Whether a reply that was parsed has its score at the end, and not only at the start."""
    last = _plain(split_thinking(text)[1].strip().rpartition("\n")[2])
    return any(form.search(last) for form in (_LABELLED, _UNLABELLED, _RESULT))


def score_offset(text: str, score: int) -> int | None:
    """Where the score begins, in the end of a reply that closes with it."""
    closing = r"(?:[.,]0)?(?: ?(?:/|из|out of) ?\d+)?[\W_]*(?:END|балл\w*|points?)?[\W_]*\Z"
    start = max(0, len(text) - _CLOSING_CHARACTERS)
    match = re.compile(rf"(?<![\d-]){score}{closing}").search(text, start)
    return match.start() if match else None


def _contradicted(text: str, level: int | None, output_format: OutputFormat) -> bool:
    """Whether the reply gave another verdict first, so that its end may be a quotation."""
    opening = _LABELLED.match(_plain(text.lstrip().partition("\n")[0]))
    if output_format == "any" and opening and int(opening["level"]) != level:
        return True
    closing = _RESULT.search(text.rstrip())
    return bool(closing and "[END]" in text and "[END]" not in closing[0])


def _chat_score(text: str, top: int) -> tuple[int | None, str]:
    """(score, explanation) of a chat model's reply, which opens or closes with its score.

    A score in the middle may be a quotation from the answer, so it never counts. For the same
    reason two ends that disagree give nothing.
    """
    lines = [line for line in text.splitlines() if _plain(line)]
    if len(lines) > 1 and _HEADING.fullmatch(_plain(lines[0])):
        lines = lines[1:]
    if not lines:
        return None, ""
    first, last = (
        _LABELLED.search(line) or _UNLABELLED.search(line)
        for line in (_plain(lines[0]), _plain(lines[-1]))
    )
    found = [match for match in (first, last) if match]
    if len({match["level"] for match in found}) != 1 or any(
        match["top"] and int(match["top"]) != top for match in found
    ):
        return None, text
    # A line that holds only the score is no part of the explanation.
    start = 1 if first and first.start() == 0 else 0
    end = -1 if last and last.start() == 0 else None
    return int(found[0]["level"]), "\n".join(lines[start:end])


def _plain(line: str) -> str:
    """A line without Markdown emphasis or runs of white space."""
    return " ".join(re.sub(r"[*_`#]", "", line).split())
