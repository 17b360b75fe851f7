"""A network's two graphs as plain modules, for engines to compile."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fvo_ros.model.network import Network
from fvo_ros.model.spec import SPECS, CameraVector


class Method(nn.Module):
    """One method of a network, returning a flat tuple of tensors."""

    def __init__(self, network: Network, name: str) -> None:
        super().__init__()
        self.network, self.name = network, name

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(output for output in getattr(self.network, self.name)(*inputs) if output is not None)


def graph(network: Network, name: str, batch: int, slot_shape: Sequence[int] = ()) -> tuple[Method, tuple[Tensor, ...]]:
    """`encode`, or `decode` for slots of the shape that `encode` gives, with inputs that fix its shapes."""
    spec = SPECS[network.architecture]
    shapes = {
        "encode": [spec.image_shape, (network.feature_size,), (len(CameraVector._fields),)],
        "decode": [(spec.slots, *slot_shape)],
    }
    return Method(network, name).eval(), tuple(torch.ones(batch, *shape) for shape in shapes[name])
