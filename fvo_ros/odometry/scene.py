"""What is carried from one key frame to the next: a depth for each cell, and what has been learnt of the camera.

Lengths are in units of the key frame's scene depth, so inverse depths average 1. Errors that many cells share, such
as a turn mistaken for a sidestep, are kept as a few modes: each value is its mean plus modes @ z, for one vector z
of unit normals. Without them the first wrong guess would be locked in for good.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.model.spec import SIZE
from fvo_ros.odometry.flow import CELLS, CENTRES, Flow, quantile

MODES = 12
# Rows of `Scene.values`.
SKEW = slice(0, 6)  # the twist made while the rolling shutter reads the key frame out
FOCAL = 6  # log(true focal length / the camera's)
READOUT = 7  # seconds from the first row to the last
UNIT = 8  # log of the error in the unit's length; passed on to the scale at each step, and so always zero
VALUES = 9

_NEAREST = 8.0  # the largest inverse depth; the cell that a camera drives at would otherwise reach infinity
_FAR = 0.4  # an inverse depth
_FLAT = 0.08  # share by which depths may lie off a plane
_ROUGHNESS = 0.02  # share of an inverse depth that is lost in moving it to the next frame's cells
_EDGES = 0.3  # and share of the variance between the cells that it is drawn from


def within_range(inverse_depths: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(inverse_depths, 0), _NEAREST)  # a third of np.clip's cost


class Depths(NamedTuple):
    """Inverse depths, cells last."""

    mean: np.ndarray
    variance: np.ndarray  # of each cell alone; 1 is unknown
    modes: np.ndarray  # (MODES or more, 784)
    stray: np.ndarray  # from 0 to 1: how often of late the cell moved otherwise than the world


@dataclass(frozen=True)
class Scene:
    values: np.ndarray  # (VALUES,)
    modes: np.ndarray  # (VALUES, MODES)
    maps: np.ndarray | None = None  # (28, 28, 4 + MODES): mean, its square, variance, stray, modes
    twist: np.ndarray | None = None  # of the pair that ended at the key frame
    seconds: float = 0.0  # and its duration

    @classmethod
    def unknown(cls, focal_sigma: float, log_focal: float = 0.0) -> "Scene":
        values = np.array([0.0] * 6 + [log_focal, 0.015, 0])
        return cls(values, np.eye(VALUES, MODES) * np.array([0.03] * 6 + [focal_sigma, 0.015, 0])[:, None])

    @classmethod
    def compressed(cls, values: np.ndarray, modes: np.ndarray, depths: Depths) -> "Scene":
        """Keep the modes that the camera's values need, and then those that move the depths most."""
        spread = (depths.modes / depths.variance) @ depths.modes.T
        needed = modes[:UNIT] / np.linalg.norm(modes[:UNIT], axis=1, keepdims=True)
        keep = np.linalg.eigh(spread / (np.trace(spread) + 1e-12) + 100 * needed.T @ needed)[1][:, -MODES:]
        maps = np.vstack([depths.mean, depths.mean**2, depths.variance, depths.stray, keep.T @ depths.modes])
        return cls(values, modes @ keep, np.ascontiguousarray(maps.T, np.float32).reshape(CELLS, CELLS, -1))

    def sigma(self, row: int) -> float:
        return float(np.linalg.norm(self.modes[row]))

    def inverse_depths(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's mean and variance."""
        if self.maps is None:
            return np.ones(CELLS**2), np.ones(CELLS**2)
        return self.maps[..., 0].ravel(), self.maps[..., 2].ravel()

    def rays(self, camera: Camera) -> np.ndarray:
        """(3, 784): each cell's point at a depth of 1."""
        focal = np.array([[camera.fx], [camera.fy]]) * np.exp(self.values[FOCAL])
        return np.vstack([(CENTRES - [[camera.cx], [camera.cy]]) / focal, np.ones(CELLS**2)])

    def known(self, share: float) -> np.ndarray:
        """The cells whose depth is known within this share."""
        mean, variance = self.inverse_depths()
        return variance < (share * mean) ** 2

    def near(self) -> np.ndarray:
        """The cells whose depth is known within a fifth, and is not far beyond the view's."""
        return self.known(0.2) & (self.inverse_depths()[0] > _FAR)

    def flat(self) -> bool:
        """Whether nearly all of the view is one plane."""
        return self._plane() is not None

    def normal(self, camera: Camera) -> np.ndarray | None:
        """The direction from the camera to that plane."""
        if (plane := self._plane()) is None:
            return None
        normal = plane @ camera.matrix * np.exp(self.values[FOCAL] * np.array([1, 1, 0]))
        return normal / np.linalg.norm(normal)

    def _plane(self) -> np.ndarray | None:
        """A plane's inverse depth is linear in the pixels, with these three factors."""
        mean, known = self.inverse_depths()[0], self.known(0.3)
        if known.mean() < 0.3:
            return None
        mean, pixels = mean[known], np.vstack([CENTRES, np.ones(CELLS**2)])[:, known]
        plane = np.linalg.solve(pixels @ pixels.T, pixels @ mean)
        return plane if quantile(np.abs(plane @ pixels / mean - 1), 0.8) < _FLAT else None

    def emptied(self) -> "Scene":
        """For a new window: the camera is known, the view is not."""
        fresh = Scene.unknown(self.sigma(FOCAL), self.values[FOCAL])
        fresh.values[READOUT], fresh.modes[READOUT, READOUT] = self.values[READOUT], self.sigma(READOUT)
        return fresh

    def moving(self, twist: np.ndarray, seconds: float) -> "Scene":
        return replace(self, twist=twist, seconds=seconds)

    def seen_through(self, flow: Flow) -> Depths:
        """The key frame's inverse depth at each cell's target."""
        if self.maps is None:
            ones = np.ones(CELLS**2, np.float32)
            return Depths(ones, ones, np.zeros((MODES, CELLS**2), np.float32), 0 * ones)
        x, y = (flow.target[:, None] + 0.5) * (CELLS / SIZE) - 0.5
        maps = cv2.remap(self.maps, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0].T.copy()
        mean, square, variance, stray = maps[:4]
        variance = variance + _EDGES * np.maximum(square - mean * mean, 0) + (_ROUGHNESS * mean) ** 2
        variance += ~flow.usable + np.float32(1e-6)
        known = np.minimum(1 / variance, 1)  # what is unknown fades to the average
        return Depths(1 + (mean - 1) * known, variance, maps[4:] * known, stray * flow.usable)
