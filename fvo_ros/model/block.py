"""The time-space decoder block that all models share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def over_few(qkv: Tensor, heads: int) -> Tensor:
    """Attention along the second axis as plain sums, for torch.compile to fuse: stock kernels are for long rows."""
    q, k, v = qkv.unflatten(-1, (3, heads, -1)).unbind(-3)
    mix = ((q[:, :, None].float() * k[:, None]).sum(-1) * q.shape[-1] ** -0.5).softmax(2)
    return (mix[..., None] * v[:, None]).sum(2).flatten(-2).to(v.dtype)


class Attention(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(dim, 3 * dim)
        self.out = nn.Linear(dim, dim)

    def forward(self, x: Tensor, queries: int | None = None) -> Tensor:
        """x: (N, tokens, ..., dim). Only the first `queries` tokens get an answer.

        Axes before the last are so many more heads. That and three separate products leave nothing to be copied.
        """
        if x.is_cuda and x.ndim > 3 and torch.compiler.is_compiling():
            return self.out(over_few(self.qkv(x), self.heads))
        dim, asking = x.shape[-1], x[:, :queries]
        rows = (slice(start, start + dim) for start in range(0, 3 * dim, dim))
        parts = (F.linear(y, self.qkv.weight[own], self.qkv.bias[own]) for y, own in zip((asking, x, x), rows))
        q, k, v = (part.reshape(*part.shape[:2], -1, dim // self.heads).transpose(1, 2) for part in parts)
        return self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(asking.shape))


class Block(nn.Module):
    """Attention over time at each patch position, then over space within each frame, then an MLP.

    Tokens are (B, time, 1 + patches, dim). Token 0 is the camera's, and joins the spatial attention only.
    With `shared_camera` the window has one camera token, repeated in each frame.
    """

    def __init__(self, dim: int, heads: int, mlp_ratio: int, eps: float, shared_camera: bool = False) -> None:
        super().__init__()
        self.shared_camera = shared_camera
        self.time_norm, self.space_norm, self.mlp_norm = (nn.LayerNorm(dim, eps) for _ in range(3))
        self.time, self.space = Attention(dim, heads), Attention(dim, heads)
        self.mlp = nn.Sequential(nn.Linear(dim, mlp_ratio * dim), nn.GELU(), nn.Linear(mlp_ratio * dim, dim))

    def forward(self, x: Tensor, camera_only: bool = False) -> Tensor:
        """`camera_only` returns the camera tokens alone, which is all that a last block may owe."""
        batch, steps = x.shape[:2]
        camera, patches = x[:, :, :1], x[:, :, 1:]
        x = torch.cat([camera, patches + self.time(self.time_norm(patches))], 2)

        queries = 1 if camera_only else None
        over_space = self.space(self.space_norm(x).flatten(0, 1), queries).unflatten(0, (batch, steps))
        if self.shared_camera:
            shared = over_space[:, :, :1].mean(1, keepdim=True).expand(-1, steps, -1, -1)
            over_space = torch.cat([shared, over_space[:, :, 1:]], 2)
        x = x[:, :, :queries] + over_space
        return x + self.mlp(self.mlp_norm(x))
