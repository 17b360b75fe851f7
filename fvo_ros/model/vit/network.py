"""What `paper` and the CalfVO checkpoints share: the encoder, the blocks, and 14 numbers a pair."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fvo_ros.model.block import Block
from fvo_ros.model.network import Network
from fvo_ros.model.spec import WindowEstimate
from fvo_ros.model.vit.encoder import EPS, Encoder


class VitNetwork(Network):
    feature_size = 1  # frames are not matched, so nothing passes from one to the next
    translation_mean: Tensor
    translation_std: Tensor

    def __init__(self, encoder: dict[str, Any], dim: int, depth: int, heads: int, shared_camera: bool) -> None:
        super().__init__()
        self.encoder = Encoder(**encoder).requires_grad_(False)
        self.blocks = nn.ModuleList(Block(dim, heads, 4, EPS, shared_camera) for _ in range(depth))
        self.norm = nn.LayerNorm(dim, EPS)
        self.register_buffer("translation_mean", torch.zeros(3))
        self.register_buffer("translation_std", torch.ones(3))

    @abstractmethod
    def slot(self, image: Tensor) -> Tensor:
        """All that depends on one frame alone: (B, patches, channels)."""

    @abstractmethod
    def raw(self, slots: Tensor) -> Tensor:
        """(B, 7, 14): a 3 x 3 matrix, a normalised translation, and the logs of their expected errors."""

    def set_translation_statistics(self, mean: Sequence[float], std: Sequence[float]) -> None:
        """In metres a pair, along the optical axes. They are saved with the weights."""
        self.translation_mean.copy_(torch.as_tensor(mean))
        self.translation_std.copy_(torch.as_tensor(std))

    def encode(self, image: Tensor, previous: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        return previous * 0, self.slot(image)

    def decode(self, slots: Tensor) -> WindowEstimate:
        raw = self.raw(slots)
        return WindowEstimate(
            rotation=raw[..., :9].unflatten(-1, (3, 3)),
            translation=raw[..., 9:12] * self.translation_std + self.translation_mean,
            rotation_error=raw[..., 12].exp(),
            # The head speaks of the mean error of three normalised components.
            translation_error=raw[..., 13].exp() * self.translation_std.sum(),
        )

    def use_half(self) -> None:
        """Run the layers' matrix products in float16. Norms, residual sums and the head stay in float32."""
        for module in (*self.encoder.layers.modules(), *self.blocks.modules()):
            if isinstance(module, nn.Linear):
                module.half()
            elif isinstance(module, nn.LayerNorm):  # each of these feeds a linear map
                module.register_forward_hook(lambda _module, _inputs, output: output.half())
