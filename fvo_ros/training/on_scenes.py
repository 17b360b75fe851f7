"""Trains `small` on endless rendered windows: the encoder on exact flow, the decoder on poses and depth."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader

from fvo_ros.model.small.encoder import CELLS, Features
from fvo_ros.model.small.network import Small
from fvo_ros.model.small.parallax import Parallax
from fvo_ros.model.spec import FRAMES, PAIRS, SIZE
from fvo_ros.training.losses import Figures, flow_terms, small_terms
from fvo_ros.training.recipe import Recipe
from fvo_ros.training.scenes import cpu
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.scenes.sensor import Sensor, off_axis
from fvo_ros.training.scenes.textures import texture_bank
from fvo_ros.training.scenes.windows import window
from fvo_ros.training.scenes.world import Job
from fvo_ros.training.task import Flows, Task, decode_pairs, draw_variations
from fvo_ros.training.team import Team

_CELL = 4  # pixels a side for each sample of true flow and depth


class Draws(NamedTuple):
    """All that is random in a step, but for its worlds and the sensors' noise. Arrays, or tensors."""

    motions: Any  # of the new windows
    cameras: Any
    gain: Any  # for each of their frames
    fault: Any
    blank: Any  # the radiance of a window's blank frames
    optics: Any  # its vignette, gamma and softness
    noise: Any
    written: Any  # the rows of the ring that they take
    read: Any  # the rows that the decoder learns on
    variations: Any


