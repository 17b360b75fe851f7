"""The `small` model behind the common contract."""

import math

import torch
from torch import Tensor

from fvo_ros.model.network import Network
from fvo_ros.model.small.decoder import Decoder
from fvo_ros.model.small.encoder import FEATURE_SHAPES, Encoder, Features
from fvo_ros.model.small.parallax import derotate
from fvo_ros.model.spec import WindowEstimate

_SIZES = [math.prod(shape) for shape in FEATURE_SHAPES]


class Small(Network):
    architecture = "small"
    feature_size = sum(_SIZES)

    def __init__(self, dim: int = 128, depth: int = 6) -> None:
        super().__init__()
        self.config = {"dim": dim, "depth": depth}
        self.encoder, self.decoder = Encoder(), Decoder(dim, depth)

    def encode(self, image: Tensor, previous: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        """The extras are the flow with its uncertainty (B, 5, 28, 28), and the mean parallax in radians (B, 1)."""
        now = self.encoder.features(image.permute(0, 3, 1, 2) / 255)
        before = Features(*(x.unflatten(1, shape) for x, shape in zip(previous.split(_SIZES, 1), FEATURE_SHAPES)))
        motion = self.encoder.match(now, before)[-1]
        parallax = derotate(motion, camera)
        slot = self.decoder.slot(parallax, camera[:, 6:])
        return torch.cat([x.flatten(1) for x in now], 1), slot, motion, parallax.size

    def decode(self, slots: Tensor) -> WindowEstimate:
        return self.decoder(slots)
