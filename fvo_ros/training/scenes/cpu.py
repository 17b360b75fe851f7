"""Runs the ray caster on every CPU core. The first use compiles it, and numba keeps the result on disk."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from fvo_ros.training.scenes import rays
from fvo_ros.training.scenes.records import TILE


# Nothing here allocates, so numba's reference counting (_nrt) would only cost time.
@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False)
def _band(
    shots: np.ndarray,
    solids: np.ndarray,
    path: np.ndarray,
    lists: np.ndarray,
    bank: np.ndarray,
    images: np.ndarray,
    truth: np.ndarray,
    cell: int,
    n: int,
    ty: int,
) -> None:
    """One row of tiles."""
    _, height, width = images.shape
    for tx in range(lists.shape[2]):
        rays.cull(shots, solids, path, lists, height, n, ty, tx)
        for y in range(ty * TILE, min(ty * TILE + TILE, height)):
            for x in range(tx * TILE, min(tx * TILE + TILE, width)):
                rays.radiance(shots, solids, path, lists, bank, images, n, y, x)
    for row in range(ty * TILE // cell, min((ty + 1) * TILE // cell, truth.shape[2])):
        for col in range(truth.shape[3]):
            rays.truth(shots, solids, path, lists, cell, truth, n, row, col)


def launch(
    shots: np.ndarray,
    solids: np.ndarray,
    path: np.ndarray,
    lists: np.ndarray,
    bank: np.ndarray,
    images: np.ndarray,
    truth: np.ndarray,
    cell: int,
) -> None:
    def band(at: tuple[int, ...]) -> None:
        _band(shots, solids, path, lists, bank, images, truth, cell, *at)

    # Plain threads, since numba's own pool clashes with PyTorch's OpenMP and with fork.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(band, np.ndindex(*lists.shape[:2])))
