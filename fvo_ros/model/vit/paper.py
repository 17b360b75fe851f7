"""The model as the FVO paper describes it. Users train its decoder themselves."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fvo_ros.errors import SettingsError
from fvo_ros.model.spec import FRAMES
from fvo_ros.model.vit.encoder import Encoder, grid_angles
from fvo_ros.model.vit.network import VitNetwork


def _sinusoids(angles: np.ndarray) -> Tensor:
    return torch.from_numpy(np.stack([np.sin(angles), np.cos(angles)], -2).astype(np.float32)).flatten(1)


class Paper(VitNetwork):
    """A slot is the frozen encoder's output and nothing more, so training may cache slots in any float type."""

    architecture = "paper"
    space: Tensor
    time: Tensor

    def __init__(self, encoder: dict[str, Any], dim: int = 1024, depth: int = 12, heads: int = 16) -> None:
        if min(dim, depth, heads) < 1 or dim % 4 or dim % heads:
            raise SettingsError(f"the decoder needs a block, and a width ({dim}) divisible by 4 and its {heads} heads")
        super().__init__(encoder, dim, depth, heads, shared_camera=False)
        self.config = {"encoder": encoder, "dim": dim, "depth": depth, "heads": heads}
        self.project = nn.Identity() if dim == self.encoder.dim else nn.Linear(self.encoder.dim, dim)
        self.register_buffer("space", _sinusoids(grid_angles(self.encoder.side, dim // 4, 1e4)), False)
        first_row = grid_angles(FRAMES, dim // 2, 1e4)[:FRAMES, 1]
        self.register_buffer("time", _sinusoids(first_row)[:, None], False)
        self.camera = nn.Parameter(torch.empty(FRAMES, 1, dim).uniform_(-0.04, 0.04))
        self.head = nn.Linear(dim, 14)
        # Training starts near "no motion", where the projection onto SO(3) is well conditioned.
        nn.init.uniform_(self.head.weight, -0.01 / dim**0.5, 0.01 / dim**0.5)
        self.head.bias = nn.Parameter(torch.tensor([1.0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0]))

    @classmethod
    def on(cls, encoder: Encoder, dim: int = 1024, depth: int = 12, heads: int = 16) -> "Paper":
        """An untrained decoder on a pretrained encoder."""
        network = cls(encoder.config, dim, depth, heads)
        network.encoder = encoder.requires_grad_(False)
        return network

    def slot(self, image: Tensor) -> Tensor:
        return self.encoder(image)

    def raw(self, slots: Tensor) -> Tensor:
        patches = self.project(slots.float()) + self.space
        x = torch.cat([self.camera.expand(len(slots), -1, -1, -1), patches], 2) + self.time
        for number, block in enumerate(self.blocks, 1):
            x = block(x, camera_only=number == len(self.blocks))
        with torch.autocast(x.device.type, enabled=False):
            return self.head(self.norm(x[:, 1:, 0].float()))
