"""The last seven pairs as corrected. Their lengths, set beside a window's, carry the scale between the two."""

import math

import numpy as np

from fvo_ros.geometry import so3_exp, so3_log
from fvo_ros.model.spec import PAIRS, WindowEstimate
from fvo_ros.odometry.sighting import Reading

_ERROR_PER_SIGMA = np.array([1.2, 0.6])  # from the root of a summed variance to the fuser's L1 distance and angle
_DECODER = 2.0  # its weight beside the correction, whose errors on a real lens are larger than it knows
_SLOW = 0.02  # scene depths; a window that covers less than this says little of its depth


class Recent:
    """Lengths are in the newest key's unit."""

    def __init__(self) -> None:
        self._motions = np.tile(np.eye(4), (PAIRS, 1, 1))
        self._errors = np.ones((PAIRS, 2))  # of translation and rotation
        self._log_units = np.zeros(PAIRS)  # each key's own
        self.count = self.unfused = 0

    def add(self, motion: np.ndarray, covariance: np.ndarray, factor: float, growth: float) -> np.ndarray:
        """Take a pair in the old unit, with `factor` and `growth` into the new one, and return it in that."""
        for store in self._motions, self._errors, self._log_units:
            store[:-1] = store[1:]
        self._motions[-1], self._log_units[-1] = motion, growth
        self._errors[-1] = np.sqrt(covariance.diagonal().reshape(2, 3).sum(1)) * _ERROR_PER_SIGMA
        factors = np.append(np.full(PAIRS - 1, math.exp(-growth)), factor)
        self._motions[:, :3, 3] *= factors[:, None]
        self._errors[:, 0] *= factors
        self._log_units -= growth
        self.count, self.unfused = self.count + 1, self.unfused + 1
        return self._motions[-1].copy()

    def units_per_depth(self, window: WindowEstimate, ahead: int = 0) -> float:
        """For a window that ends `ahead` pairs after these."""
        shared = min(self.count, PAIRS - ahead)
        if not shared:
            return 1.0
        theirs = slice(PAIRS - ahead - shared, PAIRS - ahead)
        ours, its = _length(self._motions[-shared:, :3, 3]), _length(window.translation[theirs])
        # Where the camera has hardly moved, lengths say nothing and the two scene depths are compared instead.
        noise = window.translation_error[theirs].sum() + 1e-9
        return float((ours + noise * math.exp(self._log_units[-shared:].mean())) / (its + noise))

    def join(self, window: WindowEstimate) -> tuple[WindowEstimate, Reading]:
        """The window in this unit, with its new pairs corrected; and what it says of the unit in metres."""
        factor, new, self.unfused = self.units_per_depth(window), slice(-self.unfused, None), 0
        padding = PAIRS / min(self.count, PAIRS)
        error = window.depth_error * padding * math.hypot(1, _SLOW / (_length(window.translation) + 1e-9))
        reading = Reading(float(window.log_depth - math.log(factor)), float(error))
        window = window._replace(
            translation=window.translation * factor, translation_error=window.translation_error * factor
        )
        self._blend(window, new)
        return window, reading

    def _blend(self, window: WindowEstimate, new: slice) -> None:
        """Average the corrected pairs into the window's, in place."""
        ours = 1 / self._errors[new]
        its = _DECODER / np.stack([window.translation_error, window.rotation_error], 1)[new]
        its[-1] = 0  # the newest pair's correction began from this window
        share, rotation, step = its / (ours + its), self._motions[new, :3, :3], self._motions[new, :3, 3]
        turn = so3_log(rotation.swapaxes(1, 2) @ window.rotation[new])
        window.rotation[new] = rotation @ so3_exp(share[:, 1:] * turn)
        window.translation[new] = step + share[:, :1] * (window.translation[new] - step)
        window.translation_error[new], window.rotation_error[new] = 1 / (ours + its).T


def _length(steps: np.ndarray) -> float:
    return float(np.sqrt((steps * steps).sum(1)).sum())
