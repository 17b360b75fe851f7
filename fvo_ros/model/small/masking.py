"""Shows the decoder a masked part of the view as it would see a plain wall, which it knows from its training."""

import torch
from torch import Tensor

from fvo_ros.model.small.filters import constant, product
from fvo_ros.model.small.parallax import sureness

_LOG_SIGMA = 0.5


@constant
def _nearness(cells: int, device: torch.device) -> Tensor:
    at = torch.arange(cells, device=device, dtype=torch.float32)
    return (-(at[:, None] - at).abs()).exp()


def filled_in(motion: Tensor, masked: Tensor) -> Tensor:
    """Masked cells take the flow of the nearest sure ones, with a large sigma.

    motion: (N, 5, 28, 28) from the encoder. masked: (N, 1, 28, 28), each cell's share.
    """
    flow, log_sigma, _ = motion.split(2, 1)
    weight = (1 - masked) * sureness(log_sigma.exp())
    near = _nearness(flow.shape[-1], flow.device)
    sums, total = product(near, torch.cat([flow * weight, weight], 1), near).split(2, 1)
    plain = torch.cat([sums / (total + 1e-30), torch.full_like(flow, _LOG_SIGMA), torch.zeros_like(masked)], 1)
    return motion + masked * (plain - motion)
