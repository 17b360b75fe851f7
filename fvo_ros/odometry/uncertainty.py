"""The covariances of twist and pose, in the camera's present frame."""

import numpy as np

from fvo_ros.geometry import adjoint, inverse

_TURN = 0.02  # share of a turn, for errors of focal length and mounting
_SLIP = 0.02  # share of a step, in any direction
# Errors last, but a filter adds up twists as if each were independent. Their variances are raised so that its sum
# over this many seconds comes out right.
_MEMORY = 1.0
_CREEP = np.diag(np.repeat([3e-3, 3e-4], 3) ** 2)  # m/s and rad/s that may go unnoticed
UNKNOWN = np.eye(6) * 1e3
_DOUBTED = 25.0
_CALIBRATION = 1.29  # just enough to put 95% inside the bound on each real data set: see benchmarks/accuracy.py


class Uncertainty:
    def __init__(self) -> None:
        self._drift = np.eye(6) * 1e-9
        self._pose = np.eye(4)
        self._speed = np.zeros(2)
        self._blind_seconds = 0.0

    def moved(self, twist: np.ndarray, noise: np.ndarray, seconds: float, sigma: float, doubted: bool) -> np.ndarray:
        """Add a tracked frame, whose scale is off by `sigma`, and return its twist's covariance."""
        self._speed, self._blind_seconds = np.linalg.norm(twist.reshape(2, 3), axis=1), 0.0
        lasting = np.diag(np.repeat(self._speed * [_SLIP, _TURN], 3) ** 2)
        lasting += _CREEP
        lasting[:3, :3] += sigma**2 * np.outer(twist[:3], twist[:3])
        covariance = (noise + lasting * max(_MEMORY / seconds, 1)) * _CALIBRATION * (_DOUBTED if doubted else 1)
        if twist.any():  # a still camera is compared with one key throughout, so nothing adds up
            self._drift = self._drift + covariance * seconds**2
        return covariance

    def missed(self, seconds: float) -> None:
        """The pose was held, while the camera may have gone on as before, or set off."""
        before, self._blind_seconds = self._blind_seconds, self._blind_seconds + seconds
        growth = min(self._blind_seconds, 10) ** 2 - min(before, 10) ** 2
        self._drift = self._drift + np.diag(np.repeat(self._speed + 0.1, 3) ** 2 * growth)

    def of_pose(self, pose: np.ndarray, sigma: float) -> np.ndarray:
        carry = adjoint(inverse(pose) @ self._pose)
        self._pose, self._drift = pose, carry @ self._drift @ carry.T
        covariance = (self._drift + self._drift.T) / 2
        stretch = sigma * pose[:3, 3] @ pose[:3, :3]  # a wrong scale stretches the whole way from the origin
        covariance[:3, :3] += np.outer(stretch, stretch)
        return covariance
