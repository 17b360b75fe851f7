"""How a new `paper` decoder starts. None of this changes the architecture or the loss."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from fvo_ros.metrics import angles
from fvo_ros.model.vit.paper import Paper
from fvo_ros.training.paper_matching import start_matching


class _InUnits(nn.Module):
    """Makes the optimiser see a weight in the given units."""

    def __init__(self, units: Tensor) -> None:
        super().__init__()
        self.units = units

    def forward(self, value: Tensor) -> Tensor:
        return value * self.units

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.units


@torch.no_grad()
def start_paper(network: Paper, motions: np.ndarray, slots: Tensor) -> None:
    """Fit a new decoder to a sample of true pair motions and of slots. Call `finish_paper` before saving it."""
    steps, turn = motions[..., :3, 3].reshape(-1, 3), float(angles(motions).mean()) + 1e-3
    floor = 0.01 * np.abs(steps).sum(1).mean() + 1e-6  # for an axis without motion
    network.set_translation_statistics(steps.mean(0).tolist(), np.maximum(steps.std(0), floor).tolist())

    # A pair turns by hundredths of a radian. If the matrix's rows of the head learnt in units of 1, their jitter would
    # be far larger than the signal, and their gradient would drown the translation's in the shared blocks.
    head, units = network.head, slots.new_tensor([turn] * 9 + [1] * 5)
    head.weight.mul_(units[:, None])
    head.bias[12] = np.log(turn)
    parametrize.register_parametrization(head, "weight", _InUnits(units[:, None]))
    parametrize.register_parametrization(head, "bias", _InUnits(units))

    # The same holds for the layers that start out matching: each learns in units of its own weights.
    for layer in start_matching(network, slots):
        for name in "weight", "bias":
            parametrize.register_parametrization(layer, name, _InUnits(layer.weight.std()))


def finish_paper(network: nn.Module) -> None:
    for module in filter(parametrize.is_parametrized, list(network.modules())):
        for name in ("weight", "bias"):
            parametrize.remove_parametrizations(module, name)
