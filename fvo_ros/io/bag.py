"""A ROS 1 or ROS 2 bag as a recording. Calibration and mount are found as the node finds them."""

import logging
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.errors import InputError
from fvo_ros.frames import FrameTree, frame_name
from fvo_ros.geometry import adjoint, inverse
from fvo_ros.io import messages
from fvo_ros.io.bag_files import BagFiles, Message
from fvo_ros.io.bag_tf import PoseLog, TfHistory, tf_topics
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.recording import Event, Frame, Recording, WheelSpeed, decode
from fvo_ros.io.trajectories import Trajectory
from fvo_ros.odometry.base_frame import camera_speed
from fvo_ros.odometry.mount import Mount, find_mount, ground_frame

log = logging.getLogger(__name__)

_IMAGES = ("Image", "CompressedImage")
_POSES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "TransformStamped")
_TWISTS = ("Odometry", "TwistStamped", "TwistWithCovarianceStamped")
# Only a name like this is taken for the truth unasked: /odom is some other estimate.
_TRUTH = re.compile(r"ground_?truth|(^|[/_])gt($|[/_])", re.IGNORECASE)
_TF_SECONDS = 5  # of /tf, in which a mount that is not static must show


def _inner(message: Any, field: str) -> Any:
    """The Pose or Twist, with or without a covariance around it."""
    outer = getattr(message, field)
    return getattr(outer, field, outer)


