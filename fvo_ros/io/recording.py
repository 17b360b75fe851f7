"""What every kind of recording offers."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.errors import InputError
from fvo_ros.io.calibration import read_calibration
from fvo_ros.io.images import decode_image
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.trajectories import Trajectory, read_trajectory
from fvo_ros.odometry.mount import Mount, bare_mount
from fvo_ros.preprocess import quarter_turn

log = logging.getLogger(__name__)

_JPEG = b"\xff\xd8"


class Frame(NamedTuple):
    stamp: float
    image: np.ndarray  # 8 bits: (H, W) grey or (H, W, 3) RGB


class WheelSpeed(NamedTuple):
    stamp: float
    speed: float  # of the camera, m/s


Event = Frame | WheelSpeed | Camera  # a Camera is a calibration that has changed


def decode(message: Any, grey: bool, bit_depth: int) -> np.ndarray:
    """Lossless codecs round grey their own way, so colour comes first: their frames then equal a raw topic's."""
    direct = hasattr(message, "encoding") or bytes(message.data[:2]) == _JPEG
    image = decode_image(message, grey=grey and direct, bit_depth=bit_depth)
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if grey and image.ndim == 3 else image


def recording_name(path: Path) -> str:
    """For tables and folders."""
    path = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100 (a link keeps its own name)
    name = path.name if path.is_dir() else path.parent.name if path.name == "metadata.yaml" else path.stem
    return "".join(char if char.isprintable() else "?" for char in name).strip(".") or "input"


class Recording(ABC):
    """One camera's frames, and what is known about them. Frames are read anew, one at a time, on each pass."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options, self.name = path, options, recording_name(path)
        self.kind = ""  # in words
        self.source = ""  # the images' topic or folder
        self.count = 0  # frames; a video's is its container's estimate
        self.camera: Camera | None = None
        self.mount: Mount | None = None
        self.ground_edges: list[tuple[str, str, np.ndarray]] = []  # the TF between the base and the ground
        self.height = 0.0  # metres above the ground; 0 is unknown
        self.body_from_camera: np.ndarray | None = None
        self.truth_frame = ""  # what ground-truth files describe, where a data set has its own convention
        self.own_truth: Callable[[], Trajectory | None] = lambda: None
        self.warnings: list[str] = []
        self.skipped = 0  # unreadable frames of the latest pass

    @abstractmethod
    def events(self, grey: bool = False, bit_depth: int = 16) -> Iterator[Event]:
        """All that the odometry is fed, in order. Frames that cannot be decoded are left out and counted."""

    @abstractmethod
    def stamps(self) -> np.ndarray:
        """Of every frame."""

    @property
    def rotation(self) -> int:
        """Degrees clockwise that turn the images upright."""
        return self.mount.rotation if self.mount else 0

    def rigid_base(self, rotation: int = -1) -> tuple[str, Mount]:
        """A frame with body axes that is fixed to the camera: the robot's base if it is, else one at the camera."""
        if self.mount and not self.mount.moves:
            return self.options.base_frame, self.mount
        return "camera_body", bare_mount(self.rotation if rotation < 0 else rotation)

    def frames(self, grey: bool = False, bit_depth: int = 16) -> Iterator[Frame]:
        return (event for event in self.events(grey, bit_depth) if isinstance(event, Frame))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning("%s", message)

    def skip(self, what: str, error: Exception) -> None:
        self.skipped += 1
        if self.skipped == 1:
            self.warn(f"frames that cannot be read are skipped; the first is {what}: {error}")

    def size(self) -> tuple[int, int]:
        """The first frame's width and height."""
        for frame in self.frames(grey=True):
            return frame.image.shape[1], frame.image.shape[0]
        raise InputError(f"{self.path} has no frame that can be read")

    def calibrate(self, path: Path) -> None:
        """From this file, unless the options name another."""
        given = Path(self.options.camera).expanduser() if self.options.camera else path
        self.camera, body = read_calibration(given, self.size, self.source)
        self.body_from_camera = self.body_from_camera if body is None else body

    def to_camera(self, trajectory: Trajectory, frame: str) -> Trajectory:
        """The camera's trajectory, from that of the named frame."""
        if frame == "base" and not self.mount:
            raise InputError("the ground truth describes the base, but the recording has no mount: check --base-frame")
        if frame == "body" and self.body_from_camera is None:
            raise InputError(
                "the ground truth describes an IMU's body: give a --camera file with T_BS or T_cam_imu, "
                "or say what it describes with --ground-truth-frame"
            )
        offset = {
            "camera": np.eye(4),
            "camera_body": bare_mount(quarter_turn(self.rotation)).base_from_camera,
            "base": self.mount.base_from_camera if self.mount else None,
            "body": self.body_from_camera,
        }.get(frame)
        if offset is None:
            raise InputError(
                f"nothing places the camera in the ground truth's frame {frame.lstrip('/')!r}: "
                "set --ground-truth-frame to camera, camera_body, base, body or a frame in the bag's TF"
            )
        return trajectory.of(offset)

    def read_poses(self, path: Path, frame: str = "") -> Trajectory:
        """The camera's trajectory from a file, which describes `frame` or else what its format usually does."""
        trajectory, usual = read_trajectory(path, self.stamps)
        return self.to_camera(trajectory, frame or usual)

    def _read_truth(self, path: Path) -> Trajectory:
        return self.read_poses(path, self.options.ground_truth_frame or self.truth_frame)

    def find_truth(self, path: Path) -> None:
        """Take this file for the recording's own ground truth, if it is there."""
        if path.is_file():
            self.own_truth = lambda: self._read_truth(path)

    def ground_truth(self) -> Trajectory | None:
        """The camera's optical frame in the ground truth's world."""
        if self.options.ground_truth:
            return self._read_truth(Path(self.options.ground_truth).expanduser())
        return self.own_truth()
