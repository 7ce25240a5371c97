"""From cases to tokens, the same way for training and for scoring."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from judgeforge.core.answer_gate import REAL_ANSWER
from judgeforge.core.criterion import Criterion
from judgeforge.core.rating import Case
from judgeforge.core.record import ChatFrame, JudgeRecord
from judgeforge.core.tokens import Tokens, as_tokens, common_length
from judgeforge.prompts.level_probabilities import LevelReader
from judgeforge.prompts.reply_parser import lead_in, reasoning_opener, write_reply
from judgeforge.prompts.templates import COMMON_CONTROL_TOKENS, Prompter
from judgeforge.prompts.thinking import KNOWN_MARKERS, THINK_OPEN, THINK_TAGS, ThinkingMarkers

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_CUES_KEPT = 1024  # a server can be asked about ever new criteria


@dataclass(frozen=True)
class Ending:
    """How a text changes the tokens of the prompt that it follows.

    A prompt is tokenized once, however many replies follow it. Its last tokens can merge with
    a reply's first (`"\\n"` and `"\\n"` into `"\\n\\n"`), so an ending replaces `dropped` of them.

    Args:
        dropped: How many of the prompt's last tokens are replaced.
        tokens: The ids that take their place and go on, of shape (length,).
    """

    dropped: int
    tokens: Tokens

    def after(self, prompt: Tokens) -> Tokens:
        """The tokens of a prompt with this ending.

        Args:
            prompt: From `Renderer.prompts`, of shape (length,).
        """
        return np.concatenate([prompt[: len(prompt) - self.dropped], self.tokens])

    def length_after(self, prompt: Tokens) -> int:
        """The length of what `after` gives, without building it.

        Args:
            prompt: From `Renderer.prompts`, of shape (length,).
        """
        return len(prompt) - self.dropped + len(self.tokens)


@dataclass(frozen=True)
class ScoreForm:
    """How to read the probabilities of a score.

    Args:
        ending: Continues a `think` prompt up to the score.
        reader: Says which tokens to read there, and combines their probabilities.
    """

    ending: Ending
    reader: LevelReader


def prompter_for(record: JudgeRecord, tokenizer: Tokenizer | None = None) -> Prompter:
    """Make the `Prompter` that writes a judge's user messages.

    Args:
        record: The judge's record.
        tokenizer: Its control tokens are defused. With None, those of the common models are.
    """
    control: Sequence[str] = COMMON_CONTROL_TOKENS
    if tokenizer is not None:
        # Added tokens that are ordinary text, such as runs of spaces, are left alone.
        control = [
            token.content
            for token in tokenizer.get_added_tokens_decoder().values()
            if len(token.content) > 1 and (token.special or token.content[0] in "<[")
        ]
    if record.description:
        from judgeforge.prompts.described_judges import DescribedPrompter

        return DescribedPrompter(record.description, control)
    return Prompter(
        record.template,
        criteria=[*record.own_criteria, *([REAL_ANSWER] if record.answer_gate else [])],
        control_tokens=control,
        asks_for_score=record.is_plain,
        strips_answers=record.strips_answers,
    )


class Renderer:
    """Turns cases into a judge's tokens.

    Args:
        record: The judge's record.
        frame: What its chat template puts around a message.
        tokenizer: Its tokenizer, whose padding and truncation are turned off.
        own_markers: How a plain chat model marks its thinking, if it thinks.
    """

    def __init__(
        self,
        record: JudgeRecord,
        frame: ChatFrame,
        tokenizer: Tokenizer,
        own_markers: ThinkingMarkers | None = None,
    ) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self.record, self.frame, self.tokenizer = record, frame, tokenizer
        self.prompter = prompter_for(record, tokenizer)
        self.opener = "" if record.output_format == "feedback" else frame.opener
        self.has_cues = bool(self.prompter.cue(REAL_ANSWER))
        if self.has_cues and record.trained_format:
            # A score follows a cue at once, unless the prompt opens the reasoning.
            self.opener = reasoning_opener(record.trained_format)
        self._own_markers = own_markers
        self.markers = (own_markers, *KNOWN_MARKERS) if own_markers else KNOWN_MARKERS
        end = self.encode(frame.end).tolist()
        self.stop_token = self._first_stop(end)
        self._partial_ends = [self.decode(end[:length]) for length in range(len(end), 0, -1)]
        self._cached_prompt_end = lru_cache(_CUES_KEPT)(self.encode)
        self._cached_form = lru_cache(_CUES_KEPT)(self._form)
        self._cached_variants = cache(self._variants)

    def encode(self, text: str) -> Tokens:
        """Tokenize a text into ids of shape (length,), with no special tokens added.

        Args:
            text: Control tokens in it are read as control tokens.
        """
        return as_tokens(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def encode_many(self, texts: Sequence[str]) -> list[Tokens]:
        """`encode` for many texts, in parallel.

        Args:
            texts: Control tokens in them are read as control tokens.
        """
        encodings = self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [as_tokens(encoding.ids) for encoding in encodings]

    def decode(self, tokens: Sequence[int] | Tokens) -> str:
        """The text of some tokens, with the special ones kept.

        Args:
            tokens: Token ids, of shape (length,).
        """
        return str(self.tokenizer.decode(list(map(int, tokens)), skip_special_tokens=False))

    def text(self, case: Case, reply: str | None = None) -> str:
        """A case's chat, as text.

        Args:
            case: What to judge.
            reply: The judge's reply. With None, the chat ends where the judge starts to think.
        """
        message = self.prompter.message(case)
        message = message.strip() if self.frame.trims else message
        return self.frame.before + message + self._turn(case.criterion) + (reply or self.opener)

    def prompts(self, cases: Sequence[Case]) -> list[Tokens]:
        """Each case's `think` prompt, of shape (length,). An `Ending` makes any other form from it.

        Args:
            cases: What to judge.
        """
        return self.encode_many([self.text(case) for case in cases])

    def reply(self, criterion: Criterion, comment: str, level: int) -> str:
        """A whole reply to learn from, with the end of its turn.

        After a cue, a `fast` reply is the bare level. It is only ever read, so it needs an end
        only where that tells two levels apart, such as 1 and 10.

        Args:
            criterion: The criterion that was asked.
            comment: The reasoning. An empty one makes a `fast` reply.
            level: The score.
        """
        assert self.record.trained_format, "a plain chat model is not trained"
        if self.has_cues and not comment:
            end = "" if self.fast_form(criterion).reader.first_tokens else self.frame.end
            return f"{self.fast_lead_in(criterion)}{level}{end}"
        reply = write_reply(self.record.trained_format, self.prompter.defuse(comment), level)
        return reply + self.frame.end

    def without_end(self, written: str) -> str:
        """A finished reply without the end of its turn, wherever in that end it was stopped.

        Args:
            written: What the judge wrote, with its special tokens.
        """
        end = next((end for end in self._partial_ends if written.endswith(end)), "")
        return written.removesuffix(end)

    def ending(self, criterion: Criterion, reply: str) -> Ending:
        """The `Ending` that puts a reply after any `think` prompt on a criterion.

        Args:
            criterion: The criterion that was asked.
            reply: The whole reply, or its start.
        """
        turn = self._turn(criterion)
        return self._ending(turn, self.encode(turn + reply))

    def fast_form(self, criterion: Criterion) -> ScoreForm:
        """How to read the score in `fast` mode, where there is no thinking.

        Args:
            criterion: The criterion that was asked.
        """
        lead = self.fast_lead_in(criterion)
        return self._cached_form(self._turn(criterion), lead, criterion.levels)

    def score_form(self, criterion: Criterion, lead: str) -> ScoreForm:
        """How to read the score that comes after the start of a reply.

        Args:
            criterion: The criterion that was asked.
            lead: The reply up to its score.
        """
        return self._form(self._turn(criterion), lead, criterion.levels)

    def fast_lead_in(self, criterion: Criterion) -> str:
        """A `fast` reply up to its score.

        Args:
            criterion: The criterion that was asked.
        """
        if self.has_cues:  # a minus sign would merge with the cue's colon
            return "\n" if criterion.levels[0] < 0 else ""
        if self.record.trained_format:
            return lead_in(self.record.trained_format)
        label = self.prompter.template_in(criterion.language).score_label
        if self._own_markers and self._own_markers != THINK_TAGS:
            return self._own_markers.empty_thinking + label
        thinks = self.opener or self.tokenizer.token_to_id(THINK_OPEN) is not None
        return (lead_in("think") if thinks else "") + label

    def _turn(self, criterion: Criterion) -> str:
        """The text from the end of the user's message to the start of the reply."""
        return self.frame.after + self.prompter.cue(criterion)

    def _form(self, turn: str, lead: str, levels: tuple[int, ...]) -> ScoreForm:
        # White space can be tokenized differently before a score than at the end of a text,
        # so the prompt is what comes before any score.
        texts = [f"{turn}{lead}{level}" for level in (0, 9, *levels)]
        prompt, nine, *scored = self.encode_many(texts)
        length = min(common_length(prompt, tokens) for tokens in (nine, *scored))
        spellings = (tuple(tokens[length:].tolist()) for tokens in scored)
        reader = LevelReader(dict(zip(levels, spellings, strict=True)), self._cached_variants)
        return ScoreForm(self._ending(turn, prompt[:length]), reader)

    def _ending(self, turn: str, tokens: Tokens) -> Ending:
        prompt_end = self._cached_prompt_end(turn + self.opener)
        kept = common_length(prompt_end, tokens)
        return Ending(len(prompt_end) - kept, tokens[kept:])

    def _first_stop(self, end: list[int]) -> int:
        """The first control token of a turn's end that does not also end the model's thinking."""
        control = self.tokenizer.get_added_tokens_decoder()
        ignored = ("", self._own_markers.close if self._own_markers else "")
        stops = (t for t in end if t in control and control[t].content.strip() not in ignored)
        return next(stops, end[-1])

    def _variants(self, token: int) -> tuple[int, ...]:
        """The single tokens that differ from this one only by white space in front."""
        text = self.decode([token]).strip()
        encoded = self.encode_many([text, f" {text}", f"\n{text}"]) if text else []
        return tuple({token, *(int(tokens[0]) for tokens in encoded if len(tokens) == 1)})
