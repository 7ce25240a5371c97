"""LoRA layers that make fewer passes over memory than PEFT's, with the same result."""

from typing import Any

import torch
from peft.tuners.lora import Linear
from torch import Tensor


class FusedLinear(Linear):
    """Scales the rank-sized product, and adds the update into the base output in place."""

    def forward(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        names = self.active_adapters
        if self.disable_adapters or self.merged or len(names) != 1 or args or kwargs:
            return super().forward(inputs, *args, **kwargs)
        name, flat = names[0], inputs.flatten(0, -2)
        output = self.base_layer(flat)
        down, up = (part[name].weight.to(output.dtype) for part in (self.lora_A, self.lora_B))
        low_rank = self.lora_dropout[name](flat) @ down.T * self.scaling[name]
        output.addmm_(low_rank, up.T)
        return output.unflatten(0, inputs.shape[:-1])


def fuse_lora(model: Any) -> None:
    """Applies to plain LoRA on unquantised layers. The update takes the precision of the base."""
    for module in model.modules():
        if (
            type(module) is Linear
            and type(module.base_layer) is torch.nn.Linear
            and not module.lora_variant
            and not any(module.lora_bias.values())
        ):
            module.__class__ = FusedLinear