class Bag(Recording):
    def __init__(self, path: Path, options: ReadOptions, files: list[Path]) -> None:
        super().__init__(path, options)
        if options.fps or options.times:
            raise InputError("--fps and --times are for videos and images: a bag has its own stamps")
        # Splitting numbers a bag's parts.
        if len({re.sub(r"(_\d+)?\.(mcap|db3|bag).*", "", file.name) for file in files}) > 1:
            raise InputError(f"{path} holds several bags, such as {files[0].name} and {files[-1].name}: give one")
        parts = {int(part[1]) for file in files if (part := re.search(r"_(\d{1,5})\.", file.name))}
        if missing := parts and set(range(min(parts), max(parts))) - parts:
            self.warn(f"part {min(missing)} of the bag is missing, and the motion during it is lost")
        self.files = BagFiles(files, self.warn)
        self.kind = "ROS 1 bag" if ".bag" in files[0].suffixes else "ROS 2 bag"
        self.source = self._image_topic()
        self.count = self.files.topics[self.source].messages
        self.frame = frame_name(self._first(self.source).header.frame_id)
        self._info = "" if options.camera or (path / "camera.yaml").is_file() else self._info_topic()
        self.camera = self._calibration(self._first(self._info)) if self._info else None
        self._wheels = options.wheel_topic and self._topic(options.wheel_topic, _TWISTS, "--wheel-topic")
        self._tree = FrameTree()  # as the bag starts
        self.mount = self._find_mount() if options.base_frame else None
        if self._wheels and not self.mount:
            raise InputError(
                "--wheel-topic needs the camera's mount, to carry the wheels' speed to it: check --base-frame"
            )
        self.height = self.mount.height if self.mount else 0.0

    def _topic(self, name: str, kinds: tuple[str, ...], flag: str) -> str:
        choices = self.files.of_kind(*kinds)
        for topic in choices:
            if topic.lstrip("/") == name.lstrip("/"):
                return topic
        hint = f"{flag} is one of {', '.join(choices)}" if choices else "it has none"
        raise InputError(f"{self.path} has no topic {name} of type {' or '.join(kinds)}: {hint}")

    def _image_topic(self) -> str:
        if self.options.topic:
            return self._topic(self.options.topic, _IMAGES, "--topic")
        every = self.files.of_kind(*_IMAGES)
        pictures = [topic for topic in every if "depth" not in topic.lower()] or every
        # A raw topic and its compressed copy are one camera.
        cameras = [topic for topic in pictures if not (topic.endswith("/compressed") and topic[:-11] in pictures)]
        if not cameras:
            raise InputError(f"{self.path} has no image topic; it holds {', '.join(self.files.topics) or 'nothing'}")
        if len(cameras) > 1:
            raise InputError(f"{self.path} has several image topics: pick one with --topic from {', '.join(cameras)}")
        return cameras[0]

    def _first(self, topic: str) -> Any:
        for message in self.files.read(topic):
            return message.decode()
        raise InputError(f"{self.path} is damaged: its index lists messages on {topic} that it does not hold")

    def _info_topic(self) -> str:
        topics, sibling = self.files.of_kind("CameraInfo"), messages.camera_info_topic(self.source)
        if sibling in topics:
            return sibling
        same = [
            topic for topic in topics if self.frame and frame_name(self._first(topic).header.frame_id) == self.frame
        ]
        return same[0] if len(same) == 1 else ""

    def _calibration(self, info: Any) -> Camera | None:
        return messages.to_camera(info, rectified=messages.is_rectified(self.source))

    def _find_mount(self) -> Mount | None:
        tree, base = self._tree, self.options.base_frame
        for static in (True, False):
            end = None
            for message in self.files.read(*tf_topics(self.files, static)):
                end = end or message.received + _TF_SECONDS
                if not static and message.received > end:
                    break
                for transform in message.decode().transforms:
                    messages.add_transform(tree, transform, static=static)
        if tree.lookup(base, self.frame) is None:
            missing = f"the bag's TF does not join {base} to the images' frame {self.frame!r}"
            if base != ReadOptions().base_frame:
                raise InputError(f"{missing}; it has {', '.join(sorted(tree.frames())) or 'no frames'}")
            log.log(logging.WARNING if tree.frames() else logging.INFO, "%s: no mount is used", missing)
            return None
        mount = find_mount(tree, base, self.frame, axes=self.options.camera_axes, stamp=0.0)
        if mount.warning:
            self.warn(mount.warning)
        self._frame_from_camera = inverse(np.asarray(tree.lookup(base, self.frame, 0.0))) @ mount.base_from_camera
        ground = ground_frame(base)
        if mount.height and ground != base:
            parent, child = (ground, base) if ground in tree.lineage(base) else (base, ground)
            self.ground_edges = [(parent, child, np.asarray(tree.lookup(parent, child, 0.0)))]
        return mount

    def _stamp(self, message: Message, content: Any) -> float:
        stamp = messages.to_seconds(content.header.stamp)
        # Simulated time starts at zero too.
        if not stamp and message.received > 1e6:
            self.warn(f"messages on {message.topic} have no stamp: the time of recording stands in")
            return message.received
        return stamp

    def stamps(self) -> np.ndarray:
        return np.array([self._stamp(message, message.decode()) for message in self.files.read(self.source)])

    def _camera_speed(self, wheels: Any) -> float:
        twist = messages.to_twist(_inner(wheels, "twist"))
        frame = getattr(wheels, "child_frame_id", "") or self.options.base_frame
        base_from_wheels = self._tree.lookup(self.options.base_frame, frame)
        if not self.mount or base_from_wheels is None or not np.isfinite(twist).all():
            raise InputError(f"a twist is not finite, or TF does not join its frame {frame} to the base")
        return camera_speed(self.mount.base_from_camera, adjoint(base_from_wheels) @ twist)

    def events(self, grey: bool = False, bit_depth: int = 16) -> Iterator[Event]:
        self.skipped, camera, faulty = 0, self.camera, set()
        for message in self.files.read(self.source, self._info, self._wheels):
            try:
                content = message.decode()
                if message.topic == self.source:
                    yield Frame(self._stamp(message, content), decode(content, grey, bit_depth))
                elif message.topic == self._wheels:
                    yield WheelSpeed(self._stamp(message, content), self._camera_speed(content))
                elif (calibration := self._calibration(content)) and calibration != camera:
                    yield (camera := calibration)
            except InputError as error:
                if message.topic == self.source:
                    self.skip(f"at {message.received:.3f} s", error)
                elif message.topic not in faulty:
                    faulty.add(message.topic)
                    self.warn(f"messages on {message.topic} are skipped: {error}")

    @cached_property
    def _history(self) -> TfHistory:
        return TfHistory(self.files, tf_topics(self.files, static=False))

    def to_camera(self, trajectory: Trajectory, frame: str) -> Trajectory:
        base = frame_name(self.options.base_frame)
        name = base if frame == "base" else frame_name(frame)
        # With body axes on the images' frame, only the mount says where the camera looks.
        optical = self._frame_from_camera if self.mount else np.eye(4)
        if name == base and self.mount and not self.mount.moves:
            return trajectory.of(self.mount.base_from_camera)
        if frame in ("camera", "camera_body") or (frame == "body" and self.body_from_camera is not None):
            return super().to_camera(trajectory, frame)
        if name == self.frame:
            return trajectory.of(optical)
        offsets = self._history.between(name, self.frame, trajectory.stamps)
        if offsets is None:
            return super().to_camera(trajectory, frame)
        return Trajectory(offsets.stamps, trajectory.at(offsets.stamps)[0] @ offsets.poses @ optical)

    def _truth_from_tf(self, topic: str, frames: str) -> Trajectory:
        history = self._history if topic in tf_topics(self.files, static=False) else TfHistory(self.files, [topic])
        world, _, moving = frames.partition(".")
        trajectory = history.between(world, moving or self.frame)
        if not trajectory:
            raise InputError(
                f"no moving transform on {topic} joins {world!r} to {moving or self.frame!r}: "
                f"write {topic}:WORLD.FRAME, with two of {', '.join(sorted(history.tree.frames()))}"
            )
        return self.to_camera(trajectory, (moving and self.options.ground_truth_frame) or moving or f"/{self.frame}")

    def _truth_from_topic(self, topic: str) -> Trajectory:
        poses, child = PoseLog(), ""
        for message in self.files.read(topic):
            content = message.decode()
            child, stamp = getattr(content, "child_frame_id", ""), self._stamp(message, content)
            if hasattr(content, "transform"):
                poses.add(stamp, content.transform.translation, content.transform.rotation)
            else:
                poses.add(stamp, (pose := _inner(content, "pose")).position, pose.orientation)
        frame = self.options.ground_truth_frame or (child and f"/{child}")
        if not frame and not self.mount:
            raise InputError(f"{topic} does not name the frame that it describes: say which with --ground-truth-frame")
        log.info("ground truth: %s, as poses of %s", topic, frame_name(frame or self.options.base_frame))
        return self.to_camera(poses.trajectory(), frame or "base")

    def ground_truth(self) -> Trajectory | None:
        named = self.options.ground_truth
        if not named:
            topics = self.files.of_kind(*_POSES)
            likely = [topic for topic in topics if _TRUTH.search(topic)]
            if len(likely) == 1:
                return self._truth_from_topic(likely[0])
            if topics:
                log.info("to score the poses, name their truth with --ground-truth: %s", ", ".join(topics))
            return None
        if (file := Path(named).expanduser()).is_file() or (file.suffix and ":" not in named):
            return super().ground_truth()
        name, _, frames = named.partition(":")
        topic = self._topic(name, (*_POSES, "TFMessage"), "--ground-truth")
        is_tf = topic in self.files.of_kind("TFMessage")
        return self._truth_from_tf(topic, frames) if is_tf else self._truth_from_topic(topic)
