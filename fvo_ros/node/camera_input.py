"""Images and their calibration: hands the newest to the tracking thread, and explains their absence."""

import threading
import time
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from fvo_ros.camera import Camera
from fvo_ros.io.messages import camera_info_topic, is_rectified, to_camera
from fvo_ros.node.settings import NodeSettings
from fvo_ros.node.topics import Follower

_INFO_WAIT = 0.2  # seconds that the first image waits for the CameraInfo sent with it
_SILENCE = 5.0  # seconds after which silence is explained
_LOSS_REMEDY = (
    "make the camera's publisher reliable or, on Fast DDS, start the camera with "
    f"FASTRTPS_DEFAULT_PROFILES_FILE={Path(__file__).with_name('fastdds.xml')}"
)


class Frame(NamedTuple):
    message: Any  # Image or CompressedImage
    arrival: float  # on the steady clock


class CameraInput:
    def __init__(self, node: Node, settings: NodeSettings) -> None:
        self._node, self._settings = node, settings
        topic = node.resolve_topic_name("image")
        compressed = [(f"{topic.removesuffix('/compressed')}/compressed", CompressedImage), (topic, CompressedImage)]
        raw = [] if topic.endswith("/compressed") else [(topic, Image)]
        choices = {"auto": raw + compressed, "raw": [(topic, Image)], "compressed": compressed}
        self.images = Follower(node, choices[settings.image_transport], self._on_image, qos=settings.image_qos)
        info_topic = node.resolve_topic_name("camera_info")
        if info_topic == node.resolve_topic_name("camera_info", only_expand=True):
            info_topic = camera_info_topic(topic)
        self._infos = Follower(node, [(info_topic, CameraInfo)], self._on_info, latched=True)
        self._rectified = is_rectified(topic) if settings.calibration == "auto" else settings.calibration == "rectified"

        self._changed = threading.Condition()
        self._frame: Frame | None = None
        self._info: CameraInfo | None = None
        self._info_awaited = settings.calibration == "none"
        self._heard: float | None = None  # when the last image came, or listening began
        self._counts: deque[tuple[int, int]] = deque(maxlen=50)  # received and lost, at the last turns of `follow`
        self.received = 0
        self.overtaken = 0  # by a newer frame, while the tracker was busy

    def follow(self, *, images: bool) -> None:
        if self._settings.calibration != "none":
            self._infos.follow()
        if images:
            self.images.follow()
            self._heard = self._heard or time.monotonic()
            self._counts.append((self.received, self.images.lost))

    def _on_image(self, message: Any) -> None:
        with self._changed:
            self.received += 1
            self.overtaken += self._frame is not None
            self._heard = time.monotonic()
            self._frame = Frame(message, self._heard)
            self._changed.notify()

    def _on_info(self, message: CameraInfo) -> None:
        with self._changed:
            first, self._info = self._info is None, message
            if first:
                self._changed.notify()

    def take(self, timeout: float) -> Frame | None:
        """The newest frame that has not been taken."""
        with self._changed:
            if self._changed.wait_for(lambda: self._frame, timeout) and not self._info_awaited:
                self._info_awaited = True
                self._changed.wait_for(lambda: self._info or not self._infos.published, _INFO_WAIT)
            frame, self._frame = self._frame, None
        return frame

    def camera(self) -> Camera | None:
        info = self._info
        return to_camera(info, rectified=self._rectified) if info else None

    def warning(self) -> str:
        if self._heard is None:
            return ""
        if time.monotonic() - self._heard > max(_SILENCE, self._settings.frame_timeout):
            return f"no images on {self.images.topic}: {self._cause_of_silence()}"
        received, lost = (now - then for then, now in zip(self._counts[0], self._counts[-1]))
        if lost > max(2, 0.05 * received):
            return f"images on {self.images.topic} are lost in best-effort transport: {_LOSS_REMEDY}"
        return ""

    def _cause_of_silence(self) -> str:
        if not self.images.published:
            others = [
                name
                for name, kinds in self._node.get_topic_names_and_types()
                if {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"} & set(kinds)
                and any(p.node_name != self._node.get_name() for p in self._node.get_publishers_info_by_topic(name))
            ]
            if others:
                return f"remap image, or set image_transport, to take one of {', '.join(sorted(others)[:8])}"
            return "nothing publishes any; check that the camera runs, with this ROS_DOMAIN_ID"
        if self.images.reliable and not self.images.offered_reliable:
            return "its publisher is best-effort and image_qos is reliable; set image_qos to auto"
        if not self.images.reliable:
            return f"the camera has stopped, or best-effort transport loses them all; if so, {_LOSS_REMEDY}"
        return "it has a publisher that sends nothing; the camera has stopped, or the bag or simulator is paused"
