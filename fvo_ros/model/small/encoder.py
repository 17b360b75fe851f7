"""Optical flow from a frame to the one before it, with its uncertainty, on a 28 x 28 grid."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fvo_ros.model.small.filters import blur, pool, resize, sum3, warp, warp_image
from fvo_ros.model.spec import SIZE

CELLS = 28


class Features(NamedTuple):
    """What matching needs of one frame."""

    coarse: Tensor  # (N, 64, 14, 14)
    fine: Tensor  # (N, 48, 28, 28)
    half: Tensor  # (N, 1, 112, 112), local contrast
    full: Tensor  # (N, 1, 224, 224), local contrast


FEATURE_SHAPES = ((64, 14, 14), (48, CELLS, CELLS), (1, SIZE // 2, SIZE // 2), (1, SIZE, SIZE))


def _conv(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.ReLU())


class Match(nn.Module):
    """Correlates two feature maps in a local window and regresses a flow update."""

    index: Tensor
    inside: Tensor
    offsets: Tensor

    def __init__(self, cells: int, radius: int, context: int, width: int, last_dilation: int) -> None:
        super().__init__()
        self.cells, self.radius = cells, radius
        y, x = torch.meshgrid(torch.arange(cells), torch.arange(cells), indexing="ij")
        dy, dx = torch.meshgrid(*[torch.arange(-radius, radius + 1)] * 2, indexing="ij")
        to_y, to_x = y.reshape(-1, 1) + dy.flatten(), x.reshape(-1, 1) + dx.flatten()
        self.register_buffer("index", (dy.flatten() + radius) * cells + to_x.clamp(0, cells - 1), False)
        self.register_buffer("inside", ((to_y >= 0) & (to_y < cells) & (to_x >= 0) & (to_x < cells)).float(), False)
        self.register_buffer("offsets", torch.stack([dx.flatten(), dy.flatten()], 1).float(), False)
        self.mix = nn.Conv2d(dx.numel() + 2 + context, width, 1)
        self.body = nn.Sequential(
            nn.ReLU(), _conv(width, width), _conv(width, width, dilation=2), _conv(width, width, dilation=last_dilation)
        )
        self.out = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, now: Tensor, before: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        now, before = (F.normalize(x.float(), dim=1, eps=1e-3).permute(0, 2, 3, 1) for x in (now, before))
        # Each row meets only the rows within the radius.
        before = F.pad(before, (0, 0, 0, 0, self.radius, self.radius))
        near = torch.cat([before[:, row : row + self.cells] for row in range(2 * self.radius + 1)], 2)
        score = (now @ near.transpose(2, 3)).flatten(1, 2)
        score = score.gather(2, self.index.expand(len(now), -1, -1)).float() * self.inside
        peak = ((score * 16).softmax(2) @ self.offsets).float()
        score, peak = (x.transpose(1, 2).unflatten(2, (self.cells, self.cells)) for x in (score, peak))
        hidden = self.mix(torch.cat([score * 2, peak, context], 1))
        hidden = hidden + self.body(hidden)
        out = self.out(hidden).float()
        return (out[:, :2] + peak * out[:, 2:].sigmoid()) * (SIZE / self.cells), hidden


def photometric_terms(now: Tensor, before: Tensor, flow: Tensor, excess: Tensor) -> tuple[Tensor, Tensor]:
    """Three steps (N, 3, 2, 28, 28), and 16 notes on them.

    The steps are Lucas-Kanade's for each cell alone, the same with its neighbours, and one to the neighbours' mean.
    """
    pixel = SIZE // now.shape[-1]
    moved, inside = warp_image(before, flow)
    both = now + moved
    wide, tall = (torch.cat([both.narrow(dim, 0, 1), both, both.narrow(dim, -1, 1)], dim) for dim in (3, 2))
    gx, gy, gt = (x * inside for x in (wide[..., 2:] - wide[..., :-2], tall[:, :, 2:] - tall[:, :, :-2], now - moved))
    pooled = pool(SIZE // CELLS // pixel, gx * gx, gy * gy, gt * gt, gx * gy, gx * gt, gy * gt, inside)
    own, seen = (pooled / excess).split(6, 1)
    xx, yy, tt, xy, xt, yt = torch.stack([own, blur(own, 3, zero_border=True)], 1).split(1, 2)
    damping = 0.02 * (xx + yy) + 0.1 * tt + 1e-4
    xx, yy = xx + damping, yy + damping
    steps = torch.cat([yy * xt - xy * yt, xx * yt - xy * xt], 2) / (xx * yy - xy * xy)
    notes = torch.cat([steps * 2, torch.cat([xx, yy, tt + 1e-4], 2).log() / 3 + 1, xy / (xx * yy).sqrt()], 2)
    rough = flow - blur(flow, 3)
    length = (flow.abs().sum(1, keepdim=True) + 0.1).log() / 2
    notes = torch.cat([notes.flatten(1, 2), rough.tanh(), seen, length], 1)
    return torch.cat([steps * pixel, -rough[:, None]], 1), notes


class Refine(nn.Module):
    """One sub-pixel update: learned gates on the photometric steps, and the flow's uncertainty."""

    excess: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        # The gradients are four times too large, which is cheaper to undo after their products are pooled.
        self.register_buffer("excess", torch.tensor([16.0, 16, 1, 16, 4, 4, 1])[:, None, None], False)
        self.body = nn.Sequential(_conv(width + 16, width), nn.Conv2d(width, width, 3, padding=1))
        self.out = nn.Conv2d(width, 8, 1)

    def forward(self, now: Tensor, before: Tensor, flow: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        steps, notes = photometric_terms(now, before, flow, self.excess)
        hidden = hidden + self.body(torch.cat([hidden, notes.to(hidden.dtype)], 1))
        gates, free, log_sigma, correlation = self.out(hidden.relu()).float().split([3, 2, 2, 1], 1)
        flow = flow + (gates.sigmoid()[:, :, None] * steps).sum(1) * 1.5 + free * 0.1
        return flow, torch.cat([log_sigma.clamp(-4.5, 4.0), correlation.tanh() * 0.95], 1), hidden


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to8 = nn.Sequential(
            nn.Conv2d(2, 32, 8, 4, 2), nn.ReLU(), _conv(32, 32), _conv(32, 48, 2), _conv(48, 48), nn.Conv2d(48, 48, 1)
        )
        self.to16 = nn.Sequential(_conv(48, 64, 2), _conv(64, 64), nn.Conv2d(64, 64, 1))
        self.coarse = Match(cells=14, radius=4, context=64, width=80, last_dilation=4)
        self.fine = Match(cells=CELLS, radius=2, context=48 + 80 + 2, width=48, last_dilation=1)
        self.refine = nn.ModuleList(Refine(48) for _ in range(3))
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.get_parameter("bias"))
                if name.endswith((".out", ".body.1")):  # updates start near zero
                    layer.weight.data *= 0.05

    def features(self, grey: Tensor) -> Features:
        """grey: (N, 1, 224, 224) from 0 to 1."""
        tone = grey - grey.mean((2, 3), keepdim=True)
        tone = tone / ((tone * tone).mean((2, 3), keepdim=True).sqrt() + 0.02)
        detail = tone - F.interpolate(blur(pool(2, tone), 5), scale_factor=2.0, mode="bilinear")
        detail = detail / resize(blur(pool(8, detail.abs()), 3) + 0.05, SIZE)
        full = detail * (1 / 3) + sum3(detail) * (2 / 27)
        fine = self.to8(torch.cat([tone * 0.5, detail * 0.7], 1))
        return Features(self.to16(fine), fine, pool(2, full), full)

    def match(self, now: Features, before: Features) -> list[Tensor]:
        """Each stage's estimate, the best last.

        The first two are flow x, y in pixels. The rest are (N, 5, 28, 28): flow, log sigma x, y, and correlation.
        """
        coarse, hidden = self.coarse(now.coarse, before.coarse, now.coarse)
        flow = resize(coarse.detach(), CELLS)
        context = torch.cat([now.fine, F.interpolate(hidden, scale_factor=2.0), flow / 16], 1)
        step, hidden = self.fine(now.fine, warp(before.fine, flow), context)
        flow = flow + step
        stages = [coarse, flow]
        levels = [(now.half, before.half), (now.full, before.full), (now.full, before.full)]
        for refine, images in zip(self.refine, levels):
            flow, spread, hidden = refine(*images, flow.detach(), hidden)
            stages.append(torch.cat([flow, spread], 1))
        return stages
