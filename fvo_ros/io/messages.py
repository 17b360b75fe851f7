"""Converts ROS messages other than images. Only fields are read, so rclpy's and rosbags' classes both serve."""

import re
from typing import Any

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.errors import InputError
from fvo_ros.frames import FrameTree
from fvo_ros.geometry import from_quaternion, rigid, to_quaternion


def to_seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec * 1e-9


def split_seconds(seconds: float) -> tuple[int, int]:
    """A stamp's sec and nanosec."""
    whole = int(seconds // 1)
    carry, nanosec = divmod(round((seconds - whole) * 1e9), 10**9)
    return whole + carry, nanosec


def to_matrix(message: Any) -> np.ndarray:
    """A Pose or a Transform, as 4 x 4."""
    t, q = (
        (message.position, message.orientation)
        if hasattr(message, "position")
        else (message.translation, message.rotation)
    )
    values = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
    if not np.isfinite(values).all() or not values[3:].any():
        raise InputError("a pose or transform is not finite, or its quaternion is all zero")
    return rigid(from_quaternion(values[3:]), values[:3])


def split_matrix(pose: np.ndarray) -> tuple[list[float], list[float]]:
    """x, y, z and a quaternion's x, y, z, w. As Python floats: rclpy sends any other number as garbage."""
    return pose[:3, 3].tolist(), to_quaternion(pose[:3, :3]).tolist()


def to_twist(message: Any) -> np.ndarray:
    v, w = message.linear, message.angular
    return np.array([v.x, v.y, v.z, w.x, w.y, w.z])


def add_transform(tree: FrameTree, message: Any, *, static: bool) -> None:
    """Enter a TransformStamped. One that is not a rigid motion is passed over, as tf2 does."""
    try:
        pose = to_matrix(message.transform)
    except InputError:
        return
    tree.add(
        message.header.frame_id, message.child_frame_id, pose, None if static else to_seconds(message.header.stamp)
    )


def camera_info_topic(image_topic: str) -> str:
    """The image topic's sibling, as image_transport pairs them."""
    return re.sub(r"[^/]+$", "camera_info", image_topic.removesuffix("/compressed"))


def is_rectified(image_topic: str) -> bool:
    """By image_proc's convention: image_rect, image_rect_color, rect/image and the like."""
    return bool(re.search(r"(^|[/_])(rect|rectified|undistorted)($|[/_])", image_topic))


def to_camera(info: Any, *, rectified: bool) -> Camera | None:
    """The camera of the images that come with this CameraInfo. None if it is all zero, which means uncalibrated."""
    k, d, p = (list(getattr(info, name if hasattr(info, "k") else name.upper())) for name in "kdp")  # ROS 1: K, D, P
    if rectified:
        k, d = p if p[0] else k, []
    if not k[0]:
        return None
    lens = "equidistant" if info.distortion_model == "fisheye" else info.distortion_model
    if lens == "equidistant" and not rectified:
        d = d if any(d[4:]) else [*d, 0, 0, 0, 0][:4]  # drivers pad it to five
    elif not any(d):
        d, lens = [], "plumb_bob"
    camera = Camera.from_matrix(info.width, info.height, k, d, lens or "plumb_bob")
    # The calibration and the region are in the sensor's pixels, before binning.
    roi, across, down = info.roi, max(int(info.binning_x), 1), max(int(info.binning_y), 1)
    width, height = int(roi.width or info.width) // across, int(roi.height or info.height) // down
    return camera.cropped(int(roi.x_offset), int(roi.y_offset), width * across, height * down).resized(width, height)
