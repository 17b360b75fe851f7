"""Carries the camera's motion through its mount to the robot's base, in REP 103 and REP 105 terms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fvo_ros.geometry import adjoint, inverse, rigid, se3_log, so3_exp
from fvo_ros.odometry.estimate import Estimate, State
from fvo_ros.odometry.mount import Mount

_IN_PLANE = np.array([1.0, 1, 0, 0, 0, 1])
_PLANE_VARIANCE = 1e-6  # of what planar mode pins; filters take zero for a mistake


class BaseEstimate(NamedTuple):
    """As nav_msgs/Odometry has them."""

    pose: np.ndarray  # odom_from_base, 4 x 4
    twist: np.ndarray  # in the base frame
    pose_covariance: np.ndarray  # along and about the odom frame's axes
    twist_covariance: np.ndarray  # in the base frame


def pose_from_angles(values: Sequence[float]) -> np.ndarray:
    """From x, y, z, roll, pitch, yaw."""
    roll, pitch, yaw = so3_exp(np.diag(values[3:]).astype(float))
    return rigid(yaw @ pitch @ roll, values[:3])


def camera_speed(base_from_camera: np.ndarray, twist: np.ndarray) -> float:
    """How fast the camera travels when the base has this twist. A turn in place moves a camera that is off centre."""
    return float(np.linalg.norm(twist[:3] + np.cross(twist[3:], base_from_camera[:3, 3])))


def _flattened(step: np.ndarray) -> np.ndarray:
    yaw = math.atan2(step[1, 0] - step[0, 1], step[0, 0] + step[1, 1])
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin, 0, step[0, 3]], [sin, cos, 0, step[1, 3]], [0, 0, 1, 0], [0, 0, 0, 1]])


class BaseFrame:
    """Follows one run of camera estimates. The base starts at `initial_pose`, or at the origin."""

    def __init__(self, initial_pose: np.ndarray | None = None, planar: bool = False) -> None:
        self._pose = np.eye(4) if initial_pose is None else initial_pose
        self._planar = planar
        self._last: tuple[Estimate, Mount] | None = None

    def update(self, estimate: Estimate, mount: Mount) -> BaseEstimate:
        before, earlier = self._last or (estimate, mount)
        self._last = estimate, mount
        now, twist = mount.base_from_camera, estimate.twist
        # A joint's motion is the camera's and not the base's. A corrected static mount is no motion at all.
        jointed = mount.moves and earlier.moves and estimate.state not in (State.LOST, State.STARTING)
        then = earlier.base_from_camera if jointed else now
        if jointed and estimate.stamp > before.stamp:
            twist = twist - se3_log(inverse(then) @ now) / (estimate.stamp - before.stamp)
        # Step by step, so that in planar mode a drifting pitch never shortens the path.
        if jointed or (estimate.pose != before.pose).any():
            # A true inverse, or the rounding in the camera's pose would be added again with every frame.
            step = then @ np.linalg.solve(before.pose, estimate.pose) @ inverse(now)
            self._pose = self._pose @ (_flattened(step) if self._planar else step)

        to_base = adjoint(now) * _IN_PLANE[:, None] if self._planar else adjoint(now)
        to_odom = (self._pose[:3, :3] @ to_base.reshape(2, 3, 6)).reshape(6, 6)
        covariances = to_odom @ estimate.pose_covariance @ to_odom.T, to_base @ estimate.twist_covariance @ to_base.T
        pinned = np.diag(_PLANE_VARIANCE * (1 - _IN_PLANE)) if self._planar else 0
        return BaseEstimate(self._pose, to_base @ twist, *((c + c.T) / 2 + pinned for c in covariances))
