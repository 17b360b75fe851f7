"""Runs the ray caster on every CPU core. The first use compiles it, and numba keeps the result on disk."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from fvo_ros.training.scenes import rays
from fvo_ros.training.scenes.world import Job

# Nothing in it allocates, so numba's reference counting (_nrt) would only cost time.
_OPTIONS: dict = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy", "_nrt": False}
_band = njit(**_OPTIONS)(rays.band)


def render(job: Job, bank: np.ndarray, height: int, width: int, cell: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Radiance (shots, height, width), and flow x, y and inverse depth (shots, 3, height / cell, width / cell).

    A cell of 0 leaves the second empty.
    """
    lists = np.empty(job.lists_shape(height, width), np.int16)
    images = np.empty((len(lists), height, width), np.float32)
    maps = np.empty((len(lists), 3, cell and height // cell, cell and width // cell), np.float32)

    def band(at: tuple[int, ...]) -> None:
        _band(*job, lists, bank, images, maps, max(cell, 1), *at)

    # Plain threads, since numba's own pool clashes with PyTorch's OpenMP and with fork.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(band, np.ndindex(*lists.shape[:2])))
    return images, maps
