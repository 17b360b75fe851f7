"""Trains `small` on endless rendered windows: the encoder on exact flow, the decoder on poses and depth."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader

from fvo_ros.model.small.encoder import CELLS, Features
from fvo_ros.model.small.network import Small
from fvo_ros.model.spec import FRAMES, PAIRS, SIZE
from fvo_ros.training.losses import Figures, flow_terms, small_terms
from fvo_ros.training.recipe import Recipe
from fvo_ros.training.scenes import cpu
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.scenes.sensor import Sensor, off_axis
from fvo_ros.training.scenes.textures import texture_bank
from fvo_ros.training.scenes.windows import Window, window
from fvo_ros.training.scenes.world import Job
from fvo_ros.training.task import Flows, Task, decode_pairs
from fvo_ros.training.team import Team

_CELL = 4  # pixels a side for each sample of true flow and depth


def worlds(recipe: Recipe, rank: int, step: int) -> Window:
    """A step's windows, as one batch."""
    dice = Dice(recipe.seed, rank, step, 1)
    jobs, motions, cameras = zip(*(window(dice, recipe.textures) for _ in range(recipe.rendered)))
    return Window(Job.joined(jobs), np.stack(motions), np.stack(cameras))


class OnScenes(Task):
    """Encoded windows wait in a ring, from which the decoder draws larger batches than are rendered."""

    def __init__(self, network: Small, recipe: Recipe, team: Team) -> None:
        super().__init__(network, recipe, team)
        self.encoder, self.decoder = network.encoder, network.decoder
        self.encoder.requires_grad_(recipe.encoder_learning_rate > 0)
        self.parts = [(self.decoder, recipe.learning_rate), (self.encoder, recipe.encoder_learning_rate)]
        # Processes that make worlds ahead, or a GPU would wait for them.
        self.workers = min(6, os.cpu_count() or 1) if self.device.type == "cuda" else 0
        self._bank = torch.from_numpy(texture_bank(recipe.textures)).to(self.device)
        self._off_axis = self.tensor(off_axis(SIZE, SIZE))
        self._match, self._decode = self.compiled(self._stages), self.compiled(decode_pairs)
        self._parallax, self._flow_terms = self.compiled(Flows.parallax), self.compiled(flow_terms)
        for name, shape, dtype in [
            ("flow", (5, CELLS, CELLS), torch.half),
            ("motions", (4, 4), torch.float),
            ("cameras", (7,), torch.float),
            ("inverse_depth", (CELLS, CELLS), torch.half),
        ]:
            self.memory[name] = torch.zeros(recipe.replay, PAIRS, *shape, dtype=dtype, device=self.device)

    def render(self, job: Job) -> tuple[Tensor, Tensor]:
        """Radiance (B, 8, 224, 224), and flow with inverse depth (B, 7, 3, 56, 56)."""
        if self.device.type == "cuda":
            from fvo_ros.training.scenes import gpu

            radiance = torch.empty(len(job.shots), SIZE, SIZE, device=self.device)
            truth = radiance.new_empty(len(job.shots), 3, SIZE // _CELL, SIZE // _CELL)
            lists = radiance.new_empty(job.lists_shape(SIZE, SIZE), dtype=torch.int16)
            with gpu.cuda.gpus[self.device.index]:
                gpu.launch(job, lists, self._bank, radiance, truth, _CELL)
        else:
            radiance, truth = map(torch.from_numpy, cpu.render(job, self._bank.numpy(), SIZE, SIZE, _CELL))
        return radiance.unflatten(0, (-1, FRAMES)), truth.unflatten(0, (-1, FRAMES))[:, 1:]

    def photograph(self, radiance: Tensor, dice: Dice) -> Tensor:
        """Through a random sensor for each window, from 0 to 1. A few frames come out blank, or of another world."""
        windows, frames = (len(radiance), 1, 1, 1), (len(radiance), FRAMES, 1, 1)
        drift = dice.normal(0, dice.spread(0.0025, 0.08, windows), frames).cumsum(1)
        gain = self.tensor(dice.spread(0.1, 0.6, windows) * np.exp(drift)) / (radiance.mean((1, 2, 3), True) + 1e-3)
        fault = dice.random(frames)
        radiance = radiance.where(self.tensor(fault) > 0.002, radiance.roll(1, 0))
        lit = self.tensor(fault < 0.997)
        blank = self.tensor(dice.uniform(-0.5, 1.2, windows))
        vignette, gamma, softness = self.tensor(dice.uniform((0, 0.42, -0.2), (0.22, 0.85, 0.9), (*windows, 3))).unbind(
            -1
        )
        sensor = Sensor(1, vignette, gamma, softness, self.tensor(dice.spread(0.001, 0.015, windows)))
        random = torch.Generator(self.device).manual_seed(int(dice.integers(2**63)))
        normal = torch.randn(radiance.shape, generator=random, device=self.device)
        return sensor.develop(blank.lerp(radiance * gain, lit), self._off_axis, normal) / 255

    def _stages(self, images: Tensor) -> list[Tensor]:
        features = [x.unflatten(0, (-1, FRAMES)) for x in self.encoder.features(images.flatten(0, 1)[:, None])]
        now, before = (Features(*(x[:, at].flatten(0, 1) for x in features)) for at in (slice(1, None), slice(-1)))
        return self.encoder.match(now, before)

    def _encoder_figures(self, step: int, fresh: Window, dice: Dice) -> Figures:
        radiance, truth = self.render(fresh.job)
        images, truth = self.photograph(radiance, dice), truth.flatten(0, 1)
        with self.mixed():
            stages = self._match(images)
        count = self.recipe.rendered
        rows = torch.arange(step * count, (step + 1) * count, device=self.device) % self.recipe.replay
        labels = self.tensor(fresh.motions), self.tensor(fresh.cameras), F.avg_pool2d(truth[:, 2:], 2)
        for store, value in zip(self.memory.values(), (stages[-1].detach(), *labels)):
            store[rows] = value.reshape(count, *store.shape[1:]).to(store.dtype)
        return self._flow_terms(stages, truth[:, :2].clamp(-100, 100))

    def _decoder_figures(self, step: int, dice: Dice) -> Figures:
        recipe = self.recipe
        written = (step + 1) * recipe.rendered
        # While the encoder learns, what it wrote early on is no longer typical of it.
        reach = min(recipe.replay, max(recipe.rendered, written // 4) if recipe.encoder_learning_rate else written)
        rows = torch.from_numpy((written - 1 - dice.integers(reach, size=recipe.batch)) % recipe.replay)
        *parts, inverse_depth = (store[rows].float() for store in self.memory.values())
        mirror = self.tensor(dice.chance(0.5, recipe.batch)) > 0
        inverse_depth = inverse_depth.flip(-1).where(mirror[:, None, None, None], inverse_depth)
        flows, log_focal, guessed = Flows(*parts).mirrored(mirror).misinformed(dice)
        parallax = self._parallax(flows)
        nearness = (parallax.weight.view_as(inverse_depth) * inverse_depth).sum((2, 3))
        log_depth = -(nearness + 1e-4).log().mean(1)
        with self.mixed():
            estimate = self._decode(self.decoder, parallax, guessed)
        return small_terms(estimate, flows.motions, log_depth, torch.ones_like(guessed), log_focal, guessed)

    def losses(self, steps: range) -> Iterator[Figures]:
        make = partial(worlds, self.recipe, self.team.rank)
        batches: Any = DataLoader(steps, None, num_workers=self.workers, collate_fn=make)  # type: ignore[arg-type]
        for step, fresh in zip(steps, batches):
            dice = self.dice(step)
            flow, pose = self._encoder_figures(step, fresh, dice), self._decoder_figures(step, dice)
            yield flow | pose | {"loss": flow["loss"] + pose["loss"]}
