"""Fuses overlapping windows into one trajectory, in constant time and memory."""

import numpy as np

from fvo_ros.geometry import frechet_mean, rigid
from fvo_ros.model.spec import PAIRS, WindowEstimate


class Fuser:
    """Keeps every estimate of the last seven pairs, and their confidence-weighted means."""

    def __init__(self) -> None:
        # Indexed by pair, oldest first, then by window; a weight of zero marks an empty place.
        self._rotations = np.tile(np.eye(3), (PAIRS, PAIRS, 1, 1))
        self._translations = np.zeros((PAIRS, PAIRS, 3))
        self._weights = np.zeros((PAIRS, PAIRS, 2))
        self._windows = 0
        self.motions = np.tile(np.eye(4), (PAIRS, 1, 1))

    def add(self, window: WindowEstimate, advance: int = 1) -> None:
        """Take a window that ends `advance` pairs after the last. The oldest `advance` motions leave, final.

        The window is unbatched, with true rotations and translations in metres.
        """
        kept = PAIRS - advance
        for store in self._rotations, self._translations, self._weights:
            store[:kept] = store[advance:]
        self._weights[kept:] = 0
        self._rotations[kept:] = window.rotation[kept:, None]
        place = self._windows % PAIRS
        self._windows += 1
        self._rotations[:, place], self._translations[:, place] = window.rotation, window.translation
        self._weights[:, place, 0], self._weights[:, place, 1] = 1 / window.rotation_error, 1 / window.translation_error

        shares = self._weights / self._weights.sum(1, keepdims=True)
        rotations = frechet_mean(self._rotations, shares[..., 0], start=window.rotation)
        self.motions = rigid(rotations, (shares[:, None, :, 1] @ self._translations)[:, 0])
