"""CroCo and DINOv2 as one vision transformer. They differ in patch size and in how a patch learns its place."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fvo_ros.model.spec import SIZE

EPS = 1e-6
HEAD = 64  # channels in an attention head, in every published size of both
PATCH = {"croco": 16, "dinov2": 14}


def grid_angles(side: int, count: int, base: float) -> np.ndarray:
    """(side * side, 2, count): each patch's row and column, times `count` falling frequencies."""
    return np.indices((side, side)).reshape(2, -1).T[..., None] * base ** -(np.arange(count) / count)


class Rope(nn.Module):
    """Turns the first half of each head's channels by the patch's row, and the second half by its column."""

    cos: Tensor
    sin: Tensor

    def __init__(self, side: int) -> None:
        super().__init__()
        angles = grid_angles(side, HEAD // 4, base=100)[:, :, None]
        for name, table in ("cos", np.cos(angles) * [[1], [1]]), ("sin", np.sin(angles) * [[-1], [1]]):
            self.register_buffer(name, torch.from_numpy(table.reshape(-1, HEAD).astype(np.float32)), False)

    def forward(self, x: Tensor) -> Tensor:
        """x: (B, heads, patches, 64)."""
        a, b, c, d = x.chunk(4, -1)
        return (x * self.cos + torch.cat([b, a, d, c], -1) * self.sin).to(x.dtype)


class Layer(nn.Module):
    def __init__(self, dim: int, hidden: int, gated: bool) -> None:
        super().__init__()
        self.gated = gated
        self.attention_norm, self.mlp_norm = nn.LayerNorm(dim, EPS), nn.LayerNorm(dim, EPS)
        self.qkv, self.out = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.up, self.down = nn.Linear(dim, (1 + gated) * hidden), nn.Linear(hidden, dim)

    def forward(self, x: Tensor, rope: Rope | None) -> Tensor:
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (-1, HEAD)).transpose(1, 2)
        qk, v = heads.split(heads.shape[1] // 3 * 2, 1)
        q, k = (qk if rope is None else rope(qk)).chunk(2, 1)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        wide = self.up(self.mlp_norm(x))
        if not self.gated:
            return x + self.down(F.gelu(wide))
        gate, value = wide.chunk(2, -1)
        return x + self.down(F.silu(gate) * value)


class Encoder(nn.Module):
    """`gated` is the MLP of DINOv2's giant size. `registers` are the extra tokens of its later releases."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, kind: str, dim: int, depth: int, hidden: int, gated: bool = False, registers: int = 0) -> None:
        super().__init__()
        self.config = {
            "kind": kind,
            "dim": dim,
            "depth": depth,
            "hidden": hidden,
            "gated": gated,
            "registers": registers,
        }
        self.dim, self.side = dim, SIZE // PATCH[kind]
        self.register_buffer("pixel_mean", torch.full((3,), 0.5))
        self.register_buffer("pixel_std", torch.full((3,), 0.5))
        self.patch = nn.Linear(3 * PATCH[kind] ** 2, dim)
        self.rope = Rope(self.side) if kind == "croco" else None
        if self.rope is None:
            self.prefix = nn.Parameter(torch.zeros(1 + registers, dim))
            self.place = nn.Parameter(torch.zeros(self.side**2, dim))
        self.layers = nn.ModuleList(Layer(dim, hidden, gated) for _ in range(depth))
        self.norm = nn.LayerNorm(dim, EPS)

    def normalise(self, image: Tensor) -> Tensor:
        return (image / 255 - self.pixel_mean) / self.pixel_std

    def forward(self, image: Tensor) -> Tensor:
        """From (B, 224, 224, 3), RGB from 0 to 255, to (B, patches, dim), row by row."""
        batch, side = len(image), self.side
        rows = self.normalise(image).reshape(batch * side, SIZE // side, side, -1)
        x = self.patch(rows.transpose(1, 2).reshape(batch, side * side, -1)).float()
        if self.rope is None:
            x = torch.cat([self.prefix.expand(batch, -1, -1), x + self.place], 1)
        for layer in self.layers:
            x = layer(x, self.rope)
        return self.norm(x[:, -side * side :])
