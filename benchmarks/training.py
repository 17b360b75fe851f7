"""The renderer's speed, and the small recipe's, on the GPU if there is one.

    python benchmarks/training.py

A sequence's baseline is real time. On a CPU the recipe's batches are cut to a sixteenth.
"""

import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch

from fvo_ros.model.small.network import Small
from fvo_ros.training.on_scenes import OnScenes, draw
from fvo_ros.training.recipe import Recipe, read_recipe
from fvo_ros.training.sequence import Sequence
from fvo_ros.training.team import Team
from fvo_ros.training.trainer import Trainer


def milliseconds(work):
    began = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - began)


def sequences():
    next(Sequence(seconds=1).images())  # compiles, and makes the textures
    cases = [(kind, 320, 240, 20) for kind in ("robot", "car", "desk", "room")]
    for kind, width, height, seconds in [*cases, ("robot", 640, 480, 20), ("robot", 320, 240, 1800)]:
        began = time.perf_counter()
        sequence = Sequence(kind=kind, width=width, height=height, seconds=seconds)
        set_up = time.perf_counter() - began
        each = milliseconds(lambda s=sequence: list(s.images(len(s) - 60))) / 60
        print(f"{kind} {width}x{height}, {seconds} s: {set_up:.1f} s to set up, {each:.1f} ms a frame", end=", ")
        print(f"{1000 / each / 30:.2f} x real time")


def small_recipe(team):
    recipe, steps = Recipe.from_mapping(read_recipe("small")), 200
    if team.device.type == "cpu":
        recipe, steps = replace(recipe, rendered=recipe.rendered // 16, batch=recipe.batch // 16, replay=64), 8
    task = OnScenes(Small(), replace(recipe, steps=steps), team)
    jobs = []
    making = milliseconds(lambda: jobs.extend(draw(recipe, 0, step)[0] for step in range(10))) / 10
    task.render(jobs[0])
    rendering = milliseconds(lambda: [task.render(job) for job in jobs]) / 10
    print(f"{recipe.rendered} windows on {team.device}: {making:.1f} ms to make, {rendering:.1f} ms to render")
    with tempfile.TemporaryDirectory() as folder:
        taken = Trainer(task, Path(folder)).steps()
        list(islice(taken, 4))  # the first steps compile
        step = milliseconds(lambda: list(islice(taken, steps - 4))) / (steps - 4)
    print(f"a whole step, with {recipe.batch} windows for the decoder: {step:.1f} ms")


if __name__ == "__main__":
    sequences()
    with Team() as team:
        small_recipe(team)
