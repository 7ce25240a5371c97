"""Looking into a training run, and cutting one short."""

from contextlib import contextmanager
from unittest import mock

import torch
from safetensors.torch import load_file

from judgeforge.train.budget import Budget


class Killed(BaseException):
    pass


@contextmanager
def killed_at_step(step):
    def on_step_begin(self, args, state, control, **keywords):
        if state.global_step + 1 == step:
            raise Killed

    with mock.patch.object(Budget, "on_step_begin", on_step_begin):
        yield


def adapter(folder):
    weights = load_file(folder / "adapter_model.safetensors")
    return torch.cat([weights[key].flatten() for key in sorted(weights)])
