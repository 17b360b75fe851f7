"""The random draws that worlds and paths are made of."""

from typing import Any

import numpy as np


class Dice(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def spread(self, low: Any, high: Any, size: Any = None) -> Any:
        """Uniform in the logarithm."""
        return np.exp(self.uniform(np.log(low), np.log(high), size))

    def chance(self, probability: float, size: Any = None) -> Any:
        return self.random(size) < probability

    def sign(self, size: Any = None) -> Any:
        return 2.0 * self.chance(0.5, size) - 1

    def waves(self, times: np.ndarray, low: float, high: float) -> np.ndarray:
        """(len(times), 3): for each axis a sine of about unit size, at low to high radians a second."""
        return self.normal(size=3) * np.sin(times[:, None] * self.uniform(low, high, 3) + self.uniform(0, 2 * np.pi, 3))
