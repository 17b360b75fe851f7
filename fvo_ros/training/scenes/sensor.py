"""From radiance to 8-bit pixels."""

from typing import Any, NamedTuple

import numpy as np


class Sensor(NamedTuple):
    """Each field is a number, or an array that broadcasts over (..., height, width)."""

    gain: Any
    vignette: Any  # the light lost at the middle of each edge
    gamma: Any
    softness: Any  # 1 is a 3 x 3 box blur; below 0 sharpens
    noise: Any  # the standard deviation, where white is 1

    def develop(self, radiance: Any, off_axis: Any, normal: Any) -> Any:
        """Whole numbers from 0 to 255, as floats. Works on NumPy arrays and on tensors.

        off_axis: each pixel's squared distance from the centre, 1 at the middle of each edge. normal: unit noise.
        """
        tone = (radiance * self.gain * (1 - self.vignette * off_axis)).clip(1e-5, 1) ** self.gamma
        rows = tone[..., :-2, :] + tone[..., 1:-1, :] + tone[..., 2:, :]
        soft = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
        tone[..., 1:-1, 1:-1] += (soft - tone[..., 1:-1, 1:-1]) * self.softness
        return ((tone + normal * self.noise).clip(0, 1) * 255).round()


def off_axis(height: int, width: int) -> np.ndarray:
    return (np.linspace(-1, 1, height)[:, None] ** 2 + np.linspace(-1, 1, width) ** 2).astype(np.float32)
