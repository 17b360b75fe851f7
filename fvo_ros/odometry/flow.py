"""A matching model's flow, as a measurement."""

import math
from functools import cached_property

import numpy as np

from fvo_ros.model.spec import SIZE

CELLS = 28
_AXIS = (np.arange(CELLS, dtype=np.float32) + 0.5) * (SIZE / CELLS) - 0.5
CENTRES = np.stack([np.tile(_AXIS, CELLS), np.repeat(_AXIS, CELLS)])  # (2, 784) pixels, x first

SHARP, UNMATCHED = 0.5, 1.0  # pixels of sigma
_SMEAR = 0.02  # and this share of the flow more: a fast view is blurred, whereas a failed match finds little flow

# The encoder learnt its sigmas on rendered images, which have no lens errors. These are added to them.
_NOISE_PIXELS = 0.03
_NOISE_SHARE = 0.01


def quantile(values: np.ndarray, share: float) -> float:
    """A tenth of np.quantile's cost on an array this small."""
    rank = int(values.size * share)
    return float(np.partition(values, rank)[rank])


def median(values: np.ndarray) -> float:
    return quantile(values, 0.5)


class Flow:
    """Where each cell of a frame lies in the key frame. Arrays have the cells last."""

    def __init__(self, motion: np.ndarray, mask: np.ndarray | None) -> None:
        """motion: (5, 28, 28) from the encoder. mask: (224, 224), true where the robot is."""
        motion = motion.reshape(5, -1).astype(np.float32)
        self.shift, sigma, correlation = motion[:2], np.exp(motion[2:4]), motion[4]
        self.target = CENTRES + self.shift
        self.length = np.hypot(*self.shift)
        self.sigma = (sigma[0] + sigma[1]) / 2
        self.seen = unmasked(mask, CENTRES)
        self.usable = ((self.target > 1) & (self.target < SIZE - 2)).all(0) & self.seen & unmasked(mask, self.target)
        self.share = self.seen / (2 * self.sigma + 0.3) ** 2  # as the decoder weighs cells in the scene's depth
        self.share /= self.share.sum()

        # The inverse of the covariance's Cholesky factor turns an error in pixels into one of unit variance.
        variance = sigma * sigma + (_NOISE_PIXELS**2 + (_NOISE_SHARE * self.length) ** 2)
        xx = 1 / np.sqrt(variance[0])
        slant = sigma[0] * sigma[1] * correlation * xx
        yy = 1 / np.sqrt(variance[1] - slant * slant)
        self.whitening = xx, -slant * xx * yy, yy

    @cached_property
    def typical_sigma(self) -> float:
        """Of the cells that lie in both frames: in a fast turn the others would outvote a good match."""
        return median(self.sigma[self.usable]) if self.usable.any() else math.inf

    @cached_property
    def typical_length(self) -> float:
        return median(self.length[self.seen])

    @property
    def matched(self) -> bool:
        return self.typical_sigma <= UNMATCHED + _SMEAR * self.typical_length

    @cached_property
    def pace(self) -> float:
        """Pixels by which the fastest quarter of the view has moved, at least."""
        return quantile(self.length[self.seen], 0.75)

    @cached_property
    def at_rest(self) -> np.ndarray:
        return self.seen & (self.sigma < SHARP) & (self.length < (2 * self.sigma).clip(0.05, 0.15))

    @cached_property
    def share_at_rest(self) -> float:
        return self.share_of_matched(self.at_rest)

    def share_of_matched(self, cells: np.ndarray) -> float:
        """By area: weighing by confidence would let a robot's own sharp, unmoving body outvote the world."""
        return int(np.count_nonzero(cells)) / max(int(np.count_nonzero(self.seen & (self.sigma < SHARP))), CELLS**2 / 8)


def unmasked(mask: np.ndarray | None, pixels: np.ndarray) -> np.ndarray:
    """Which of the (2, N) pixels show the world."""
    if mask is None:
        return np.ones(pixels.shape[1], bool)
    x, y = pixels.clip(0, SIZE - 1).astype(int)
    return ~mask[y, x]
