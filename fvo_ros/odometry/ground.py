"""Finds the ground in the carried depths, for the mounts and narrow strips of floor that the decoder misreads."""

import math

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.model.spec import PAIRS
from fvo_ros.odometry.flow import CELLS
from fvo_ros.odometry.focal import settled
from fvo_ros.odometry.scene import Scene
from fvo_ros.odometry.sighting import Reading
from fvo_ros.odometry.vertical import Vertical

_TRUSTED = 0.03  # the decoder's expected error up to which it is as good; beyond, its bias outgrows that error
_TRUSTED_ASIDE = 0.012  # the same for a camera that does not look where it goes, which it has seldom seen
_STEEP = math.sin(math.radians(82))
_STEP, _FORGET = 0.2, 0.01  # a plane this share nearer than the ground was, and more with each key, is furniture

_BELOW = 0.05  # the least slope of a ray that is to meet the ground
_TILT = 0.005  # sigma in radians between the ground ahead and that under the wheels
_ROUGH, _UNEVEN = 0.02, 0.03  # sigmas of the log height: a cell's own, and what all share
_LOG_HEIGHTS = np.linspace(-4.5, 0.5, 126, dtype=np.float32)[:, None]  # in scene depths
_SHARP, _SUPPORT = 0.03, 4.0  # a cell of this sigma has one vote, and a plane needs so many
_INDEPENDENCE = 0.02  # neighbouring cells err together


class Ground:
    def __init__(self) -> None:
        self._vertical, self._keys = Vertical(), 0
        self.steep = False  # the camera looks all but straight down
        self._longest = math.inf  # the most metres per unit that the true ground could give, as a log

    def watch(self, motion: np.ndarray, growth: float) -> None:
        self._vertical.watch(motion)
        self._keys, self._longest = self._keys + 1, self._longest + growth + _FORGET

    def improved(
        self, told: Reading, scene: Scene, usable: np.ndarray, camera: Camera, height: float
    ) -> Reading | None:
        """The decoder's reading weighed with the ground's, if it is unsure and the ground is found."""
        trusted = _TRUSTED if self._vertical.ahead else _TRUSTED_ASIDE
        if told.error < trusted:
            self._longest, self.steep = told.log_metres + _STEP, False
            return None
        vertical = None
        if self._keys >= PAIRS and settled(scene):
            vertical = self._vertical.axes() or self._vertical.axes(scene.normal(camera))
        self.steep = bool(vertical and vertical[0][0, 2] > _STEEP)
        found = vertical and find_ground(scene, usable, camera, *vertical)
        if not found or (log := math.log(height) - found[0]) > self._longest:
            return None
        self._longest, error = log + _STEP, found[1]
        # The decoder's error is taken as its own cubed over `trusted` squared.
        share = 1 / (1 + (error * trusted**2 / told.error**3) ** 2)
        return Reading(told.log_metres + share * (log - told.log_metres), min(error * math.sqrt(share), told.error))


def find_ground(
    scene: Scene, usable: np.ndarray, camera: Camera, axes: np.ndarray, lean: np.ndarray
) -> tuple[float, float] | None:
    """The log of the camera's height in the scene's unit, and its sigma. `axes` and `lean` are a Vertical's."""
    (mean, variance), rays = scene.inverse_depths(), axes @ scene.rays(camera)
    cells = usable & (rays[0] > _BELOW) & scene.known(0.3)
    log_slopes = np.log(np.maximum(rays[0], _BELOW))
    logs = log_slopes - np.log(mean + 1e-6)
    level = _level(cells, logs, log_slopes)[cells]
    logs, rays, own = logs[cells], rays[:, cells], variance[cells] / mean[cells] ** 2 + _ROUGH**2
    sigma = np.sqrt(own + (_TILT / rays[0]) ** 2)
    votes = level * _SHARP / sigma

    # Nothing lies under the ground, so a table's top loses to the floor that is seen around it.
    z = (logs.astype(np.float32) - _LOG_HEIGHTS) / sigma.astype(np.float32)
    scores = _bell(z) @ votes - 0.5 * (z > 3).sum(1)
    if scores.max() < _SUPPORT:
        return None

    # Then the plane may lean, as far as the way down is unsure.
    plane = np.array([_LOG_HEIGHTS[scores.argmax(), 0], 0, 0])
    jacobian, prior = np.vstack([np.ones(len(logs)), rays[1:] / rays[0]]), np.diag([1e-6, *1 / (lean + _TILT**2)])
    for _ in range(3):
        z = (logs - plane @ jacobian) / sigma
        weighted = jacobian * (level * _bell(z) * _INDEPENDENCE / own)
        covariance = np.linalg.inv(weighted @ jacobian.T + prior)
        plane = covariance @ (weighted @ logs)
    if _bell(z) @ votes - (z > 3).sum() < _SUPPORT:
        return None
    return float(plane[0]), math.sqrt(covariance[0, 0] + _UNEVEN**2)


def _bell(z: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(z * z, 50) / 2)  # capped, since denormal numbers are slow


def _level(cells: np.ndarray, log_heights: np.ndarray, log_slopes: np.ndarray) -> np.ndarray:
    """The cells that are as low as the one above or below. Any one row of a wall has a single height too."""
    rise, as_wall = (np.abs(x[CELLS:] - x[:-CELLS]) for x in (log_heights, log_slopes))
    pairs = cells[CELLS:] & cells[:-CELLS] & (rise < np.maximum(0.6 * as_wall, 0.01))
    level = np.zeros_like(cells)
    level[CELLS:] = pairs
    level[:-CELLS] |= pairs
    return level
