"""TF in and out: the camera's mount, and the odom edge where nothing else sends one."""

import threading
import time
from collections import deque

import numpy as np
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from fvo_ros.frames import FrameTree, frame_name
from fvo_ros.geometry import inverse
from fvo_ros.io.messages import add_transform, split_matrix, to_seconds
from fvo_ros.node.settings import NodeSettings
from fvo_ros.node.topics import advertise
from fvo_ros.odometry.mount import Mount, bare_mount, find_mount, ground_frame

_LISTEN = 1.0  # seconds to hear out the other publishers of /tf before sending any
_DISCOVERY = 3.5  # seconds; Fast DDS often finds a process only at its next announcement, 3 s later
_DEPTH = 100


def _fingerprint(message: TransformStamped) -> tuple:
    stamp, transform = message.header.stamp, message.transform
    return message.child_frame_id, stamp.sec, stamp.nanosec, transform.translation.x, transform.rotation.z


class Transforms:
    def __init__(self, node: Node, settings: NodeSettings) -> None:
        self._node, self._settings = node, settings
        self._lock = threading.Lock()
        self._tree = FrameTree()  # of what others send
        self._needed: set[str] = set()  # the frames worth keeping of a busy /tf; empty until the mount is known
        self._static: dict[str, Mount] = {}  # the camera frame's mount, while no transform has changed it
        self._sent: deque[tuple] = deque(maxlen=2 * _DEPTH)  # /tf echoes, and tells no sender
        self._publisher = advertise(node, TFMessage, "/tf", _DEPTH) if settings.publish_tf else None
        self._started = time.monotonic()
        self._publishers, self._listened = 0, self._started + _LISTEN
        self.warning = ""
        for topic, callback, qos in (
            ("/tf", self._on_moving, QoSProfile(depth=_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)),
            ("/tf_static", self._on_static, QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)),
        ):
            events = SubscriptionEventCallbacks(use_default_callbacks=False)
            node.create_subscription(TFMessage, topic, callback, qos, event_callbacks=events)

    def _on_moving(self, message: TFMessage) -> None:
        with self._lock:
            for transform in message.transforms:
                needed = not self._needed or frame_name(transform.child_frame_id) in self._needed
                if needed and _fingerprint(transform) not in self._sent:
                    add_transform(self._tree, transform, static=False)
                    self._static.clear()

    def _on_static(self, message: TFMessage) -> None:
        with self._lock:
            for transform in message.transforms:
                add_transform(self._tree, transform, static=True)
            self._static.clear()

    def has_listened(self) -> bool:
        """Whether a rival for the odom edge would have been heard by now. Ask regularly."""
        if not self._publisher:
            return True
        others = self._node.count_publishers(self._publisher.topic_name) - 1
        if others > self._publishers:
            # Where one process sends TF there may be more, not found yet.
            self._publishers, self._listened = others, max(time.monotonic() + _LISTEN, self._started + _DISCOVERY)
        return time.monotonic() >= self._listened

    def mount(self, header: Header) -> Mount:
        """For an image. InputError while it is not known."""
        settings, camera = self._settings, header.frame_id
        with self._lock:
            if camera in self._static:
                return self._static[camera]
            self._needed = set()
            if settings.base_frame:
                stamp = to_seconds(header.stamp)
                mount = find_mount(self._tree, settings.base_frame, camera, axes=settings.camera_axes, stamp=stamp)
                ends = camera, settings.base_frame, settings.odom_frame, ground_frame(settings.base_frame)
                self._needed = {name for end in ends for name in self._tree.lineage(end)}
            else:
                mount = bare_mount(settings.image_rotation)
            self._static = {} if mount.moves else {camera: mount}
            return mount

    def base_from(self, frame: str) -> np.ndarray | None:
        with self._lock:
            return self._tree.lookup(self._settings.base_frame, frame)

    def send(self, image: Header, base_frame: str, odom_from_base: np.ndarray, mount: Mount) -> None:
        if not self._publisher:
            return
        edges = [(self._settings.odom_frame, base_frame, odom_from_base)]
        if self._settings.invert_odom_tf:
            edges = [(base_frame, self._settings.odom_frame, inverse(odom_from_base))]
        camera = frame_name(image.frame_id)
        with self._lock:
            # The tree forgets nothing. A rival that falls silent is not stood in for: the base would jump.
            self.warning = self._rival(*edges[0][:2])
            if self.warning:
                return
            if not self._settings.base_frame and camera and len(self._tree.lineage(camera)) == 1:
                edges.append((base_frame, camera, mount.base_from_camera))  # so that RViz can place the camera
            transforms = [_stamped(image, *edge) for edge in edges]
            self._sent.extendleft(map(_fingerprint, transforms))
        self._publisher.publish(TFMessage(transforms=transforms))

    def _rival(self, parent: str, child: str) -> str:
        if above := self._tree.lineage(child)[1:]:
            fixed = not self._tree.moves(above[0], child) and not self._settings.invert_odom_tf
            remedy = f"set base_frame to {above[0]}" if fixed else "stop that and restart, or set publish_tf to false"
            return f"sending no TF, since something else makes {above[0]} the parent of {child}: {remedy}"
        if child in self._tree.lineage(parent):
            return f"sending no TF, since {child} is already above {parent} in the tree: choose another odom_frame"
        return ""


def _stamped(image: Header, parent: str, child: str, pose: np.ndarray) -> TransformStamped:
    (x, y, z), (qx, qy, qz, qw) = split_matrix(pose)
    transform = Transform(translation=Vector3(x=x, y=y, z=z), rotation=Quaternion(x=qx, y=qy, z=qz, w=qw))
    return TransformStamped(
        header=Header(stamp=image.stamp, frame_id=parent), child_frame_id=child, transform=transform
    )
