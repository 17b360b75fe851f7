"""The camera's motion since the key frame, and what that leads one to expect of the next frame."""

from dataclasses import dataclass, field, replace

import numpy as np

from fvo_ros.geometry import inverse, rigid, se3_log, so3_exp
from fvo_ros.odometry.correction import JOLT, Prior

_OVERCONFIDENCE = 10.0  # of the correction's variances, as measured on real footage


@dataclass(frozen=True)
class Inertia:
    """As of one frame. Lengths are in the key frame's unit."""

    stamp: float
    key_stamp: float
    since_key: np.ndarray = field(default_factory=lambda: np.eye(4))
    twist: np.ndarray = field(default_factory=lambda: np.zeros(6))
    twist_covariance: np.ndarray = field(default_factory=lambda: np.zeros((6, 6)))
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))  # over the last pair
    frames: int = 0  # since the key

    def prior(self, stamp: float, parallax: float, longest: float) -> Prior:
        """Turning goes on as in the last frame, and travel as in the last pair.

        Frames between keys are too close for a sidestep to be told from a turn, so their own would feed on itself.
        """
        age, interval = stamp - self.key_stamp, stamp - self.stamp
        rotation, step = self.since_key[:3, :3] @ so3_exp(self.twist[3:] * interval), self.velocity * age
        step_sigma = np.full(3, 0.3 * np.linalg.norm(step) + parallax)
        turn_sigma = JOLT[3:] * interval**1.5 + np.abs(self.twist[3:]) * interval / 2 + 1e-3
        return Prior(rigid(rotation, step), np.diag(np.concatenate([step_sigma, turn_sigma]) ** 2), age, longest)

    def moved(self, stamp: float, since_key: np.ndarray, covariance: np.ndarray) -> "Inertia":
        interval = stamp - self.stamp
        twist = se3_log(inverse(self.since_key) @ since_key) / interval
        covariance = _OVERCONFIDENCE * covariance / ((stamp - self.key_stamp) * interval)
        return replace(
            self, stamp=stamp, since_key=since_key, twist=twist, twist_covariance=covariance, frames=self.frames + 1
        )

    def as_key(self, factor: float) -> "Inertia":
        """`factor` takes lengths into this frame's own unit."""
        units = np.repeat([factor, 1], 3)
        velocity = factor * self.since_key[:3, 3] @ self.since_key[:3, :3] / (self.stamp - self.key_stamp)
        covariance = self.twist_covariance * np.outer(units, units)
        return Inertia(self.stamp, self.stamp, np.eye(4), self.twist * units, covariance, velocity)
