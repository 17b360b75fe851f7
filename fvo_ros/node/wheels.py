"""Wheel odometry in, the camera's own speed out."""

import time
from collections import deque
from collections.abc import Iterator

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.validate_topic_name import validate_topic_name

from fvo_ros.errors import SettingsError
from fvo_ros.geometry import adjoint
from fvo_ros.io.messages import to_seconds, to_twist
from fvo_ros.node.transforms import Transforms
from fvo_ros.odometry.base_frame import camera_speed
from fvo_ros.odometry.mount import Mount

_SILENCE = 5.0  # seconds


class Wheels:
    def __init__(self, node: Node, topic: str, transforms: Transforms) -> None:
        try:
            validate_topic_name(topic)
        except InvalidTopicNameException as error:
            raise SettingsError(f"wheel_odom_topic {topic!r} is not a topic name") from error
        self._topic, self._transforms = node.resolve_topic_name(topic), transforms
        if self._topic == node.resolve_topic_name("~/odom"):
            raise SettingsError(f"wheel_odom_topic is this node's own output, {self._topic}: give the wheels' topic")
        self._messages: deque[Odometry] = deque(maxlen=1000)
        self._heard, self._fault = time.monotonic(), ""
        node.create_subscription(Odometry, topic, self._on_message, qos_profile_sensor_data)

    def _on_message(self, message: Odometry) -> None:
        self._heard = time.monotonic()
        self._messages.append(message)

    def speeds(self, mount: Mount) -> Iterator[tuple[float, float]]:
        """Each stamp and camera speed that has come since the last call."""
        while self._messages:
            message = self._messages.popleft()
            twist, frame = to_twist(message.twist.twist), message.child_frame_id
            base_from_wheels = self._transforms.base_from(frame) if frame else np.eye(4)
            if base_from_wheels is None:
                self._fault = f"TF does not join {frame}, the frame of the twist on {self._topic}, to the base frame"
            elif np.isfinite(twist).all():
                self._fault = ""
                speed = camera_speed(mount.base_from_camera, adjoint(base_from_wheels) @ twist)
                yield to_seconds(message.header.stamp), speed

    def warning(self) -> str:
        if time.monotonic() - self._heard > _SILENCE:
            return f"no nav_msgs/Odometry on {self._topic}, so the wheels do not correct the scale"
        return self._fault
