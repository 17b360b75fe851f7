"""Writes bags, which appear whole or not at all."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import interfaces as qos
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from fvo_ros.camera import Camera
from fvo_ros.errors import OutputError
from fvo_ros.geometry import inverse
from fvo_ros.io import compose
from fvo_ros.io.messages import split_seconds

Write = Callable[[str, float, Any], None]  # topic, seconds, and a message from `compose`
CAMERA_FRAME = "camera_optical_frame"

_NEVER = qos.QosTime(0, 0)
# Without this, a player does not hand /tf_static to those who subscribe late.
_LATCHED = qos.Qos(
    qos.QosHistory.KEEP_LAST,
    1,
    qos.QosReliability.RELIABLE,
    qos.QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    qos.QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)


def _ros1_types() -> Any:
    types = get_typestore(Stores.ROS1_NOETIC)
    types.register({"tf2_msgs/msg/TFMessage": compose.TYPES.fielddefs["tf2_msgs/msg/TFMessage"]})
    return types


@contextmanager
def write_bag(path: Path, storage: str = "mcap", overwrite: bool = False) -> Iterator[Write]:
    """A ROS 1 bag if `path` ends in .bag, one file if in .mcap, and else a rosbag2 folder of mcap or sqlite3."""
    if path.exists() and not overwrite:
        raise OutputError(f"{path} exists: give another path, or --overwrite")
    if path.is_dir() and not (path / "metadata.yaml").exists():
        raise OutputError(f"{path} is a folder but not a bag, so it is not overwritten: give another path")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        made, ros1 = Path(scratch) / path.name, _ros1_types() if path.suffix == ".bag" else None
        # Version 8 is the newest that Humble reads.
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer: Any = rosbag1.Writer(made) if ros1 else rosbag2.Writer(made, version=8, storage_plugin=plugin)
        connections: dict[str, Any] = {}

        def write(topic: str, stamp: float, message: Any) -> None:
            kind, data = message.__msgtype__, compose.serialise(message)
            if topic not in connections:
                latched = {"latching": 1} if ros1 else {"offered_qos_profiles": [_LATCHED]}
                more = latched if topic == "/tf_static" else {}
                connections[topic] = writer.add_connection(topic, kind, typestore=ros1 or compose.TYPES, **more)
            sec, nanosec = split_seconds(stamp)
            writer.write(
                connections[topic], sec * 10**9 + nanosec, compose.TYPES.cdr_to_ros1(data, kind) if ros1 else data
            )

        with writer:
            yield write
        if path.is_dir():
            shutil.rmtree(path)
        (next(made.glob("*.mcap")) if path.suffix == ".mcap" else made).replace(path)


def write_sequence(
    path: Path,
    shots: Iterable[tuple[float, np.ndarray, np.ndarray]],
    camera: Camera,
    mount: np.ndarray | None = None,
    storage: str = "mcap",
    compressed: bool = False,
    overwrite: bool = False,
) -> None:
    """A camera's bag with ground truth, from (stamp, grey or RGB image, world_from_camera).

    `mount` is base_from_camera for a base on the ground. With one, /ground_truth describes base_link.
    """
    topic = "/camera/image_raw/compressed" if compressed else "/camera/image_raw"
    picture = compose.compressed_image if compressed else compose.image
    moving, camera_from_moving = (CAMERA_FRAME, np.eye(4)) if mount is None else ("base_link", inverse(mount))
    with write_bag(path, storage, overwrite) as write:
        for index, (stamp, image, pose) in enumerate(shots):
            if index == 0 and mount is not None:
                edges = [("base_link", "base_footprint", np.eye(4)), ("base_link", CAMERA_FRAME, mount)]
                write("/tf_static", stamp, compose.transforms(stamp, edges))
            write("/camera/camera_info", stamp, compose.camera_info(stamp, CAMERA_FRAME, camera))
            write(topic, stamp, picture(stamp, CAMERA_FRAME, image))
            write("/ground_truth", stamp, compose.odometry(stamp, "world", moving, pose @ camera_from_moving))
