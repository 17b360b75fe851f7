"""Corrects a pair's motion by the flow's geometry: one Kalman update of fixed size, in closed form.

A cell's flow gives two residuals. The one across its epipolar line says nothing of depth. The one along it compares
the cell with the depth that the key frame had there, which is what carries the scale. Each cell's own depth is
eliminated, which leaves 24 unknowns: the motion (6), the change of rolling-shutter skew (6), and the scene's modes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.geometry import rigid, skew, so3_exp, so3_log
from fvo_ros.model.spec import SIZE
from fvo_ros.odometry.flow import CENTRES, Flow, median
from fvo_ros.odometry.scene import FOCAL, MODES, NEAREST, READOUT, SKEW, UNIT, VALUES, Depths, Scene

_UNKNOWNS = 12 + MODES
_Z = slice(12, None)
_F32 = np.float32

_INDEPENDENCE = 0.02  # neighbouring cells err together, so 784 of them count as this share
_DEPTH_TRUST = 0.6  # a frame's noise enters two pairs
_OUTLIER = 16.0  # the squared residual, in sigmas, that halves a cell's weight
JOLT = np.repeat([1.0, 2.0], 3)  # how far a twist may wander in a second: scene depths/s, rad/s
_STRAY = 12.0  # the squared misfit beyond which a cell moves on its own, and is mistrusted in the next frames too


class Prior(NamedTuple):
    """What is expected of the motion since the key frame, before its flow is looked at."""

    motion: np.ndarray  # 4 x 4
    covariance: np.ndarray  # 6 x 6, in the key frame's axes
    seconds: float
    longest: float = 1.0  # the longest translation that could have made this flow
    focal: tuple[float, float] | None = None  # a reading of Scene.values[FOCAL], and its sigma


class Optics(NamedTuple):
    camera: Camera  # of the model's input
    scan: np.ndarray  # the direction in that image in which the sensor's rows are read


class _Linear(NamedTuple):
    """The residuals about one motion. Pairs of rows are across, then along, the epipolar line."""

    residual: np.ndarray  # (2, 784), in sigmas
    jacobian: np.ndarray  # (unknowns, 2, 784)
    weight: np.ndarray  # (2, 784)
    depths: Depths  # of this frame's cells, with the change per unknown as modes
    loose: np.ndarray  # the variance of the residual along the line
    grip: float  # the share whose depth was known


def _linearise(flow: Flow, scene: Scene, known: Depths, optics: Optics, motion: np.ndarray) -> _Linear:
    camera, shutter = optics.camera, scene.values[SKEW].astype(_F32)
    rotation, step = motion[:3, :3].astype(_F32), motion[:3, 3].astype(_F32)
    focal = np.array([[camera.fx], [camera.fy]], _F32) * _F32(np.exp(scene.values[FOCAL]))
    centre = np.array([[camera.cx], [camera.cy]], _F32)
    row, key_row = (optics.scan @ (pixels - (SIZE - 1) / 2) / SIZE for pixels in (CENTRES, flow.target))
    delay = row - key_row

    # A cell at inverse depth d lies along ray + shift * d from the key frame.
    ray = rotation[:, :2] @ ((CENTRES - centre) / focal) + rotation[:, 2:]
    ray += delay * (skew(shutter[3:]).astype(_F32) @ ray)
    shift = step[:, None] + shutter[:3, None] * delay
    nearer = 1 / np.maximum(1 - known.mean * step[2], 0.3)
    expected, slope = known.mean * ray[2] * nearer, ray[2] * nearer * nearer
    variance = known.variance * slope * slope

    point = ray + shift * expected
    reach = 1 / np.maximum(point[2], 0.1)
    seen = point[:2] * reach
    xx, yx, yy = flow.whitening[0] * focal[0], flow.whitening[1] * focal[0], flow.whitening[2] * focal[1]
    line = (shift[:2] - seen * shift[2]) * reach
    cos, sin = xx * line[0], yx * line[0] + yy * line[1]
    lever = np.hypot(cos, sin) + _F32(1e-12)  # sigmas of flow per unit of inverse depth
    cos, sin = np.where(lever > 1e-9, cos / lever, _F32(1)), sin / lever
    per_x, per_y = np.stack([cos * yx - sin * xx, cos * xx + sin * yx]), np.stack([cos, sin]) * yy
    error = (flow.target - centre) / focal - seen
    residual = per_x * error[0] + per_y * error[1]

    loose = 1 + lever * lever * variance
    squared = residual * residual
    squared[1] /= loose
    # While the motion is far off, every cell would count as an outlier.
    weight = flow.usable / (1 + squared / _F32(max(_OUTLIER, 4 * median(squared.sum(0)))))
    # A surprise along the line loosens the cell's depth; one across it loosens the flow.
    variance = np.minimum(variance / np.sqrt(np.maximum(weight[1], 1e-3)), 1)
    grip = float(flow.share @ (variance < 0.04))
    variance = 1 / (1 / variance + _DEPTH_TRUST * lever * lever * weight[0])
    gain = _DEPTH_TRUST * variance * lever * weight[0]
    depth = np.clip(expected + gain * residual[1], 0, NEAREST)

    point = ray + shift * depth
    reach = 1 / np.maximum(point[2], 0.1)
    x, y = per_x * reach, per_y * reach
    z = -(x * point[0] + y * point[1]) * reach
    jacobian = np.empty((_UNKNOWNS, *residual.shape), _F32)
    jacobian[:3] = x * depth, y * depth, z * depth
    jacobian[3:6] = ray[1] * z - ray[2] * y, ray[2] * x - ray[0] * z, ray[0] * y - ray[1] * x
    jacobian[6:12] = jacobian[:6] * row
    aside = ray - rotation[:, 2:]
    zoom = -(x * aside[0] + y * aside[1] + z * (aside[2] + point[2]))
    by_value = np.concatenate([jacobian[:6] * delay, zoom[None]]).reshape(FOCAL + 1, -1)
    jacobian[_Z] = (scene.modes[: FOCAL + 1].T.astype(_F32) @ by_value).reshape(MODES, 2, -1)
    carried = np.zeros((_UNKNOWNS, depth.size), _F32)
    carried[2], carried[_Z] = expected * known.mean * nearer, known.modes * slope
    jacobian[:, 1] += lever * carried

    weight[1] *= weight[0] / loose
    weight *= (1 - known.stray) ** 4
    depths = Depths(depth, variance, carried - gain * jacobian[:, 1], known.stray)
    return _Linear(residual, jacobian, weight * _INDEPENDENCE, depths, loose, grip)


def _believed(scene: Scene, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """The information matrix and vector of the unknowns, without the flow."""
    readout = abs(scene.values[READOUT]) + scene.sigma(READOUT) + 1e-5
    jolt = JOLT * np.sqrt(prior.seconds)
    information = np.diag(np.concatenate([np.zeros(6), (readout * jolt) ** -2, np.ones(MODES)]))
    information[:6, :6] = np.linalg.inv(prior.covariance)

    # The key frame's skew is the readout time by the twist there, which lies between those before and after it.
    twist, doubt = _twist(prior.motion, prior.seconds), jolt
    if scene.twist is not None:
        change = np.linalg.norm((twist - scene.twist).reshape(2, 3), axis=1)
        doubt = np.hypot(np.repeat(change, 3), 0.3 * jolt)
        twist = (twist * scene.seconds + scene.twist * prior.seconds) / (scene.seconds + prior.seconds)
    sigma = 0.5 * readout * doubt
    rows = (scene.modes[SKEW] - twist[:, None] * scene.modes[READOUT]) / sigma[:, None]
    residual = (twist * scene.values[READOUT] - scene.values[SKEW]) / sigma
    if prior.focal:
        rows = np.vstack([rows, scene.modes[FOCAL] / prior.focal[1]])
        residual = np.append(residual, (prior.focal[0] - scene.values[FOCAL]) / prior.focal[1])
    information[_Z, _Z] += rows.T @ rows
    return information, np.concatenate([np.zeros(12), rows.T @ residual])


def _twist(motion: np.ndarray, seconds: float) -> np.ndarray:
    return np.concatenate([motion[:3, 3], so3_log(motion[:3, :3])]) / seconds


@dataclass(frozen=True)
class Correction:
    motion: np.ndarray  # since the key frame, in its unit
    covariance: np.ndarray  # 6 x 6
    fit: float  # the share of the view that agrees with it
    grip: float  # the share whose depth was known
    _change: np.ndarray
    _root: np.ndarray  # the unknowns' error is _root @ unit normals
    _depths: Depths

    def next_scene(self, scene: Scene, flow: Flow, seconds: float) -> tuple[Scene, float, float]:
        """For this frame as the key: its scene, the factor into its unit, and log(that unit / the last, in metres)."""
        by_unknown = np.zeros((VALUES, _UNKNOWNS))
        by_unknown[:, _Z], by_unknown[SKEW, 6:12] = scene.modes, np.eye(6)
        values = scene.values + by_unknown @ self._change
        depth = np.clip(self._depths.mean + self._change.astype(_F32) @ self._depths.modes, 0, NEAREST)
        factor = max(float(flow.share @ depth), 0.1)
        depth, modes = depth / factor, self._root.T.astype(_F32) @ self._depths.modes / factor
        # An error common to all depths is an error of the unit.
        common = modes @ flow.share
        value_modes = by_unknown @ self._root
        value_modes[UNIT] -= common
        values[:3] *= factor
        value_modes[:3] *= factor
        growth, values[UNIT] = values[UNIT] - np.log(factor), 0
        depths = Depths(depth, self._depths.variance / factor**2, modes - common[:, None] * depth, self._depths.stray)
        twist = _twist(self.motion, seconds) * np.repeat([factor, 1], 3)
        return Scene.compressed(values, value_modes, depths).moving(twist, seconds), factor, growth


def _bounded(motion: np.ndarray, longest: float) -> np.ndarray:
    """Any long step would fit a small flow if the whole scene were taken to be far away."""
    length = np.linalg.norm(motion[:3, 3])
    return motion if length <= longest else rigid(motion[:3, :3], motion[:3, 3] * (longest / length))


def correct(flow: Flow, scene: Scene, optics: Optics, prior: Prior, rough: bool) -> Correction:
    """One pass serves when the prior is the decoder's.

    A rough one may even point the wrong way, which would make every depth look infinite. So the first of four passes
    then starts from no translation, where the cells keep the depths that they had.
    """
    known, (believed, pull) = scene.seen_through(flow), _believed(scene, prior)
    motion = _bounded(prior.motion, 0 if rough else prior.longest)
    offset = np.r_[motion[:3, 3] - prior.motion[:3, 3], 0, 0, 0]
    for _ in range(4 if rough else 1):
        linear = _linearise(flow, scene, known, optics, motion)
        jacobian = linear.jacobian.reshape(_UNKNOWNS, -1).astype(float)
        weighted = jacobian * linear.weight.ravel()
        root = np.linalg.inv(np.linalg.cholesky(weighted @ jacobian.T + believed)).T
        change = root @ (root.T @ (weighted @ linear.residual.ravel() + pull - believed[:, :6] @ offset))
        offset = offset + change[:6]
        motion = _bounded(rigid(so3_exp(change[3:6]) @ motion[:3, :3], motion[:3, 3] + change[:3]), prior.longest)
    if not np.isfinite(change).all():
        raise np.linalg.LinAlgError("the correction is not finite")
    across, along = linear.residual - (change @ jacobian).reshape(2, -1)
    misfit = across * across + along * along / linear.loose
    strays = misfit > max(_STRAY, 4 * median(misfit))
    depths = linear.depths._replace(stray=known.stray + 0.4 * (strays * flow.usable - known.stray))
    fit = float(flow.share @ ((misfit < _STRAY) | ~flow.usable))
    return Correction(motion, root[:6] @ root[:6].T, fit, linear.grip, change, root, depths)