def draw(recipe: Recipe, rank: int, step: int) -> tuple[Job, Draws]:
    dice, count = Dice(recipe.seed, rank, step, 1), recipe.rendered
    jobs, motions, cameras = zip(*(window(dice, recipe.textures) for _ in range(count)))
    windows, frames, total = (count, 1, 1, 1), (count, FRAMES, 1, 1), (step + 1) * count
    drift = dice.normal(0, dice.spread(0.0025, 0.08, windows), frames).cumsum(1)
    # While the encoder learns, what it wrote early on is no longer typical of it.
    reach = min(recipe.replay, max(count, total // 4) if recipe.encoder_learning_rate else total)
    return Job.joined(jobs), Draws(
        motions=np.stack(motions),
        cameras=np.stack(cameras),
        gain=dice.spread(0.1, 0.6, windows) * np.exp(drift),
        fault=dice.random(frames),
        blank=dice.uniform(-0.5, 1.2, windows),
        optics=dice.uniform((0, 0.42, -0.2), (0.22, 0.85, 0.9), (*windows, 3)),
        noise=dice.spread(0.001, 0.015, windows),
        written=np.arange(total - count, total) % recipe.replay,
        read=(total - 1 - dice.integers(reach, size=recipe.batch)) % recipe.replay,
        variations=draw_variations(dice, recipe.batch),
    )


class OnScenes(Task):
    """Encoded windows wait in a ring, from which the decoder draws larger batches than are rendered."""

    repeats = True

    def __init__(self, network: Small, recipe: Recipe, team: Team) -> None:
        super().__init__(network, recipe, team)
        self.encoder, self.decoder = network.encoder, network.decoder
        self.encoder.requires_grad_(recipe.encoder_learning_rate > 0)
        self.parts = [(self.decoder, recipe.learning_rate), (self.encoder, recipe.encoder_learning_rate)]
        # Processes that make worlds ahead, or a GPU would wait for them.
        self.workers = min(8, os.cpu_count() or 1) if self.device.type == "cuda" else 0
        self._bank = torch.from_numpy(texture_bank(recipe.textures)).to(self.device)
        self._off_axis = self.tensor(off_axis(SIZE, SIZE))
        # A step's inputs, which `loaded` fills in place.
        self._draws = Draws(*map(self.tensor, draw(recipe, team.rank, 0)[1]))
        self._radiance = torch.empty(recipe.rendered * FRAMES, SIZE, SIZE, device=self.device)
        self._truth = self._radiance.new_empty(len(self._radiance), 3, SIZE // _CELL, SIZE // _CELL)
        self._normal = self._radiance.new_empty(recipe.rendered, FRAMES, SIZE, SIZE)
        self._photograph, self._match = self.compiled(self._images), self.compiled(self._stages)
        self._recall, self._decode = self.compiled(self._recalled), self.compiled(decode_pairs)
        self._flow_terms = self.compiled(flow_terms)
        for name, shape, dtype in [
            ("flow", (5, CELLS, CELLS), torch.half),
            ("motions", (4, 4), torch.float),
            ("cameras", (7,), torch.float),
            ("inverse_depth", (CELLS, CELLS), torch.half),
        ]:
            self.memory[name] = torch.zeros(recipe.replay, PAIRS, *shape, dtype=dtype, device=self.device)

    def render(self, job: Job) -> None:
        """Each frame's radiance, and its true flow and inverse depth."""
        if self.device.type == "cuda":
            from fvo_ros.training.scenes import gpu

            lists = self._radiance.new_empty(job.lists_shape(SIZE, SIZE), dtype=torch.int16)
            with gpu.cuda.gpus[self.device.index]:
                gpu.launch(job, lists, self._bank, self._radiance, self._truth, _CELL)
        else:
            self._radiance, self._truth = map(torch.from_numpy, cpu.render(job, self._bank.numpy(), SIZE, SIZE, _CELL))

    def loaded(self, steps: range) -> Iterator[int]:
        make = partial(draw, self.recipe, self.team.rank)
        batches: Any = DataLoader(steps, None, num_workers=self.workers, collate_fn=make)  # type: ignore[arg-type]
        random = torch.Generator(self.device)
        for step, (job, draws) in zip(steps, batches):
            for buffer, values in zip(self._draws, draws):
                buffer.copy_(torch.from_numpy(values.astype(np.float32)), non_blocking=True)
            self._normal.normal_(generator=random.manual_seed(int(self.dice(step).integers(2**63))))
            self.render(job)
            yield step

    def _images(self) -> Tensor:
        """Through a random sensor for each window, from 0 to 1. A few frames come out blank, or of another world."""
        draws, radiance = self._draws, self._radiance.unflatten(0, (-1, FRAMES))
        gain = draws.gain / (radiance.mean((1, 2, 3), True) + 1e-3)
        radiance = radiance.where(draws.fault > 0.002, radiance.roll(1, 0))
        vignette, gamma, softness = draws.optics.unbind(-1)
        sensor = Sensor(1, vignette, gamma, softness, draws.noise)
        return (
            sensor.develop((radiance * gain).where(draws.fault < 0.997, draws.blank), self._off_axis, self._normal)
            / 255
        )

    def _stages(self, images: Tensor) -> list[Tensor]:
        features = [x.unflatten(0, (-1, FRAMES)) for x in self.encoder.features(images.flatten(0, 1)[:, None])]
        now, before = (Features(*(x[:, at].flatten(0, 1) for x in features)) for at in (slice(1, None), slice(-1)))
        return self.encoder.match(now, before)

    def _encoder_figures(self) -> Figures:
        images, truth = self._photograph(), self._truth.unflatten(0, (-1, FRAMES))[:, 1:].flatten(0, 1)
        with self.mixed():
            stages = self._match(images)
        rows = self._draws.written.long()
        labels = self._draws.motions, self._draws.cameras, F.avg_pool2d(truth[:, 2:], 2)
        for store, value in zip(self.memory.values(), (stages[-1].detach(), *labels)):
            store[rows] = value.reshape(len(rows), *store.shape[1:]).to(store.dtype)
        return self._flow_terms(stages, truth[:, :2].clamp(-100, 100))

    def _recalled(self) -> tuple[Parallax, Tensor, Tensor, Tensor, Tensor]:
        """The decoder's batch, with its true motions, log depth and log focal length, and where that is guessed."""
        rows, variations = self._draws.read.long(), self._draws.variations
        *parts, inverse_depth = (store[rows].float() for store in self.memory.values())
        inverse_depth = inverse_depth.flip(-1).where(variations[0, :, None, None, None] > 0, inverse_depth)
        flows, log_focal, guessed = Flows(*parts).varied(variations)
        parallax = flows.parallax()
        nearness = (parallax.weight.view_as(inverse_depth) * inverse_depth).sum((2, 3))
        return parallax, flows.motions, -(nearness + 1e-4).log().mean(1), log_focal, guessed

    def _decoder_figures(self) -> Figures:
        parallax, motions, log_depth, log_focal, guessed = self._recall()
        with self.mixed():
            estimate = self._decode(self.decoder, parallax, guessed)
        return small_terms(estimate, motions, log_depth, torch.ones_like(guessed), log_focal, guessed)

    def figures(self, step: int) -> Figures:
        flow, pose = self._encoder_figures(), self._decoder_figures()
        return flow | pose | {"loss": flow["loss"] + pose["loss"]}
