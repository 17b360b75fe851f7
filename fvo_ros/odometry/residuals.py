"""How far a flow is from what a motion would give, and how that changes with each unknown.

A cell's flow gives two residuals. The one across its epipolar line says nothing of depth. The one along it compares
the cell with the depth that the key frame had there, which is what carries the scale. Each cell's own depth is
eliminated, which leaves 24 unknowns: the motion (6), the change of rolling-shutter skew (6), and the scene's modes.
"""

from typing import NamedTuple

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.geometry import skew
from fvo_ros.model.spec import SIZE
from fvo_ros.odometry.flow import CENTRES, Flow, median
from fvo_ros.odometry.scene import FOCAL, MODES, SKEW, Scene, within_range

UNKNOWNS = 12 + MODES
SCENE = slice(12, None)
_F32 = np.float32

_INDEPENDENCE = 0.012  # neighbouring cells err together, so 784 of them count as this share
_DEPTH_TRUST = 0.6  # a frame's noise enters two pairs
_OUTLIER = 16.0  # the squared residual, in sigmas, that halves a cell's weight


class Optics(NamedTuple):
    camera: Camera  # of the model's input
    scan: np.ndarray  # the direction in that image in which the sensor's rows are read


class Linear(NamedTuple):
    """The residuals about one motion. Pairs of rows are across, then along, the epipolar line."""

    residual: np.ndarray  # (2, 784), in sigmas
    jacobian: np.ndarray  # (unknowns, 2, 784)
    weight: np.ndarray  # (2, 784)
    loose: np.ndarray  # the variance of the residual along the line
    # This frame's inverse depths.
    depth: np.ndarray
    variance: np.ndarray
    carried_variance: np.ndarray  # before the flow had its say
    carried: np.ndarray  # (1 + modes, 784): the change with the forward step and the modes, likewise
    gain: np.ndarray  # the change per sigma along the line

    def depth_modes(self) -> np.ndarray:
        """(unknowns, 784): the change of the depths with each unknown."""
        modes = -self.gain * self.jacobian[:, 1]
        modes[2] += self.carried[0]
        modes[SCENE] += self.carried[1:]
        return modes


class Residuals:
    """Of one flow. What no motion changes is worked out once."""

    def __init__(self, flow: Flow, scene: Scene, optics: Optics) -> None:
        camera, shutter = optics.camera, scene.values[SKEW].astype(_F32)
        focal = np.array([[camera.fx], [camera.fy]], _F32) * _F32(np.exp(scene.values[FOCAL]))
        centre = np.array([[camera.cx], [camera.cy]], _F32)
        self.flow, self.scene, self.known = flow, scene, scene.seen_through(flow)
        self._cells, self._target = (CENTRES - centre) / focal, (flow.target - centre) / focal
        self._row = optics.scan @ (CENTRES - (SIZE - 1) / 2) / SIZE
        self._delay = optics.scan @ flow.shift / -SIZE
        self._twisted, self._slid = skew(shutter[3:]).astype(_F32), shutter[:3, None] * self._delay
        self._whitening = flow.whitening[0] * focal[0], flow.whitening[1] * focal[0], flow.whitening[2] * focal[1]
        self._usable = flow.usable.astype(_F32)
        self._trust = np.square(np.square(1 - self.known.stray)) * _INDEPENDENCE
        self._value_modes = scene.modes[: FOCAL + 1].T.astype(_F32)

    def about(self, motion: np.ndarray) -> Linear:
        known, delay, (xx, yx, yy), motion = self.known, self._delay, self._whitening, motion.astype(_F32)
        ahead = motion[:3, 2:3]

        # A cell at inverse depth d lies along ray + shift * d from the key frame.
        ray = motion[:3, :2] @ self._cells + ahead
        ray += delay * (self._twisted @ ray)
        shift = motion[:3, 3:] + self._slid
        nearer = 1 / np.maximum(1 - known.mean * motion[2, 3], 0.3)
        slope = ray[2] * nearer
        expected = known.mean * slope
        slope *= nearer
        variance = known.variance * slope * slope

        point = ray + shift * expected
        reach = 1 / np.maximum(point[2], 0.1)
        seen = point[:2] * reach
        line = (shift[:2] - seen * shift[2]) * reach
        cos, sin = xx * line[0], yx * line[0] + yy * line[1]
        lever = np.sqrt(cos * cos + sin * sin) + _F32(1e-12)  # sigmas of flow per unit of inverse depth
        cos, sin = np.where(lever > 1e-9, cos / lever, _F32(1)), sin / lever
        per_x, per_y = np.array([cos * yx - sin * xx, cos * xx + sin * yx]), np.array([cos, sin]) * yy
        error = self._target - seen
        residual = per_x * error[0] + per_y * error[1]

        loose = 1 + lever * lever * variance
        squared = residual * residual
        squared[1] /= loose
        # While the motion is far off, every cell would count as an outlier.
        weight = self._usable / (1 + squared / max(_OUTLIER, 4 * median(squared[0] + squared[1])))
        # A surprise along the line loosens the cell's depth; one across it loosens the flow.
        carried_variance = np.minimum(variance / np.sqrt(np.maximum(weight[1], 1e-3)), 1)
        gain = _DEPTH_TRUST * lever * weight[0]
        variance = 1 / (1 / carried_variance + gain * lever)
        gain *= variance
        depth = within_range(expected + gain * residual[1])
        weight[1] *= weight[0] / loose

        point = ray + shift * depth
        reach = 1 / np.maximum(point[2], 0.1)
        x, y = per_x * reach, per_y * reach
        z = -(x * point[0] + y * point[1]) * reach
        jacobian = np.empty((UNKNOWNS, *residual.shape), _F32)
        jacobian[0], jacobian[1], jacobian[2] = x * depth, y * depth, z * depth
        jacobian[3], jacobian[4], jacobian[5] = (
            ray[1] * z - ray[2] * y,
            ray[2] * x - ray[0] * z,
            ray[0] * y - ray[1] * x,
        )
        np.multiply(jacobian[:6], self._row, out=jacobian[6:12])
        aside = ray - ahead
        zoom = -(x * aside[0] + y * aside[1] + z * (aside[2] + point[2]))
        by_value = np.concatenate([jacobian[:6] * delay, zoom[None]]).reshape(FOCAL + 1, -1)
        np.matmul(self._value_modes, by_value, out=jacobian[SCENE].reshape(MODES, -1))
        carried = np.concatenate([(expected * known.mean * nearer)[None], known.modes * slope])
        jacobian[2, 1] += lever * carried[0]
        jacobian[SCENE, 1] += lever * carried[1:]
        return Linear(residual, jacobian, weight * self._trust, loose, depth, variance, carried_variance, carried, gain)
