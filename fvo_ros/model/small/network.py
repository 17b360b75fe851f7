"""The `small` model behind the common contract."""

import math

import torch
from torch import Tensor

from fvo_ros.model.network import Network
from fvo_ros.model.small.decoder import Decoder
from fvo_ros.model.small.encoder import CELLS, FEATURE_SHAPES, Encoder, Features
from fvo_ros.model.small.filters import pool
from fvo_ros.model.small.masking import filled_in
from fvo_ros.model.small.parallax import derotate
from fvo_ros.model.spec import SIZE, WindowEstimate

_SIZES = [math.prod(shape) for shape in FEATURE_SHAPES]


class Small(Network):
    architecture = "small"
    feature_size = sum(_SIZES)

    def __init__(self, dim: int = 128, depth: int = 6) -> None:
        super().__init__()
        self.config = {"dim": dim, "depth": depth}
        self.encoder, self.decoder = Encoder(), Decoder(dim, depth)

    def encode(self, image: Tensor, previous: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        """A negative pixel is masked: its size is still its brightness, but the slot holds none of its flow.

        The extras are the flow with its uncertainty (B, 5, 28, 28), the mean parallax in radians (B, 1), and
        the slot for a window that is to give its own opinion of the focal length.
        """
        image = image.reshape(-1, 1, SIZE, SIZE)
        now = self.encoder.features(image.abs() / 255)
        before = Features(*(x.unflatten(1, shape) for x, shape in zip(previous.split(_SIZES, 1), FEATURE_SHAPES)))
        motion = self.encoder.match(now, before)[-1]
        masked = pool(SIZE // CELLS, (image < 0).float())
        parallax = derotate(filled_in(motion, masked), camera)
        slot = self.decoder.slot(parallax, camera[:, 6:])
        return (
            torch.cat([x.flatten(1) for x in now], 1),
            slot,
            motion,
            parallax.size,
            self.decoder.as_guess(slot, parallax),
        )

    def decode(self, slots: Tensor) -> WindowEstimate:
        return self.decoder(slots)
