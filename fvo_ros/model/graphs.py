"""A network's two graphs as plain modules, with sample inputs on which to check a compiled copy."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fvo_ros.model.network import Network
from fvo_ros.model.spec import SIZE, SPECS, CameraVector

Samples = list[tuple[Tensor, ...]]


class Method(nn.Module):
    """One method of a network, returning a flat tuple of tensors."""

    def __init__(self, network: Network, name: str) -> None:
        super().__init__()
        self.network, self.name = network, name

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(output for output in getattr(self.network, self.name)(*inputs) if output is not None)


def _frames(channels: int) -> list[Tensor]:
    """A texture from two places, with a near half that shifts more than the far half; then black; then white."""
    random = torch.Generator().manual_seed(0)
    layers = [torch.rand(1, channels, side, side, generator=random) for side in (8, 24, 72)]
    scene = torch.cat([F.interpolate(x, SIZE + 8, mode="bilinear") for x in layers]).mean(0).permute(1, 2, 0) * 255
    first = scene[:SIZE, :SIZE]
    second = torch.cat([scene[: SIZE // 2, 2 : SIZE + 2], scene[SIZE // 2 : SIZE, 6 : SIZE + 6]])
    return [first.round(), second.round(), torch.zeros_like(first), torch.full_like(first, 255)]


@torch.no_grad()
def _encoded(network: Network) -> tuple[Samples, list[Tensor]]:
    """The inputs and slots of the sample frames that follow the first."""
    camera = torch.tensor([CameraVector(180, 240, 111.5, 111.5, seconds=0.05, height=0, guessed=0)])
    previous, inputs, slots = torch.zeros(1, network.feature_size), [], []
    for frame in _frames(SPECS[network.architecture].image_shape[-1]):
        inputs.append((frame[None], previous, camera))
        previous, slot, *_ = network.encode(*inputs[-1])
        slots.append(slot)
    return list(inputs[1:]), slots[1:]


def graph(network: Network, name: str, batch: int) -> tuple[nn.Module, Samples]:
    """`encode` or `decode`, and its inputs for a textured, a black and a white frame."""
    samples, slots = _encoded(network)
    if name == "decode":
        samples = [(torch.stack([slot] * SPECS[network.architecture].slots, 1),) for slot in slots]
    return Method(network, name).eval(), [tuple(torch.cat([x] * batch) for x in sample) for sample in samples]
