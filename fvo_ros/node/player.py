"""Publishes a recording: images, CameraInfo, the clock, the mount and ground truth. Nothing else of a bag goes out."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import Event
from typing import Any

import rclpy
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from fvo_ros.camera import Camera
from fvo_ros.geometry import inverse
from fvo_ros.io import compose
from fvo_ros.io.ahead import read_ahead
from fvo_ros.io.messages import camera_info_topic
from fvo_ros.io.recording import Frame, Recording
from fvo_ros.io.trajectories import Trajectory
from fvo_ros.node.topics import advertise

# Frames of its own, so that none in a running robot's tree gets a second parent.
CAMERA_FRAME = "replay_camera_optical_frame"
WORLD_FRAME = "replay_world"
_SETTLE = 0.5  # seconds for a new subscriber's own side of the match, and its other topics
_LONGEST_PAUSE = 5.0  # seconds


@contextmanager
def ros_node(name: str, arguments: list[str]) -> Iterator[Node]:
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield rclpy.create_node(name, start_parameter_services=False)
    finally:
        rclpy.shutdown()


def _send(publisher: Publisher, message: Any) -> None:
    publisher.publish(bytes(compose.serialise(message)))


class Player:
    def __init__(self, node: Node, recording: Recording, topic: str, truth: Trajectory | None = None) -> None:
        self._recording, self._truth = recording, None
        self.images = advertise(node, Image, topic)
        self._clock = advertise(node, Clock, "/clock")
        info_topic = camera_info_topic(self.images.topic_name)
        self._infos = advertise(node, CameraInfo, info_topic) if recording.camera else None
        self._moving = CAMERA_FRAME
        if mount := recording.mount:
            self._moving = recording.options.base_frame
            edges = [(self._moving, CAMERA_FRAME, mount.base_from_camera), *recording.ground_edges]
            latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            _send(node.create_publisher(TFMessage, "/tf_static", latched), compose.transforms(0, edges))
        if truth:
            self._truth = truth.of(inverse(mount.base_from_camera)) if mount else truth
            self._poses = advertise(node, Odometry, info_topic.removesuffix("camera_info") + "ground_truth")

    def wait_for_subscriber(self, stop: Event) -> None:
        while not self.images.get_subscription_count() and not stop.wait(0.05):
            pass
        stop.wait(_SETTLE)

    def play(
        self, stop: Event, rate: float = 1.0, bit_depth: int = 16, sending: Callable[[float], object] = lambda _: None
    ) -> None:
        """Once through, at `rate` times the recorded speed. `sending` is told each stamp as its image goes out."""
        camera, due, last = self._recording.camera, 0.0, None
        with closing(read_ahead(self._recording.events(bit_depth=bit_depth), 4)) as events:
            for event in events:
                if isinstance(event, Camera):
                    camera = event
                if not isinstance(event, Frame):
                    continue
                stamp, now = event.stamp, time.monotonic()
                image = bytes(compose.serialise(compose.image(stamp, CAMERA_FRAME, event.image)))
                pause = 0 if last is None else min(max(stamp - last, 0) / rate, _LONGEST_PAUSE)
                # A late frame is not made up for by a burst, which no camera would send.
                due, last = max(due + pause, now - pause / 2), stamp
                if stop.wait(due - time.monotonic()):
                    return
                _send(self._clock, compose.clock(stamp))
                if self._infos and camera:
                    _send(self._infos, compose.camera_info(stamp, CAMERA_FRAME, camera))
                sending(stamp)
                self.images.publish(image)
                self._send_truth(stamp)

    def _send_truth(self, stamp: float) -> None:
        if self._truth:
            poses, found = self._truth.at([stamp])
            if found[0]:
                _send(self._poses, compose.odometry(stamp, WORLD_FRAME, self._moving, poses[0]))
