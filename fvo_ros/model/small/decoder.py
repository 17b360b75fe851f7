"""From seven pairs' parallax to their motions, the scene's depth and the focal length."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fvo_ros.model.block import Block
from fvo_ros.model.small.parallax import Parallax, rotation_matrix
from fvo_ros.model.spec import PAIRS, WindowEstimate

TOKENS = 1 + 7 * 7  # the camera's, then patches of 4 x 4 cells


class Decoder(nn.Module):
    def __init__(self, dim: int, depth: int) -> None:
        super().__init__()
        self.cell = nn.Sequential(nn.Linear(12, 48), nn.GELU(), nn.Linear(48, 24))
        self.patch = nn.Linear(16 * 24, dim)
        self.facts = nn.Sequential(nn.Linear(13, dim), nn.GELU(), nn.Linear(dim, dim))
        self.place = nn.Parameter(torch.randn(TOKENS, dim) * 0.1)
        self.time = nn.Parameter(torch.randn(PAIRS, 1, dim) * 0.1)
        self.blocks = nn.ModuleList(Block(dim, heads=4, mlp_ratio=3, eps=1e-5) for _ in range(depth))
        self.norm, self.out = nn.LayerNorm(dim), nn.Linear(dim, 12)
        self.out.weight.data *= 0.1

    def slot(self, parallax: Parallax, guessed: Tensor) -> Tensor:
        """(N, 51, dim): a pair's tokens, and a last row with the five numbers that the read-out needs."""
        cells = self.cell(parallax.cells).reshape(-1, 7, 4, 7, 4 * 24).transpose(2, 3).reshape(-1, 49, 16 * 24)
        tokens = F.pad(self.patch(cells), (0, 0, 1, 0)) + self.place + self.facts(parallax.facts)[:, None]
        numbers = torch.cat([parallax.rotvec, parallax.size, guessed], 1)
        return torch.cat([tokens, F.pad(numbers, (0, tokens.shape[-1] - 5))[:, None]], 1)

    def as_guess(self, slot: Tensor, parallax: Parallax) -> Tensor:
        """The slot that the same pair would have had, were its intrinsics declared a guess."""
        change = self.facts(F.pad(parallax.facts[:, :-1], (0, 1), value=1.0)) - self.facts(parallax.facts)
        numbers = slot[:, TOKENS:]
        numbers = torch.cat([numbers[..., :4], torch.ones_like(numbers[..., 4:5]), numbers[..., 5:]], 2)
        return torch.cat([slot[:, :TOKENS] + change[:, None], numbers], 1)

    def forward(self, slots: Tensor) -> WindowEstimate:
        x = slots[:, :, :TOKENS] + self.time
        for number, block in enumerate(self.blocks, 1):
            x = block(x, camera_only=number == len(self.blocks))
        with torch.autocast(x.device.type, enabled=False):
            return self._read_out(self.out(self.norm(x[:, :, 0].float())), slots[:, :, TOKENS])

    @staticmethod
    def _read_out(out: Tensor, numbers: Tensor) -> WindowEstimate:
        """The network gives corrections in units of each pair's parallax, so that errors shrink with the motion."""
        rotvec, size, guessed = numbers[..., :3], numbers[..., 3:4], numbers[:, -1, 4]
        window = out.mean(1)
        log_focal = window[:, 10] * 0.3 * guessed
        rotvec = torch.cat([rotvec[..., :2] / log_focal.exp()[:, None, None], rotvec[..., 2:]], -1)
        fitted, correction = rotation_matrix(torch.stack([rotvec, out[..., :3] * 2 * size])).unbind()
        errors = out[..., 6:8].exp() * size
        return WindowEstimate(
            rotation=fitted @ correction,
            translation=out[..., 3:6] * 2 * size,
            rotation_error=errors[..., 0],
            translation_error=errors[..., 1],
            log_depth=window[:, 8] + 1,
            depth_error=(window[:, 9] - 1).exp(),
            log_focal=log_focal,
            focal_error=(window[:, 11] - 2).exp(),
        )
