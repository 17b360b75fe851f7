"""The loop: optimise a task, log it, and checkpoint so that a killed run resumes exactly."""

import logging
import os
import pickle
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from threading import Event
from typing import Any

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from fvo_ros.errors import FvoError, InputError
from fvo_ros.training.losses import Figures
from fvo_ros.training.optimiser import optimisers, schedule
from fvo_ros.training.task import Task

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.pt"
_LOG_STEPS = 10
_LOG_SECONDS = 10


def replayed(step: Callable[[], Figures]) -> Iterator[Figures]:
    """Each item takes one step, soon as a CUDA graph: starting its kernels one by one takes longer than they run."""
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    for _ in range(2):  # first calls compile, tune and allocate, which a capture forbids
        torch.cuda.synchronize()
        with torch.cuda.stream(side), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            figures = step()
        torch.cuda.synchronize()
        yield figures
    with torch.cuda.graph(graph, stream=side), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        figures = step()
    while True:
        graph.replay()
        yield {name: value.clone() for name, value in figures.items()}


class Trainer:
    def __init__(self, task: Task, folder: Path) -> None:
        self.task, self.team, self.step = task, task.team, 0
        self._folder, self._checkpoint = folder, folder / CHECKPOINT
        parts = [(part, peak) for part, peak in task.parts if peak]
        self._weights = [[w for w in part.parameters() if w.requires_grad] for part, _ in parts]
        self._optimisers = [each for part, peak in parts for each in optimisers(part, peak, task.recipe)]
        self._scaler = torch.GradScaler(task.device.type, enabled=task.dtype == torch.float16)
        self._share = torch.zeros((), device=task.device)  # of the peak learning rates; a tensor, for a CUDA graph

    def _learnt(self) -> list[Tensor]:
        return [weight for weights in self._weights for weight in weights]

    def resume(self) -> None:
        """From the folder's checkpoint, if it has one."""
        if not self._checkpoint.is_file():
            return
        try:
            state = torch.load(self._checkpoint, "cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise InputError(f"{self._checkpoint} is corrupt: restore it, or delete it to start again") from error
        self.step = state["step"]
        saved = [*state["weights"], *state["memory"][self.team.rank].values()]
        for tensor, value in zip([*self._learnt(), *self.task.memory.values()], saved, strict=True):
            tensor.data.copy_(value)
        for optimiser, value in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(value)
        self._scaler.load_state_dict(state["scaler"])
        log.info("resuming at step %d", self.step)

    def save(self) -> None:
        """Frozen weights are left out, since they load again from where they came."""
        memory = self.team.gather({name: tensor.cpu() for name, tensor in self.task.memory.items()})
        if not self.team.leads:
            return
        state: dict[str, Any] = {
            "step": self.step,
            "weights": [weight.data for weight in self._learnt()],
            "memory": memory,
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
            "scaler": self._scaler.state_dict(),
        }
        partial = self._checkpoint.with_suffix(".partial")
        with partial.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._checkpoint)

    def _learn(self) -> Figures:
        figures = self.task.figures(self.step)
        self._scaler.scale(figures["loss"]).backward()
        gradients = [weight.grad for weight in self._learnt() if weight.grad is not None]
        self.team.average(gradients)
        for optimiser in self._optimisers:
            self._scaler.unscale_(optimiser)
        for gradient in gradients:  # one degenerate window must not end a long run
            gradient.nan_to_num_(0, 0, 0)
        for weights in self._weights:
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
        capturing = self._share.is_cuda and torch.cuda.is_current_stream_capturing()
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group.update(lr=group.setdefault("peak", group["lr"]) * self._share, capturable=capturing)
            self._scaler.step(optimiser)
            optimiser.zero_grad()
        self._scaler.update()
        return {name: value.detach() for name, value in figures.items()}

    def steps(self) -> Iterator[Figures]:
        """Takes each remaining step as it is asked for."""
        task = self.task
        # Loss scaling reads the GPU within a step.
        record = task.repeats and task.device.type == "cuda" and self.team.size == 1 and not self._scaler.is_enabled()
        figures = replayed(self._learn) if record else iter(self._learn, None)
        for step in task.loaded(range(self.step, task.recipe.steps)):
            self._share.fill_(schedule(step, task.recipe))
            latest = next(figures)
            self.step += 1
            yield latest

    def _means(self, recent: list[Figures]) -> dict[str, float]:
        rows = torch.stack([torch.stack(list(figures.values())) for figures in recent])
        means = rows.where(rows.isfinite(), torch.nan).nanmean(0)
        self.team.average([means])
        if not means[list(recent[0]).index("loss")].isfinite():
            raise FvoError(f"the loss is not finite at step {self.step}: start again with a lower learning rate")
        return dict(zip(recent[0], means.tolist()))

    def run(self, seconds: float, checkpoint_seconds: float, stop: Event) -> bool:
        """Until the last step, for so many seconds, or until `stop` is set. Returns whether the last step is done."""
        steps, recent = self.task.recipe.steps, []
        began = saved = said = time.monotonic()
        first = said_step = self.step
        board = SummaryWriter(self._folder / "tensorboard", purge_step=first + 1) if self.team.leads else None
        try:
            for figures in self.steps():
                recent.append(figures)
                now = time.monotonic()
                pause, due = self.team.from_leader(
                    (stop.is_set() or now - began > seconds, now - saved > checkpoint_seconds)
                )
                if self.step % _LOG_STEPS == 0 or self.step == steps:
                    means, recent = self._means(recent), []
                    if board:
                        for name, value in means.items():
                            board.add_scalar(name, value, self.step)
                    if board and (now - said > _LOG_SECONDS or self.step == steps):
                        # At the latest pace, since early steps also compile and fill the cache.
                        left = (now - said) / (self.step - said_step) * (steps - self.step) / 60
                        said, said_step = now, self.step
                        text = ", ".join(f"{name} {value:.3g}" for name, value in means.items())
                        log.info("step %d of %d, %.1f min left: %s", self.step, steps, left, text)
                if pause or due or self.step == steps:
                    self.save()
                    saved = time.monotonic()
                if pause:
                    break
        finally:
            if board:
                board.close()
        return self.step == steps
