"""Runs the ray caster on an NVIDIA GPU: a thread for each tile, then for each pixel, then for each cell."""

# numba's type hints misdescribe cuda.grid.
# mypy: disable-error-code="call-arg,var-annotated"

import numpy as np
from numba import cuda

from fvo_ros.training.scenes import rays
from fvo_ros.training.scenes.rays import Array
from fvo_ros.training.scenes.records import TILE
from fvo_ros.training.scenes.world import Job

vars(np).setdefault("row_stack", np.vstack)  # NumPy 2.5 drops this name, and numba-cuda 0.30 cannot compile without it


@cuda.jit(fastmath=True)
def cull(shots: Array, solids: Array, path: Array, lists: Array, rows: int) -> None:
    tx, ty, n = cuda.grid(3)
    if ty < lists.shape[1] and tx < lists.shape[2]:
        rays.cull(shots, solids, path, lists, rows, n, ty, tx)


@cuda.jit(fastmath=True)
def radiance(shots: Array, solids: Array, path: Array, lists: Array, bank: Array, images: Array) -> None:
    x, y, n = cuda.grid(3)
    if y < images.shape[1] and x < images.shape[2]:
        rays.radiance(shots, solids, path, lists, bank, images, n, y, x)


@cuda.jit(fastmath=True)
def truth(shots: Array, solids: Array, path: Array, lists: Array, cell: int, maps: Array) -> None:
    col, row, n = cuda.grid(3)
    if row < maps.shape[2] and col < maps.shape[3]:
        rays.truth(shots, solids, path, lists, cell, maps, n, row, col)


def launch(job: Job, lists: Array, bank: Array, images: Array, maps: Array, cell: int) -> None:
    """Fills what cpu.render returns. The arrays are on the device; CUDA tensors will do."""

    def over(rows: int, columns: int) -> tuple:
        return (-(-columns // TILE), -(-rows // TILE), len(job.shots)), (TILE, TILE, 1)

    scene = (*(cuda.to_device(array) for array in job), lists)
    cull[over(*lists.shape[1:3])](*scene, images.shape[1])
    radiance[over(*images.shape[1:])](*scene, bank, images)
    truth[over(*maps.shape[2:])](*scene, cell, maps)
