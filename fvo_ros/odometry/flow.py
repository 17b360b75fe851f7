"""A matching model's flow, as a measurement."""

import math
from functools import cached_property

import numpy as np

from fvo_ros.model.spec import SIZE

CELLS = 28
_AXIS = (np.arange(CELLS, dtype=np.float32) + 0.5) * (SIZE / CELLS) - 0.5
CENTRES = np.stack([np.tile(_AXIS, CELLS), np.repeat(_AXIS, CELLS)])  # (2, 784) pixels, x first

# The encoder learnt its sigmas on rendered images, which have no lens errors. These are added to them.
_NOISE_PIXELS = 0.03
_NOISE_SHARE = 0.01


def median(values: np.ndarray) -> float:
    """A tenth of np.median's cost on an array this small."""
    return float(np.partition(values, values.size // 2)[values.size // 2])


class Flow:
    """Where each cell of a frame lies in the key frame. Arrays have the cells last."""

    def __init__(self, motion: np.ndarray, visible: np.ndarray | None) -> None:
        """motion: (5, 28, 28) from the encoder. visible: the preprocessor's mask."""
        motion = motion.reshape(5, -1).astype(np.float32)
        self.shift, sigma, correlation = motion[:2], np.exp(motion[2:4]), motion[4]
        self.target = CENTRES + self.shift
        self.length = np.hypot(*self.shift)
        self.sigma = (sigma[0] + sigma[1]) / 2
        self.seen = np.ones(CELLS**2, bool) if visible is None else _unmasked(visible, CENTRES)
        self.usable = ((self.target > 1) & (self.target < SIZE - 2)).all(0) & self.seen
        if visible is not None:
            self.usable &= _unmasked(visible, self.target)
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

    @cached_property
    def share_at_rest(self) -> float:
        """By area: weighing by confidence would let a robot's own sharp, unmoving body outvote the world."""
        matched = self.seen & (self.sigma < 0.5)
        at_rest = self.length < np.clip(2 * self.sigma, 0.05, 0.15)
        return float((matched & at_rest).sum() / max(matched.sum(), CELLS**2 / 8))


def _unmasked(visible: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    x, y = np.clip(np.nan_to_num(pixels), 0, SIZE - 1).astype(int)
    return visible[y, x] > 0.99
