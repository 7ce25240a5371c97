"""Generating from prompts that share prefixes, with one copy of each prefix's keys and values."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from judgeforge.core.tokens import Tokens
from judgeforge.trees.attention import Kernel, TreeAttention
from judgeforge.trees.forward import causal_lm, hidden_states, is_recurrent, on_device
from judgeforge.trees.packing import in_prefix_order, lay_out, next_token


@torch.no_grad()
def generate(
    model: Any,
    prompts: Sequence[Tokens],
    kernel: Kernel | None,
    *,
    limits: Sequence[int],
    stop: Collection[int],
    temperature: float = 0.0,
) -> list[list[int]]:
    """Continue each prompt up to and including a stop token, or for its limit of tokens.

    A temperature of 0 is greedy. Any other samples from the whole distribution.
    """
    model = causal_lm(model)
    if kernel is None or is_recurrent(model):
        return _generate_flat(model, prompts, limits, stop, temperature)

    branches = [next_token(prompt, prompt[:1], tag) for tag, prompt in enumerate(prompts)]
    row = lay_out(in_prefix_order(branches))
    tokens, positions, reach, leaves = (
        on_device(x, model.device) for x in (row.tokens, row.positions, row.reach, row.sources)
    )
    cache = _TreeCache(
        TreeAttention(positions, reach, "sdpa" if kernel == "flex" else kernel), leaves
    )
    hidden = hidden_states(model, tokens, positions, cache.prefill)[leaves]

    completions: list[list[int]] = [[] for _ in prompts]
    running = list(row.tags)
    while True:
        logits = model.get_output_embeddings()(hidden).float()
        if temperature:
            chosen = torch.multinomial((logits / temperature).softmax(-1), 1)[:, 0]
        else:
            chosen = logits.argmax(-1)
        going_on = []
        for slot, (index, token) in enumerate(zip(running, chosen.tolist(), strict=True)):
            completions[index].append(token)
            if token not in stop and len(completions[index]) < limits[index]:
                going_on.append(slot)
        if not going_on:
            return completions
        running = [running[slot] for slot in going_on]
        next_positions = cache.advance(going_on)
        hidden = hidden_states(model, chosen[going_on], next_positions, cache.decode)


class _TreeCache:
    """The prompts' keys and values, held once as a row, and each sequence's own new ones."""

    def __init__(self, tree: TreeAttention, leaves: Tensor) -> None:
        self._tree, self._leaves = tree, leaves
        self._shared: list[tuple[Tensor, Tensor]] = []  # by layer: (heads, nodes, size)
        self._own: list[tuple[Tensor, Tensor]] = []  # by layer: (heads, sequences, steps, size)
        self._masks: dict[int | None, Tensor] = {}
        self._steps = self._layer = 0

    def prefill(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None
    ) -> Tensor:
        self._shared.append((key[0].contiguous(), value[0].contiguous()))
        keys, values = (
            x.new_empty(x.shape[1], len(self._leaves), 0, x.shape[3]) for x in (key, value)
        )
        self._own.append((keys, values))
        return self._tree(query, key, value, scale, window)

    def advance(self, going_on: list[int]) -> Tensor:
        """Start a step for the sequences that go on, and return their next positions."""
        if len(going_on) < len(self._leaves):
            self._leaves = self._leaves[going_on]
            self._own = [(keys[:, going_on], values[:, going_on]) for keys, values in self._own]
        self._steps += 1
        self._layer, self._masks = 0, {}
        return self._tree.positions[self._leaves] + self._steps

    def decode(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None
    ) -> Tensor:
        """One new token a sequence, each attending to its prompt's path and to its own tokens."""
        shared_keys, shared_values = self._shared[self._layer]
        own_keys, own_values = self._own[self._layer]
        own_keys = torch.cat([own_keys, key[0, :, :, None]], 2)
        own_values = torch.cat([own_values, value[0, :, :, None]], 2)
        self._own[self._layer] = (own_keys, own_values)
        self._layer += 1

        heads, sequences = own_keys.shape[:2]
        queries = (query[0] * scale).unflatten(0, (heads, -1)).transpose(1, 2).contiguous()
        on_shared = (queries.flatten(1, 2) @ shared_keys.mT).unflatten(1, (sequences, -1))
        scores = torch.cat([on_shared, queries @ own_keys.mT], -1)
        weights = scores.masked_fill_(self._hidden(window), -torch.inf).softmax(-1)
        of_shared, of_own = weights.split([shared_keys.shape[1], self._steps], -1)
        output = (of_shared.flatten(1, 2) @ shared_values).unflatten(1, (sequences, -1))
        return (output + of_own @ own_values).transpose(1, 2).flatten(0, 1)[None]

    def _hidden(self, window: int | None) -> Tensor:
        if window not in self._masks:
            nodes = torch.arange(len(self._tree.reach), device=self._leaves.device)
            shared = self._tree.visible(
                self._leaves[:, None], nodes, None if window is None else window - self._steps
            )
            ages = torch.arange(self._steps - 1, -1, -1, device=nodes.device)
            own = (ages < (window or self._steps)).expand(len(self._leaves), -1)
            self._masks[window] = ~torch.cat([shared, own], -1)[:, None]
        return self._masks[window]


def _generate_flat(
    model: Any,
    prompts: Sequence[Tokens],
    limits: Sequence[int],
    stop: Collection[int],
    temperature: float,
) -> list[list[int]]:
    padded = torch.nn.utils.rnn.pad_sequence(
        [on_device(prompt, model.device) for prompt in prompts],
        batch_first=True,
        padding_value=-1,
        padding_side="left",
    )
    sampling = {"temperature": temperature, "top_k": 0} if temperature else {}
    config = GenerationConfig(
        max_new_tokens=max(limits),
        do_sample=bool(temperature),
        eos_token_id=list(stop),
        pad_token_id=min(stop),
        use_cache=True,
        **sampling,
    )
    # Settings left open would be filled from the model's own, such as a repetition penalty.
    own_config, model.generation_config = model.generation_config, config
    try:
        output = model.generate(input_ids=padded.clamp(min=0), attention_mask=(padded >= 0).long())
    finally:
        model.generation_config = own_config
    completions = []
    for tokens, limit in zip(output[:, padded.shape[1] :].tolist(), limits, strict=True):
        end = next((index + 1 for index, token in enumerate(tokens) if token in stop), limit)
        completions.append(tokens[: min(end, limit)])
    return completions
