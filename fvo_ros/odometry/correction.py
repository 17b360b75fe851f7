"""Corrects a pair's motion by the flow's geometry: one Kalman update of fixed size, in closed form."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fvo_ros.geometry import rigid, so3_exp, so3_log
from fvo_ros.odometry.flow import Flow, median
from fvo_ros.odometry.residuals import SCENE, UNKNOWNS, Linear, Residuals
from fvo_ros.odometry.scene import FOCAL, MODES, READOUT, SKEW, UNIT, VALUES, Depths, Scene, within_range

_F32 = np.float32
JOLT = np.repeat([1.0, 2.0], 3)  # how far a twist may wander in a second: scene depths/s, rad/s
_STRAY = 12.0  # the squared misfit beyond which a cell moves on its own, and is mistrusted in the next frames too
_GRIP = 0.04  # the variance of an inverse depth that counts as known
_PASSES = 4  # at most; more would go on to mistake sidesteps for turns on a real lens


class Prior(NamedTuple):
    """What is expected of the motion since the key frame, before its flow is looked at."""

    motion: np.ndarray  # 4 x 4
    covariance: np.ndarray  # 6 x 6, in the key frame's axes
    seconds: float
    longest: float = 1.0  # the longest translation that could have made this flow
    focal: tuple[float, float] | None = None  # a reading of Scene.values[FOCAL], and its sigma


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
    information[SCENE, SCENE] += rows.T @ rows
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
    _linear: Linear
    _stray: np.ndarray

    def next_scene(self, scene: Scene, flow: Flow, seconds: float) -> tuple[Scene, float, float]:
        """For this frame as the key: its scene, the factor into its unit, and log(that unit / the last, in metres)."""
        by_unknown = np.zeros((VALUES, UNKNOWNS))
        by_unknown[:, SCENE], by_unknown[SKEW, 6:12] = scene.modes, np.eye(6)
        values = scene.values + by_unknown @ self._change
        modes = self._linear.depth_modes()
        depth = within_range(self._linear.depth + self._change.astype(_F32) @ modes)
        factor = max(float(flow.share @ depth), 0.1)
        depth, modes = depth / factor, self._root.T.astype(_F32) @ modes / factor
        # An error common to all depths is an error of the unit.
        common = modes @ flow.share
        value_modes = by_unknown @ self._root
        value_modes[UNIT] -= common
        values[:3] *= factor
        value_modes[:3] *= factor
        growth, values[UNIT] = values[UNIT] - np.log(factor), 0
        depths = Depths(depth, self._linear.variance / factor**2, modes - common[:, None] * depth, self._stray)
        twist = _twist(self.motion, seconds) * np.repeat([factor, 1], 3)
        return Scene.compressed(values, value_modes, depths).moving(twist, seconds), factor, growth


def _bounded(motion: np.ndarray, longest: float) -> np.ndarray:
    """Any long step would fit a small flow if the whole scene were taken to be far away."""
    length = np.linalg.norm(motion[:3, 3])
    return motion if length <= longest else rigid(motion[:3, :3], motion[:3, 3] * (longest / length))


def _depth_trust(residuals: Residuals) -> np.ndarray:
    """Without a translation, depth loosens no residual, so cells that are new in the view would count in full.

    They are the nearest when the camera backs away from a floor, and would lead to the plane's other solution.
    """
    trust = 1 / (_GRIP + residuals.known.variance)
    return trust / trust.max()


def correct(residuals: Residuals, prior: Prior, rough: bool) -> Correction:
    """One pass serves when the prior is the decoder's.

    A rough one may even point the wrong way, which would make every depth look infinite. So the first pass then
    starts from no translation, where the cells keep the depths that they had.
    """
    flow, (believed, pull) = residuals.flow, _believed(residuals.scene, prior)
    motion = _bounded(prior.motion, 0 if rough else prior.longest)
    offset, change = np.zeros(6), np.zeros(UNKNOWNS)
    offset[:3] = motion[:3, 3] - prior.motion[:3, 3]
    for number in range(_PASSES if rough else 1):
        linear = residuals.about(motion)
        root_weight = np.sqrt(linear.weight * (_depth_trust(residuals) if rough and not number else 1))
        # In double precision, or rounding would drown the prior in the directions that the flow cannot see.
        weighted = (linear.jacobian * root_weight).reshape(UNKNOWNS, -1).astype(float)
        information = weighted @ weighted.T + believed
        gradient = weighted @ (linear.residual * root_weight).ravel() + pull - believed[:, :6] @ offset
        before, change = change, np.linalg.solve(information, gradient)
        offset += change[:6]
        motion = _bounded(rigid(so3_exp(change[3:6]) @ motion[:3, :3], motion[:3, 3] + change[:3]), prior.longest)
        step = np.concatenate([change[:6], (change - before)[6:]])  # only the motion's change starts anew each pass
        if number and step @ information @ step < 1:  # within a sigma
            break
    root = np.linalg.inv(np.linalg.cholesky(information)).T
    if not np.isfinite(change).all():
        raise np.linalg.LinAlgError("the correction is not finite")
    across, along = linear.residual - (change.astype(_F32) @ linear.jacobian.reshape(UNKNOWNS, -1)).reshape(2, -1)
    misfit = across * across + along * along / linear.loose
    strays, stray = misfit > max(_STRAY, 4 * median(misfit)), residuals.known.stray
    fit, grip = flow.share @ ((misfit < _STRAY) | ~flow.usable), flow.share @ (linear.carried_variance < _GRIP)
    stray = stray + 0.4 * (strays * flow.usable - stray)
    return Correction(motion, root[:6] @ root[:6].T, float(fit), float(grip), change, root, linear, stray)
