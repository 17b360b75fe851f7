"""The contract that every network meets."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from fvo_ros.model.spec import WindowEstimate


class Network(nn.Module, ABC):
    """Two stateless, batch-first graphs."""

    architecture: ClassVar[str]  # a key of SPECS
    config: dict[str, Any]  # the constructor's arguments, as JSON values
    feature_size: int

    @abstractmethod
    def encode(self, image: Tensor, previous: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        """Return the frame's features (B, feature_size), its slot, and then any extras.

        image: (B, 224, 224, channels), float32 from 0 to 255. previous: the features of the frame to match
        against. camera: (B, 7), a CameraVector. Models whose slot is a frame ignore the last two.
        """

    @abstractmethod
    def decode(self, slots: Tensor) -> WindowEstimate:
        """slots: (B, 7 pairs or 8 frames, ...), oldest first."""
