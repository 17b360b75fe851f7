"""Builds ROS messages without ROS. Serialised, they go into a bag or straight to a publisher."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from rosbags.typesys import Stores, get_typestore

from fvo_ros.camera import Camera
from fvo_ros.io.messages import split_matrix, split_seconds

# The messages used here are laid out alike in every ROS 2 release.
TYPES = get_typestore(Stores.ROS2_JAZZY)


def _new(kind: str, *fields: Any) -> Any:
    return TYPES.types[kind.replace("/", "/msg/")](*fields)


def _time(stamp: float) -> Any:
    return _new("builtin_interfaces/Time", *split_seconds(stamp))


def _header(stamp: float, frame: str) -> Any:
    return _new("std_msgs/Header", _time(stamp), frame)


def _placed(kind: str, position: str, pose: np.ndarray) -> Any:
    xyz, xyzw = split_matrix(pose)
    return _new(
        f"geometry_msgs/{kind}", _new(f"geometry_msgs/{position}", *xyz), _new("geometry_msgs/Quaternion", *xyzw)
    )


def clock(stamp: float) -> Any:
    return _new("rosgraph_msgs/Clock", _time(stamp))


def image(stamp: float, frame: str, pixels: np.ndarray) -> Any:
    """From grey or RGB."""
    height, width = pixels.shape[:2]
    encoding = "mono8" if pixels.ndim == 2 else "rgb8"
    return _new("sensor_msgs/Image", _header(stamp, frame), height, width, encoding, 0, pixels[0].size, pixels.ravel())


def compressed_image(stamp: float, frame: str, pixels: np.ndarray, form: str = "jpeg") -> Any:
    data = cv2.imencode(f".{form}", pixels if pixels.ndim == 2 else pixels[..., ::-1])[1]
    return _new("sensor_msgs/CompressedImage", _header(stamp, frame), form, data.ravel())


def camera_info(stamp: float, frame: str, camera: Camera) -> Any:
    lens = np.array(camera.distortion or [0.0] * (4 if camera.lens == "equidistant" else 5))
    projection = np.c_[camera.matrix, np.zeros(3)]
    matrices = projection[:, :3].ravel(), np.eye(3).ravel(), projection.ravel()
    whole = _new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    size = camera.height, camera.width
    return _new("sensor_msgs/CameraInfo", _header(stamp, frame), *size, camera.lens, lens, *matrices, 0, 0, whole)


def transforms(stamp: float, edges: Iterable[tuple[str, str, np.ndarray]]) -> Any:
    """From (parent, child, parent_from_child)."""
    stamped = [
        _new("geometry_msgs/TransformStamped", _header(stamp, parent), child, _placed("Transform", "Vector3", pose))
        for parent, child, pose in edges
    ]
    return _new("tf2_msgs/TFMessage", stamped)


def odometry(
    stamp: float,
    frame: str,
    child: str,
    pose: np.ndarray,
    twist: np.ndarray | None = None,
    covariances: tuple[np.ndarray, np.ndarray] | None = None,
) -> Any:
    of_pose, of_twist = np.zeros((2, 36)) if covariances is None else np.reshape(covariances, (2, 36))
    rates = np.zeros((2, 3)) if twist is None else twist.reshape(2, 3)
    moving = _new("geometry_msgs/Twist", *(_new("geometry_msgs/Vector3", *rate) for rate in rates.tolist()))
    return _new(
        "nav_msgs/Odometry",
        _header(stamp, frame),
        child,
        _new("geometry_msgs/PoseWithCovariance", _placed("Pose", "Point", pose), of_pose),
        _new("geometry_msgs/TwistWithCovariance", moving, of_twist),
    )


def pose_stamped(stamp: float, frame: str, pose: np.ndarray) -> Any:
    return _new("geometry_msgs/PoseStamped", _header(stamp, frame), _placed("Pose", "Point", pose))


def path(stamp: float, frame: str, stamped_poses: list[Any]) -> Any:
    return _new("nav_msgs/Path", _header(stamp, frame), stamped_poses)


def serialise(message: Any) -> memoryview:
    return TYPES.serialize_cdr(message, message.__msgtype__)
