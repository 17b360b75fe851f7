"""Odometry and its path."""

import math
import threading
import time
from collections import deque

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node

from fvo_ros.io.messages import split_matrix, split_seconds, to_seconds
from fvo_ros.node.settings import NodeSettings
from fvo_ros.node.topics import advertise
from fvo_ros.odometry.base_frame import BaseEstimate, pose_from_angles
from fvo_ros.odometry.uncertainty import UNKNOWN

_PATH_SPACING = 0.1  # seconds


class Outputs:
    """The tracking thread publishes, and the executor holds."""

    def __init__(self, node: Node, settings: NodeSettings) -> None:
        self._node, self._settings = node, settings
        self._odometry = advertise(node, Odometry, "~/odom")
        self._path = advertise(node, Path, "~/path", 1)
        self._lock = threading.Lock()
        self._poses: deque[PoseStamped] = deque(maxlen=settings.path_max_size)
        self._child = settings.base_frame
        self._stamp, self._published = -math.inf, -math.inf  # of the last frame's pose; the second on the steady clock
        self.reset()

    def reset(self) -> None:
        with self._lock:
            self._pose, self._covariance = pose_from_angles(self._settings.initial_pose), np.zeros((6, 6))
            self._poses.clear()

    @property
    def silence(self) -> float:
        """Seconds since a frame last gave a pose."""
        return time.monotonic() - self._published

    def publish(self, stamp: Time, child: str, estimate: BaseEstimate) -> None:
        seconds = to_seconds(stamp)
        with self._lock:
            message = self._send(stamp, child, estimate)
            if seconds < self._stamp:  # a bag has looped
                self._poses.clear()
            last = self._poses[-1] if self._poses else None
            if not last or (
                seconds - to_seconds(last.header.stamp) >= _PATH_SPACING and last.pose != message.pose.pose
            ):
                self._poses.append(PoseStamped(header=message.header, pose=message.pose.pose))
            self._pose, self._covariance = estimate.pose, estimate.pose_covariance
            self._child, self._stamp, self._published = child, seconds, time.monotonic()

    def hold(self) -> None:
        """Repeat the pose with a zero twist, since Nav2 goes on using the last twist that it heard."""
        with self._lock:
            seconds = now = self._node.get_clock().now().nanoseconds * 1e-9
            unseen = self._settings.frame_timeout  # seconds, in which the base may have moved at 1 m/s and 1 rad/s
            if math.isfinite(self._stamp):
                # In the images' time, whatever their clock, and far enough behind not to overtake the next one.
                seconds = self._stamp + self.silence - self._settings.frame_timeout
                seconds = max(min(seconds, now) if now >= self._stamp - 1 else seconds, self._stamp + 1e-3)
                unseen += seconds - self._stamp
            if self._child and seconds:
                sec, nanosec = split_seconds(seconds)
                held = BaseEstimate(self._pose, np.zeros(6), self._covariance + unseen**2 * np.eye(6), UNKNOWN)
                self._send(Time(sec=sec, nanosec=nanosec), self._child, held)

    def _send(self, stamp: Time, child: str, estimate: BaseEstimate) -> Odometry:
        message = Odometry(child_frame_id=child)
        message.header.stamp, message.header.frame_id = stamp, self._settings.odom_frame
        p, q = message.pose.pose.position, message.pose.pose.orientation
        v, w = message.twist.twist.linear, message.twist.twist.angular
        (p.x, p.y, p.z), (q.x, q.y, q.z, q.w) = split_matrix(estimate.pose)
        v.x, v.y, v.z, w.x, w.y, w.z = estimate.twist.tolist()
        message.pose.covariance[:] = estimate.pose_covariance.ravel()
        message.twist.covariance[:] = estimate.twist_covariance.ravel()
        self._odometry.publish(message)
        return message

    def publish_path(self) -> None:
        if self._path.get_subscription_count():
            with self._lock:
                message = Path(poses=list(self._poses))
            message.header.frame_id = self._settings.odom_frame
            if message.poses:
                message.header.stamp = message.poses[-1].header.stamp
            self._path.publish(message)
