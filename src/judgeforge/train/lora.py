"""LoRA layers that give PEFT's result with fewer kernels and fewer passes over memory.

A LoRA layer computes `base(x) + scaling × B(A(x))`. Here, layers that take the same `x` multiply it
by all of their `A` matrices in one product, and each adds its update to `base(x)` in place.
"""

from collections.abc import Sequence
from typing import Any

import torch
from peft.tuners.lora import Linear
from torch import Tensor
from typing_extensions import override

# Layers that transformers' models call on one input, in this order.
_SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))


class _SharedDownProjection:
    """Computes `A(x)` for layers that take the same input, as one product.

    The first layer's call makes the product, and the last layer's call lets go of it.
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        self._layers = layers
        self._kept: tuple[Tensor, tuple[Tensor, ...]] | None = None

    def __call__(self, place: int, inputs: Tensor, name: str) -> Tensor:
        """Map inputs of shape (..., in features) to one layer's `A(x)`, of shape (tokens, rank)."""
        kept = self._kept
        if place == 0 or kept is None or kept[0] is not inputs:
            weights = [layer.lora_A[name].weight for layer in self._layers]
            product = inputs.flatten(0, -2) @ torch.cat(weights).to(inputs.dtype).T
            kept = inputs, product.split([len(weight) for weight in weights], dim=1)
        self._kept = kept if place < len(self._layers) - 1 else None
        return kept[1][place]


class FusedLinear(Linear):
    """PEFT's LoRA layer with a faster forward pass. `fuse_lora` puts it in place.

    Attributes:
        down_projection: Computes `A(x)` for this layer and those that share its input.
        place: This layer's index among those layers.
    """

    down_projection: _SharedDownProjection
    place: int

    @override
    def forward(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        names = self.active_adapters
        if self.disable_adapters or self.merged or len(names) != 1 or args or kwargs:
            return super().forward(inputs, *args, **kwargs)
        name = names[0]
        output = self.base_layer(inputs.flatten(0, -2))  # (tokens, out features)
        low_rank = self.down_projection(self.place, inputs, name)  # (tokens, rank)
        up = (self.lora_B[name].weight * self.scaling[name]).to(output.dtype)
        # The compiler would copy `output` for addmm_, but it folds a sum into the next kernel.
        if torch.compiler.is_compiling():
            output = output + low_rank @ up.T
        else:
            output.addmm_(low_rank, up.T)
        return output.unflatten(0, inputs.shape[:-1])


def fuse_lora(model: Any) -> None:
    """Speed up the LoRA layers that have no dropout, bias, variant or quantisation.

    Their update is then computed in the precision of the base model. An adapter that is added
    later must have the same target layers, and no dropout.

    Args:
        model: A PEFT model, which is changed in place.
    """
    for module in filter(_is_plain, model.modules()):
        module.__class__ = FusedLinear
        _share_down_projection([module])
    for module in model.modules():
        for names in _SIBLINGS:
            children = (getattr(module, name, None) for name in names)
            layers = [layer for layer in children if isinstance(layer, FusedLinear)]
            if len({layer.in_features for layer in layers}) == 1:
                _share_down_projection(layers)


def _share_down_projection(layers: Sequence[FusedLinear]) -> None:
    shared = _SharedDownProjection(layers)
    for place, layer in enumerate(layers):
        layer.down_projection, layer.place = shared, place


def _is_plain(module: Any) -> bool:
    return (
        type(module) is Linear
        and type(module.base_layer) is torch.nn.Linear
        and not module.lora_variant
        and not any(module.lora_bias.values())
        and all(type(part) is torch.nn.Identity for part in module.lora_dropout.values())
    )
