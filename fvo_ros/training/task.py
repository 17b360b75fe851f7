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

    def __init__(self, network: Network, recipe: Recipe, team: Team) -> None:
        self.network, self.recipe, self.team, self.device = network.to(team.device), recipe, team, team.device
        self.memory: dict[str, Tensor] = {}  # what one step leaves for the next, which a checkpoint must hold
        precision = recipe.precision
        if precision == "auto" and self.device.type == "cuda":
            precision = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
        self.dtype: torch.dtype = torch.float32 if precision == "auto" else getattr(torch, precision)

    @abstractmethod
    def losses(self, steps: range) -> Iterator[Figures]:
        """Each step's, computed only when it is asked for."""

    def dice(self, step: int) -> Dice:
        return Dice(self.recipe.seed, self.team.rank, step)

    def mixed(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def compiled(self, function: Callable) -> Callable:
        return (
            torch.compile(function, dynamic=False) if self.recipe.compile and self.device.type == "cuda" else function
        )

    def tensor(self, values: Any) -> Tensor:
        return torch.from_numpy(np.array(values, np.float32)).to(self.device, non_blocking=True)


class Flows(NamedTuple):
    """Windows as small's decoder is taught them, batch first."""

    flow: Tensor  # (B, 7, 5, 28, 28), from the encoder
    motions: Tensor  # (B, 7, 4, 4), true and in metres
    cameras: Tensor  # (B, 7, 7), CameraVectors

    def mirrored(self, chosen: Tensor) -> "Flows":
        """Left to right, for the windows where `chosen` (B,) is true."""
        signs = self.flow.new_tensor([-1, 1, 1, 1, -1])
        cameras = self.cameras.clone()
        cameras[..., 2] = SIZE - 1 - cameras[..., 2]
        flipped = self.flow.flip(-1) * signs[:, None, None], self.motions * signs[:4] * signs[:4, None], cameras
        return Flows(*(new.where(chosen.view(-1, *[1] * (old.ndim - 1)), old) for new, old in zip(flipped, self)))

    def misinformed(self, dice: Dice) -> tuple["Flows", Tensor, Tensor]:
        """Some lose their height, and some get a guess for intrinsics. Also log(focal / guess), and which those are."""
        count, cameras = len(self.cameras), self.cameras.clone()
        guess = dice.chance(0.15, count)
        draws = [guess, guess * dice.normal(0, dice.uniform(0.04, 0.34, count)), dice.chance(0.6, count)]
        guessed, log_focal, told_height = cameras.new_tensor(np.array(draws))
        cameras[..., :2] /= log_focal.exp()[:, None, None]
        cameras[..., 2:4] += ((SIZE - 1) / 2 - cameras[..., 2:4]) * guessed[:, None, None]
        cameras[..., 5] *= told_height[:, None]
        cameras[..., 6] = guessed[:, None]
        return self._replace(cameras=cameras), log_focal, guessed

    def parallax(self) -> Parallax:
        return derotate(self.flow.flatten(0, 1), self.cameras.flatten(0, 1))


def decode_pairs(decoder: Decoder, parallax: Parallax, guessed: Tensor) -> WindowEstimate:
    return decoder(decoder.slot(parallax, guessed.repeat_interleave(PAIRS)[:, None]).unflatten(0, (-1, PAIRS)))
