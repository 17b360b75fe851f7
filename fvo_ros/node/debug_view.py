"""What the model sees, for RViz. Nothing is drawn without a subscriber."""

import time
from array import array
from collections.abc import Callable

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from fvo_ros.node.topics import advertise
from fvo_ros.odometry.estimate import View
from fvo_ros.odometry.mount import Mount

_PERIOD = 0.1  # seconds; no eye needs more


class DebugView:
    def __init__(self, node: Node) -> None:
        self._image = advertise(node, Image, "~/debug/image", 1)
        self._points = advertise(node, PointCloud2, "~/debug/points", 1)
        self._due = 0.0

    def publish(self, draw: Callable[[], View | None], header: Header, base_frame: str, mount: Mount) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _PERIOD
        image, points = self._image.get_subscription_count(), self._points.get_subscription_count()
        if not (image or points) or not (view := draw()):
            return
        if image:
            height, width = view.image.shape[:2]
            data = array("B", view.image.tobytes())
            self._image.publish(
                Image(header=header, height=height, width=width, encoding="rgb8", step=3 * width, data=data)
            )
        if points:
            # In the base frame, since the images' frame may have the wrong axes, or no place in TF.
            xyz = view.points @ mount.base_from_camera[:3, :3].T + mount.base_from_camera[:3, 3]
            self._points.publish(_cloud(Header(stamp=header.stamp, frame_id=base_frame), xyz))


def _cloud(header: Header, xyz: np.ndarray) -> PointCloud2:
    return PointCloud2(
        header=header,
        height=1,
        width=len(xyz),
        fields=[
            PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1) for i, name in enumerate("xyz")
        ],
        point_step=12,
        row_step=12 * len(xyz),
        data=array("B", xyz.astype("<f4").tobytes()),
        is_dense=bool(np.isfinite(xyz).all()),
    )
