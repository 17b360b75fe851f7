"""Box filters, resizing and warping for square maps.

They are sums, gathers and small matrix products, since on few channels ONNX Runtime's own are several times slower.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fvo_ros.model.spec import SIZE


def constant(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Keeps a tensor that depends on sizes and a device alone, except for a compiler, whose tensors are not real."""
    kept = cache(torch.inference_mode(False)(make))

    def get(*arguments: Any) -> Tensor:
        return make(*arguments) if torch.compiler.is_compiling() else kept(*arguments)

    return get


@constant
def cell_centres(cells: int, device: torch.device) -> Tensor:
    """(2, cells, cells) in pixels of the input image, x first."""
    axis = (torch.arange(cells, device=device, dtype=torch.float32) + 0.5) * (SIZE / cells) - 0.5
    return torch.stack([axis.expand(cells, cells), axis[:, None].expand(cells, cells)])


def product(*matrices: Tensor) -> Tensor:
    """In float32, even under autocast."""
    with torch.autocast(matrices[0].device.type, enabled=False):
        result = matrices[0].float()
        for matrix in matrices[1:]:
            result = result @ matrix.float()
        return result


@constant
def _tent(count: int, side: int, factor: float, device: torch.device) -> Tensor:
    at = ((torch.arange(side, device=device) + 0.5) * (count / side) - 0.5).clamp(0, count - 1)
    return (1 - (at[:, None] - torch.arange(count, device=device)).abs()).clamp(min=0) * factor


def resize(x: Tensor, side: int, factor: float = 1.0) -> Tensor:
    """Bilinear, to a larger map. The values are multiplied by `factor` at no cost."""
    return product(_tent(x.shape[-1], side, factor, x.device), x, _tent(x.shape[-1], side, 1.0, x.device).T)


@constant
def _blocks(cells: int, size: int, device: torch.device) -> Tensor:
    return torch.eye(cells, device=device)[:, None].expand(-1, size, -1).reshape(-1, cells) / size**2


def pool(size: int, *maps: Tensor) -> Tensor:
    """The mean of each size x size block, for maps of one channel. Each becomes a channel of the result."""
    side = maps[0].shape[-1]
    cells = side // size
    rows = torch.cat([x.reshape(-1, cells, size, side).sum(2) for x in maps], 1)
    return product(rows, _blocks(cells, size, rows.device)).unflatten(1, (-1, cells))


@constant
def _band(side: int, size: int, zero_border: bool, device: torch.device) -> Tensor:
    at = torch.arange(side, device=device)
    band = ((at[:, None] - at).abs() <= size // 2).float()
    return band / (size if zero_border else band.sum(1, keepdim=True))


def blur(x: Tensor, size: int, zero_border: bool = False) -> Tensor:
    """The mean over a sliding window, of the pixels inside the map or with zeros beyond it."""
    band = _band(x.shape[-1], size, zero_border, x.device)
    return product(band, x, band.T)


def sum3(x: Tensor) -> Tensor:
    """The sum over a sliding 3 x 3 window, for maps too large for `blur`."""
    x = F.pad(x, (1, 1, 1, 1))
    x = x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]
    return x[..., :-2] + x[..., 1:-1] + x[..., 2:]


def warp(x: Tensor, flow: Tensor) -> Tensor:
    """x sampled where a flow of the same size points, with zeros beyond its edges."""
    at = (flow + cell_centres(x.shape[-1], x.device) + 0.5) * (2 / SIZE) - 1
    return F.grid_sample(x.float(), at.permute(0, 2, 3, 1), align_corners=False)


def warp_image(image: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """`warp` for one channel and a coarser flow; and 1 where that points inside the image."""
    side = image.shape[-1]
    middle, width = (side + 1) / 2, side + 3
    axis = torch.arange(side, device=image.device) + 1.0  # in the padded image
    flow = flow.where(flow.abs() < 1e4, 1e4)  # a NaN would become an index outside the image
    x, y = (resize(part, side, side / SIZE) + at for part, at in zip(flow.split(1, 1), (axis, axis[:, None])))
    inside = (torch.maximum((x - middle).abs(), (y - middle).abs()) < side / 2).float()
    x, y = x.clamp(0, side + 1), y.clamp(0, side + 1)
    left, top = x.floor(), y.floor()
    index = (top * width + left).long().flatten(1)
    padded = F.pad(image.float(), (1, 2, 1, 2)).flatten(1)
    a, b, c, d = (padded[:, offset:].gather(1, index).view_as(x) for offset in (0, 1, width, width + 1))
    right = x - left
    upper, lower = a + right * (b - a), c + right * (d - c)
    return upper + (y - top) * (lower - upper), inside
