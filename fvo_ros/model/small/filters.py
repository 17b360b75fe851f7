"""Box filters, resizing and warping for square maps.

Pooling is written as sums and small matrix products: ONNX Runtime's own is several times slower on few channels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from fvo_ros.model.spec import SIZE


def cell_centres(cells: int, device: torch.device) -> Tensor:
    """(2, cells, cells) in pixels of the input image, x first."""
    axis = (torch.arange(cells, device=device, dtype=torch.float32) + 0.5) * (SIZE / cells) - 0.5
    return torch.stack([axis.expand(cells, cells), axis[:, None].expand(cells, cells)])


def resize(x: Tensor, side: int) -> Tensor:
    return x if x.shape[-1] == side else F.interpolate(x, (side, side), mode="bilinear", align_corners=False)


def _product(*matrices: Tensor) -> Tensor:
    with torch.autocast(matrices[0].device.type, enabled=False):
        result = matrices[0].float()
        for matrix in matrices[1:]:
            result = result @ matrix.float()
        return result


def pool(x: Tensor, size: int) -> Tensor:
    """The mean of each size x size block."""
    side = x.shape[-1]
    block = torch.eye(side // size, device=x.device)[:, None].expand(-1, size, -1).reshape(side, -1) / size**2
    rows = x.reshape(-1, size, side).sum(1)
    return _product(rows, block).reshape(*x.shape[:2], side // size, side // size)


def blur(x: Tensor, size: int, zero_border: bool = False) -> Tensor:
    """The mean over a sliding window, of the pixels inside the map or with zeros beyond it."""
    at = torch.arange(x.shape[-1], device=x.device)
    band = ((at[:, None] - at).abs() <= size // 2).float()
    band = band / (size if zero_border else band.sum(1, keepdim=True))
    return _product(band, x, band.T)


def sum3(x: Tensor) -> Tensor:
    """The sum over a sliding 3 x 3 window, for maps too large for `blur`."""
    x = F.pad(x, (1, 1, 1, 1))
    x = x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]
    return x[..., :-2] + x[..., 1:-1] + x[..., 2:]


def warp(x: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """x sampled where the flow points, and 1 where that lies inside the image."""
    side = x.shape[-1]
    at = resize(flow * (2 / SIZE), side) + ((cell_centres(side, x.device) + 0.5) * (2 / SIZE) - 1)
    reach = at.abs()
    inside = (torch.maximum(reach[:, :1], reach[:, 1:]) < 1).float()
    return F.grid_sample(x.float(), at.permute(0, 2, 3, 1), align_corners=False), inside
