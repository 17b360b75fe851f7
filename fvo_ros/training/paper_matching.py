"""First weights with which a new `paper` decoder already matches patches between frames.

Attention over time and then over space can find optical flow, but only once several layers agree, and until then
nothing rewards any one of them. Left to chance, a decoder learns its training scenes by heart first. So:

1. over time, one head brings each patch the look of the patch that was in its place a frame earlier;
2. over space, one head finds where the patch's look was then, and another where it is now: the difference is flow;
3. in the last block, each of the camera token's heads gathers the flow of another side of the image.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fvo_ros.model.block import Attention
from fvo_ros.model.spec import FRAMES
from fvo_ros.model.vit.paper import Paper

# Sizes in the tokens, whose positions have about 1: of a look, and of a flow of half the image.
_LOOK, _FLOW = 0.4, 20.0
# Lengths of queries and keys, whose squares are the sharpness of a match: in time, place and look.
_WHEN, _WHERE, _WHAT = 4.0, 1.8, 3.0
_SIDE = 2.0  # how strongly a head of the last block prefers its side


def _spread(samples: Tensor) -> Tensor:
    return samples.flatten(0, -2).T.double().cov()


def _unused(samples: Tensor, count: int) -> Tensor:
    """The rows along which the samples vary least, each as long as a normalised token. A norm removes all-ones."""
    dim = samples.shape[-1]
    return torch.linalg.eigh(_spread(samples) + 1)[1].T[:count].float() * dim**0.5


def _looks(slots: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """A weight and bias for what best tells a patch from its neighbour, as a vector of about unit length."""
    total = _spread(slots)
    ridge = (total.diagonal().mean() + 1e-6) * torch.eye(len(total), device=slots.device)
    whiten, change = torch.linalg.cholesky(total + ridge).inverse(), slots.diff(dim=-2)
    weight = (torch.linalg.eigh(whiten @ _spread(change - change.mean((0, 1))) @ whiten.T)[1].T @ whiten).flip(0)
    weight = weight[:count].float()
    looks = F.linear(slots, weight).flatten(0, -2)
    scale = 1 / (looks.std(0) + 1e-6) / count**0.5
    return weight * scale[:, None], -looks.mean(0) * scale


def _dial(angle: Tensor) -> Tensor:
    return torch.cat([angle.cos(), angle.sin()], -1)


def _teach(attention: Attention, head: int, inputs: Tensor, wanted: list[Tensor], out: Tensor) -> None:
    """Fit one head to give the wanted queries, keys and values, and to write those values along the rows of `out`."""
    dim = inputs.shape[-1]
    size, known = dim // attention.heads, F.pad(inputs.flatten(0, -2), (0, 1), value=1.0).double()
    gram = known.T @ known + 1e-4 * len(known) * torch.eye(dim + 1, device=known.device)
    for start, target, gain in zip(range(head * size, 3 * dim, dim), wanted, (size**0.25, size**0.25, 1)):
        target = F.pad(target.expand(*inputs.shape[:-1], -1).flatten(0, -2), (0, size - target.shape[-1])) * gain
        fitted, rows = torch.linalg.solve(gram, known.T @ target.double()).T, slice(start, start + size)
        attention.qkv.weight[rows], attention.qkv.bias[rows] = fitted[:, :-1], fitted[:, -1]
    attention.out.weight[:, head * size : (head + 1) * size] = F.pad(out.T, (0, size - len(out)))


def start_matching(network: Paper, slots: Tensor) -> list[nn.Linear]:
    """slots: (windows, 8, patches, channels). Returns the layers that it set, which large steps would spoil."""
    first: Any = network.blocks[0]
    last: Any = network.blocks[-1]
    dim, heads = len(network.norm.weight), first.time.heads
    count = min(dim // heads - 4, 3 * dim // 8, slots.shape[-1])
    if count < 1 or heads < 2 or first is last:  # no room for the three steps
        return []
    weight, bias = _looks(slots, count)
    looks, positions = F.linear(slots, weight, bias), network.space + network.time
    if isinstance(network.project, nn.Linear):
        room = _unused(positions, count).T * _LOOK
        network.project.weight.copy_(room @ weight)
        network.project.bias.copy_(room @ bias)
    tokens = network.project(slots) + positions
    for_flow, for_earlier = _unused(tokens, 2 + count).split([2, count])
    axis = torch.linspace(-1, 1, network.encoder.side, device=slots.device)
    place, frame = torch.cartesian_prod(axis, axis), torch.arange(FRAMES, device=slots.device)[:, None, None]
    for attention in first.time, first.space:
        attention.out.weight.mul_(0.1)
        attention.out.bias.zero_()

    inputs = first.time_norm(tokens)
    wanted = [_dial(0.75 * (frame - 1)) * _WHEN, _dial(0.75 * frame) * _WHEN, looks]
    _teach(first.time, 0, inputs, wanted, for_earlier * _LOOK)
    tokens = tokens + first.time(inputs)

    # The camera token asks and offers nothing here, or it would be swamped by the flow of some chance match.
    camera = (network.camera + network.time).expand(len(slots), -1, -1, -1)
    inputs = first.space_norm(torch.cat([camera, tokens], 2))
    now = torch.cat([_dial(2.5 * place).expand(*looks.shape[:2], -1, -1) * _WHERE, looks * _WHAT], -1)
    for head, keys, sign in (0, torch.cat([now[:, :1], now[:, :-1]], 1), 1), (1, now, -1):
        _teach(first.space, head, inputs, [F.pad(x, (0, 0, 1, 0)) for x in (now, keys, place)], for_flow * _FLOW * sign)
    moved = first.space(inputs.flatten(0, 1)).view_as(inputs)[:, :, 1:]

    inputs, flow = last.space_norm(tokens + moved), moved @ for_flow.T / (dim * _FLOW)
    for head in range(heads):
        side = _dial(slots.new_tensor([math.tau * (head + 0.5) / heads]))
        out = torch.eye(dim, device=slots.device)[2 * head : 2 * head + 2] * (_FLOW / 2) * dim**0.5
        _teach(last.space, head, inputs, [side * _SIDE, place, flow], out)
    layers = network.project, first.time.qkv, first.time.out, first.space.qkv
    return [layer for layer in layers if isinstance(layer, nn.Linear)]
