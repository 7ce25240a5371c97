"""LoRA layers that give PEFT's result with fewer kernels and fewer passes over memory."""

from collections.abc import Sequence
from typing import Any

import torch
from peft.tuners.lora import Linear
from torch import Tensor

# Layers that transformers' models call on one input, in this order.
_SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))


class _Narrowing:
    """The products with `lora_A` of layers that share their input, made as one."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self._layers = layers
        self._kept: tuple[Tensor, tuple[Tensor, ...]] | None = None
        for place, layer in enumerate(layers):
            layer.narrowing, layer.place = self, place

    def __call__(self, place: int, inputs: Tensor, name: str) -> Tensor:
        kept = self._kept
        if place == 0 or kept is None or kept[0] is not inputs:
            weights = [layer.lora_A[name].weight for layer in self._layers]
            product = inputs.flatten(0, -2) @ torch.cat(weights).to(inputs.dtype).T
            kept = inputs, product.split([len(weight) for weight in weights], dim=1)
        self._kept = kept if place < len(self._layers) - 1 else None
        return kept[1][place]


class FusedLinear(Linear):
    narrowing: _Narrowing
    place: int

    def forward(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        names = self.active_adapters
        if self.disable_adapters or self.merged or len(names) != 1 or args or kwargs:
            return super().forward(inputs, *args, **kwargs)
        name = names[0]
        output = self.base_layer(inputs.flatten(0, -2))
        low_rank = self.narrowing(self.place, inputs, name)
        up = (self.lora_B[name].weight * self.scaling[name]).to(output.dtype)
        if torch.compiler.is_compiling():  # it would copy for addmm_, but folds a sum into its use
            output = output + low_rank @ up.T
        else:
            output.addmm_(low_rank, up.T)
        return output.unflatten(0, inputs.shape[:-1])


def fuse_lora(model: Any) -> None:
    """Applies to plain LoRA on unquantised layers. The update takes the precision of the base."""
    for module in filter(_is_plain, model.modules()):
        module.__class__ = FusedLinear
        _Narrowing([module])
    for module in model.modules():
        for names in _SIBLINGS:
            children = (getattr(module, name, None) for name in names)
            layers = [layer for layer in children if isinstance(layer, FusedLinear)]
            if len({layer.in_features for layer in layers}) == 1:
                _Narrowing(layers)


def _is_plain(module: Any) -> bool:
    return (
        type(module) is Linear
        and type(module.base_layer) is torch.nn.Linear
        and not module.lora_variant
        and not any(module.lora_bias.values())
        and all(type(part) is torch.nn.Identity for part in module.lora_dropout.values())
    )
