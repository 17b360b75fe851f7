"""Splits a pair's flow into its best-fitting rotation and the parallax left over."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fvo_ros.model.small.encoder import CELLS
from fvo_ros.model.small.filters import cell_centres, constant, product


class Parallax(NamedTuple):
    cells: Tensor  # (N, 784, 12), what the decoder sees of each cell
    facts: Tensor  # (N, 13), and of the pair as a whole
    rotvec: Tensor  # (N, 3)
    size: Tensor  # (N, 1), the mean parallax in radians
    weight: Tensor  # (N, 784), each cell's share


@constant
def _skews(device: torch.device) -> Tensor:
    """(3, 9): a vector times this is its cross-product matrix. Slices would cost an engine many more steps."""
    i, j, k = torch.meshgrid(*[torch.arange(3.0, device=device)] * 3, indexing="ij")
    return ((i - j) * (j - k) * (i - k) / 2).flatten(1)


def rotation_matrix(rotvec: Tensor) -> Tensor:
    angle = ((rotvec * rotvec).sum(-1, keepdim=True) + 1e-14).sqrt()
    cross, angle = product(rotvec / angle, _skews(rotvec.device)).unflatten(-1, (3, 3)), angle[..., None]
    return torch.eye(3, device=rotvec.device) + cross * angle.sin() + product(cross, cross) * 2 * (angle / 2).sin() ** 2


def sureness(sigma: Tensor) -> Tensor:
    """A cell's weight, from its flow's two sigmas along the second axis."""
    return 1 / (sigma.sum(1, keepdim=True) + 0.3) ** 2


def derotate(motion: Tensor, camera: Tensor) -> Parallax:
    """motion: (N, 5, 28, 28) from the encoder. camera: (N, 7), a CameraVector. Needs full float32."""
    motion = motion.flatten(2)  # cells last, so that every sum and product runs along memory
    focal, centre = camera[:, :2, None], camera[:, 2:4, None]
    xy = (cell_centres(CELLS, motion.device).flatten(1) - centre) / focal
    now, before = (F.pad(at, (0, 0, 0, 1), value=1.0) for at in (xy, xy + motion[:, :2] / focal))
    now, before = (ray / (ray * ray).sum(1, keepdim=True).sqrt() for ray in (now, before))
    sigma = motion[:, 2:4].exp()
    weight = sureness(sigma)
    weight = weight / weight.sum(2, keepdim=True)

    # Two Gauss-Newton steps. The 3 x 3 inverse is Cayley-Hamilton's, because no engine converts a solver.
    weighted, eye, skews = weight * now, torch.eye(3, device=xy.device), _skews(xy.device)
    spread = product(weighted, now.mT)  # its trace is 1
    adjugate = product(spread, spread) + eye * (1 - (spread * spread).sum((1, 2), keepdim=True)) / 2
    inverse = adjugate / (((eye - spread) * adjugate).sum((1, 2), keepdim=True) / 3 + 1e-9)
    rotvec, back = torch.zeros_like(camera[:, :3]), before
    for _ in range(2):
        torque = product(product(back - now, weighted.mT).flatten(1), skews.T)
        rotvec = rotvec + product(torque[:, None], inverse)[:, 0]
        back = product(rotation_matrix(rotvec).mT, before)

    rest = back[:, :2] / back[:, 2:].clamp(min=0.1) - xy
    size = (weight * ((rest * rest).sum(1, keepdim=True) + 1e-14).sqrt()).sum(2, keepdim=True) + 1e-4
    rest = rest / size
    rest = rest / (1 + (rest * rest).sum(1, keepdim=True) / 64).sqrt()
    xu, xv, yu, yv = (2 * xy[:, :, None] * rest[:, None]).flatten(1, 2).split(1, 1)
    noise = [(sigma / focal / size).log() / 2, motion[:, 4:], (weight * CELLS**2).sqrt()]
    cells = torch.cat([rest, xy * 2, *noise, xu + yv, xv - yu, xu - yv, xv + yu], 1).transpose(1, 2)

    size = size[:, 0]
    seconds, height, guessed = camera[:, 4:5], camera[:, 5:6], camera[:, 6:]
    known = (height > 0).float()
    moved = [size.log() / 2 + 2.7, (rotvec / size / 4).asinh(), rotvec * 15]
    told = [(camera[:, :2] / 200).log() * 2, (seconds / 0.06).log(), known, (height + 1 - known).log(), guessed]
    return Parallax(cells, torch.cat([*moved, *told], -1), rotvec, size, weight[:, 0])
