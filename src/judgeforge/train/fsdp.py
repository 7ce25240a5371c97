"""FSDP for a LoRA run: the frozen layers are sharded, and the small adapter stays under DDP."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, fully_shard
from transformers import TrainerCallback
from typing_extensions import override

from judgeforge.train import distributed
from judgeforge.trees.forward import causal_lm, layers_of

_ASKED = "JUDGEFORGE_FSDP"


def is_asked() -> bool:
    """Whether `accelerate launch` was given an FSDP config, and started several processes.

    The first call also turns accelerate's own FSDP wrapping off. That would shard the output
    layer, which the processes call different numbers of times. It also cannot run on a CPU, where
    sharding is tested.
    """
    if os.environ.pop("ACCELERATE_USE_FSDP", "").lower() == "true":
        os.environ[_ASKED] = "1"
    return _ASKED in os.environ and distributed.world_size() > 1


class Sharding(TrainerCallback):
    """Shards the frozen layers as training begins.

    DDP has wrapped the adapter by then. It would refuse a model whose weights are already sharded.
    """

    @override
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        stack = causal_lm(kwargs["model"]).base_model
        mesh = init_device_mesh(args.device.type, (distributed.world_size(),))
        layers = layers_of(stack)
        frozen = {p for layer in layers for p in layer.parameters() if not p.requires_grad}
        whole = set(stack.parameters()) - frozen
        for module in (*layers, stack):
            fully_shard(module, mesh=mesh, reshard_after_forward=True, ignored_params=whole)


@contextmanager
def gathered(model: Any) -> Iterator[None]:
    """Hold whole weights in each process, for work in which they make different numbers of passes.

    Args:
        model: The model in training. Nothing is done if it is not sharded.
    """
    modules = [module for module in model.modules() if isinstance(module, FSDPModule)]
    for module in modules:
        module.set_reshard_after_forward(False, recurse=False)
        module.unshard()
    yield
    for module in modules:
        module.set_reshard_after_forward(True, recurse=False)
        module.reshard()
