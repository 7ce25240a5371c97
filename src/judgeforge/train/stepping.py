"""Sparing a step `Trainer`'s walks over the model's modules.

LoRA gives a model of 36 layers 3,000 modules. `Trainer` visits them all for each row, to set the
mode, and twice more for each step, to find the gradients. A GPU waits meanwhile.
"""

from functools import partial
from typing import Any

from judgeforge.trees.forward import causal_lm


class LeanSteps:
    """Mixed into a TRL trainer, whose model must not gain modules or trained weights later."""

    accelerator: Any
    args: Any
    model: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        model = self.model.train(self.model.training)  # all of its modules in one mode
        model.trained_weights = [weight for weight in model.parameters() if weight.requires_grad]
        model.zero_grad = partial(_forget_gradients, model)
        stack = causal_lm(model).base_model
        stack.train = partial(_change_mode, stack)

    def _clip_grad_norm(self, model: Any) -> Any:
        return self.accelerator.clip_grad_norm_(self.model.trained_weights, self.args.max_grad_norm)


def _forget_gradients(model: Any, set_to_none: bool = True) -> None:
    for weight in model.trained_weights:
        weight.grad = None


def _change_mode(stack: Any, mode: bool = True) -> Any:
    return stack if stack.training == mode else type(stack).train(stack, mode)
