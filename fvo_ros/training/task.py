"""What the trainer minimises, and what the tasks of `small` share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fvo_ros.model.network import Network
from fvo_ros.model.small.decoder import Decoder
from fvo_ros.model.small.parallax import Parallax, derotate
from fvo_ros.model.spec import PAIRS, SIZE, WindowEstimate
from fvo_ros.training.losses import Figures
from fvo_ros.training.recipe import Recipe
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.team import Team


class Task(ABC):
    """Every draw depends on the seed, the process and the step alone, so a resumed run needs no random state."""

    parts: list[tuple[nn.Module, float]]  # what learns, each with its peak learning rate
    repeats = False  # whether `figures` starts the same kernels on the same buffers in every step

    def __init__(self, network: Network, recipe: Recipe, team: Team) -> None:
        self.network, self.recipe, self.team, self.device = network.to(team.device), recipe, team, team.device
        self.memory: dict[str, Tensor] = {}  # what one step leaves for the next, which a checkpoint must hold
        precision = recipe.precision
        if precision == "auto" and self.device.type == "cuda":
            precision = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
        self.dtype: torch.dtype = torch.float32 if precision == "auto" else getattr(torch, precision)

    def loaded(self, steps: range) -> Iterator[int]:
        """Each step, once what `figures` needs for it is in place."""
        return iter(steps)

    @abstractmethod
    def figures(self, step: int) -> Figures: ...

    def dice(self, step: int) -> Dice:
        return Dice(self.recipe.seed, self.team.rank, step)

    def mixed(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def compiled(self, function: Callable) -> Callable:
        if not (self.recipe.compile and self.device.type == "cuda"):
            return function
        # Left alone, it keeps channels first for a network in which any convolution narrows.
        return torch.compile(function, dynamic=False, options={"force_layout_optimization": True})

    def tensor(self, values: Any) -> Tensor:
        return torch.from_numpy(np.array(values, np.float32)).to(self.device, non_blocking=True)


class Flows(NamedTuple):
    """Windows as small's decoder is taught them, batch first."""

    flow: Tensor  # (B, 7, 5, 28, 28), from the encoder
    motions: Tensor  # (B, 7, 4, 4), true and in metres
    cameras: Tensor  # (B, 7, 7), CameraVectors

    def mirrored(self, chosen: Tensor) -> "Flows":
        """Left to right, for the windows where `chosen` (B,) is true."""
        signs = 1 - 2 * (torch.arange(5, device=chosen.device) % 4 == 0)  # for flow along x, and the correlation
        cameras = self.cameras.clone()
        cameras[..., 2] = SIZE - 1 - cameras[..., 2]
        flipped = self.flow.flip(-1) * signs[:, None, None], self.motions * signs[:4] * signs[:4, None], cameras
        return Flows(*(new.where(chosen.view(-1, *[1] * (old.ndim - 1)), old) for new, old in zip(flipped, self)))

    def varied(self, variations: Tensor) -> tuple["Flows", Tensor, Tensor]:
        """As `draw_variations` says. Also log(focal / guess), and which windows have a guess."""
        mirror, guessed, log_focal, told_height = variations
        flows = self.mirrored(mirror > 0)
        cameras = flows.cameras.clone()
        cameras[..., :2] /= log_focal.exp()[:, None, None]
        cameras[..., 2:4] += ((SIZE - 1) / 2 - cameras[..., 2:4]) * guessed[:, None, None]
        cameras[..., 5] *= told_height[:, None]
        cameras[..., 6] = guessed[:, None]
        return flows._replace(cameras=cameras), log_focal, guessed

    def parallax(self) -> Parallax:
        return derotate(self.flow.flatten(0, 1), self.cameras.flatten(0, 1))


def draw_variations(dice: Dice, count: int) -> np.ndarray:
    """(4, count): some windows are mirrored, some get a guess for intrinsics, and some lose their height."""
    mirror, guess = dice.chance(0.5, count), dice.chance(0.15, count)
    return np.array([mirror, guess, guess * dice.normal(0, dice.uniform(0.04, 0.34, count)), dice.chance(0.6, count)])


def decode_pairs(decoder: Decoder, parallax: Parallax, guessed: Tensor) -> WindowEstimate:
    return decoder(decoder.slot(parallax, guessed.repeat_interleave(PAIRS)[:, None]).unflatten(0, (-1, PAIRS)))
