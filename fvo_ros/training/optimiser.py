"""AdamW, or Muon for the hidden layers beside AdamW for the rest."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from fvo_ros.training.recipe import Recipe


def orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring the singular values of a stack of matrices near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


class Muon(Optimizer):
    """PyTorch's own takes no convolutions, and updates one matrix at a time. Here each shape is one stack."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        super().__init__([{"params": same} for same in by_shape.values()], {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if not (weights := [weight for weight in group["params"] if weight.grad is not None]):
                continue
            gradient = torch.stack([weight.grad.flatten(1) for weight in weights])
            state = self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradient)
            update = orthogonalised(gradient.lerp(state["momentum"].lerp_(gradient, 0.05), 0.95))
            size = 0.2 * max(update.shape[1:]) ** 0.5  # that of an AdamW update
            stack = torch.stack(weights)
            change = (update * size).reshape(stack.shape).add_(stack, alpha=group["weight_decay"]) * group["lr"]
            torch._foreach_sub_(weights, change.contiguous().unbind())


def optimisers(part: nn.Module, peak: float, recipe: Recipe) -> list[Optimizer]:
    """For a part's unfrozen weights."""
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for name, weight in part.named_parameters():
        if weight.requires_grad:
            is_hidden = name.endswith("weight") and weight.ndim > 1 and min(len(weight), weight[0].numel()) >= 24
            (hidden if is_hidden else rest).append(weight)

    def adamw(weights: list[Tensor], decay: float) -> Optimizer:
        return AdamW(weights, peak, (0.9, 0.98), weight_decay=decay, fused=True)

    if not hidden:
        return [adamw(rest, 0)]
    decay = recipe.weight_decay
    return [adamw(rest, 0), Muon(hidden, peak, decay) if recipe.optimiser == "muon" else adamw(hidden, decay)]


def schedule(step: int, recipe: Recipe) -> float:
    """The share of the peak learning rate: up, level, and then down over the last 60% of the steps."""
    return min((step + 1) / max(recipe.warmup, 1), 1, (1 - step / recipe.steps) / 0.6)
