"""Trains a decoder on recordings, from their poses alone. The encoder stays frozen."""

import shutil
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fvo_ros.model.small.encoder import Features
from fvo_ros.model.small.masking import filled_in
from fvo_ros.model.small.network import Small
from fvo_ros.model.vit.network import VitNetwork
from fvo_ros.training.footage import Footage
from fvo_ros.training.losses import Figures, nearest_rotation, pose_terms, small_terms
from fvo_ros.training.recipe import Recipe
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.task import Flows, Task, decode_pairs, draw_variations
from fvo_ros.training.team import Team


class Encoded:
    """A frozen encoder's results by number, each computed when first wanted and kept on disk while there is room."""

    def __init__(self, encode: Callable[[np.ndarray], Tensor], count: int, folder: Path, task: Task) -> None:
        self._encode, self._task = encode, task
        # A result depends, in its last bits, on the size of the batch that it was in. So that never varies.
        self._chunk = 16 if task.device.type == "cuda" else 1
        self._shape = self._compute(np.zeros(1, int)).shape[1:]
        room = min(
            task.recipe.cache_gb * 1e9, shutil.disk_usage(folder).free / 2
        )  # a full disk kills a mapped file's writer
        kept = int(np.clip(room / (2 * np.prod(self._shape)), 1, count))
        for name in ("encoded", "known"):
            (folder / name).touch()
        self._rows = np.memmap(folder / "encoded", np.float16, "r+", shape=(kept, *self._shape))
        self._known = np.memmap(folder / "known", bool, "r+", shape=kept)

    @torch.no_grad()
    def _compute(self, numbers: np.ndarray) -> np.ndarray:
        with self._task.mixed():
            return self._encode(np.resize(numbers, self._chunk))[: len(numbers)].half().cpu().numpy()

    def __getitem__(self, numbers: np.ndarray) -> Tensor:
        wanted, order = np.unique(numbers, return_inverse=True)
        rows, fits = np.empty((len(wanted), *self._shape), np.float16), wanted < len(self._known)
        known = fits.copy()
        known[fits] = self._known[wanted[fits]]
        rows[known], missing = self._rows[wanted[known]], np.flatnonzero(~known)
        for start in range(0, len(missing), self._chunk):
            part = missing[start : start + self._chunk]
            rows[part] = self._compute(wanted[part])
        new = fits & ~known
        self._rows[wanted[new]] = rows[new]
        self._known[wanted[new]] = True
        return torch.from_numpy(rows).to(self._task.device)[torch.from_numpy(order.reshape(numbers.shape))].float()


class VitOnFootage(Task):
    def __init__(self, network: VitNetwork, recipe: Recipe, team: Team, footage: Footage, folder: Path) -> None:
        super().__init__(network, recipe, team)
        self.parts, self._footage = [(network, recipe.learning_rate)], footage
        self._decode = self.compiled(network.decode)
        self._slots = Encoded(
            lambda at: network.slot(self.tensor(footage.images[at])), len(footage.images), folder, self
        )

    def sample(self) -> tuple[np.ndarray, Tensor]:
        """The motions of many windows and the slots of a few, the same in every process."""
        windows = self._footage.draw(Dice(0), 10_000)
        return self._footage.motions(windows), self._slots[windows[:16]]

    def figures(self, step: int) -> Figures:
        windows = self._footage.draw(self.dice(step), self.recipe.batch)
        slots, motions = self._slots[windows], self.tensor(self._footage.motions(windows))
        with self.mixed():
            estimate = self._decode(slots)
        estimate = estimate._replace(rotation=nearest_rotation(estimate.rotation))
        return pose_terms(estimate, motions[..., :3, :3], motions[..., :3, 3])


class SmallOnFootage(Task):
    """Recordings have no depth, so a window's is the one that turns its translations into the true metres.

    Those translations come from the decoder as it was at the start. Were they the learning one's, nothing would
    stop depth and translation from drifting apart at a constant product.
    """

    def __init__(self, network: Small, recipe: Recipe, team: Team, footage: Footage, folder: Path) -> None:
        super().__init__(network, recipe, team)
        self.parts, self._footage = [(network.decoder, recipe.learning_rate)], footage
        self._encoder, self._decoder, self._first = network.encoder, network.decoder, deepcopy(network.decoder)
        self._decode = self.compiled(decode_pairs)
        self._flows = Encoded(self._match, len(footage.images) * footage.max_stride, folder, self)

    def _match(self, pairs: np.ndarray) -> Tensor:
        """A pair's number is its first frame's times max_stride, plus the frames that it skips."""
        before, skipped = np.divmod(pairs, self._footage.max_stride)
        images = self.tensor(self._footage.images[np.concatenate([before + skipped + 1, before])])
        halves = zip(*(x.chunk(2) for x in self._encoder.features(images.permute(0, 3, 1, 2) / 255)))
        return self._encoder.match(*(Features(*half) for half in halves))[-1]

    def figures(self, step: int) -> Figures:
        footage, batch = self._footage, self.recipe.batch
        dice = self.dice(step)
        windows = footage.draw(dice, batch)
        flow = self._flows[windows[:, :-1] * footage.max_stride + np.diff(windows) - 1]
        masked = self.tensor(footage.frames["masked"][windows[:, 1:], None])
        flow = filled_in(flow.flatten(0, 1), masked.flatten(0, 1)).view_as(flow)
        flows = Flows(flow, self.tensor(footage.motions(windows)), self.tensor(footage.cameras(windows)))
        flows, log_focal, guessed = flows.varied(self.tensor(draw_variations(dice, batch)))
        parallax = flows.parallax()
        with self.mixed():
            estimate = self._decode(self._decoder, parallax, guessed)
            with torch.no_grad():
                first = self._decode(self._first, parallax, guessed)
        metres, depths = (x.norm(dim=-1).sum(1) for x in (flows.motions[..., :3, 3], first.translation))
        # At rest, or in a turn in place, both lengths are mostly noise and say nothing of depth.
        has_depth = (depths > 2 * first.translation_error.sum(1)) & (metres > 1e-3)
        log_depth = (metres / depths).log().where(has_depth, estimate.log_depth.detach())
        return small_terms(estimate, flows.motions, log_depth, has_depth.float(), log_focal, guessed)
