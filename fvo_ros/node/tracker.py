"""The thread that turns the newest frame into a published pose."""

import threading
import time
from collections import deque
from typing import NamedTuple

from rclpy.node import Node

from fvo_ros.errors import InputError
from fvo_ros.frames import frame_name
from fvo_ros.io.images import decode_image
from fvo_ros.io.messages import to_seconds
from fvo_ros.node.camera_input import CameraInput, Frame
from fvo_ros.node.debug_view import DebugView
from fvo_ros.node.outputs import Outputs
from fvo_ros.node.settings import NodeSettings
from fvo_ros.node.transforms import Transforms
from fvo_ros.node.wheels import Wheels
from fvo_ros.odometry.base_frame import BaseFrame, pose_from_angles
from fvo_ros.odometry.estimate import State, Status
from fvo_ros.odometry.visual_odometry import VisualOdometry


class Timing(NamedTuple):
    latency: float  # seconds from an image's callback until its pose is out
    core: float  # the part of that inside VisualOdometry.track


class Tracker(threading.Thread):
    """Its plain attributes are for other threads to read."""

    def __init__(self, node: Node, settings: NodeSettings) -> None:
        super().__init__(name="tracker", daemon=True)
        self._settings = settings
        self.sim_time: bool = node.get_parameter("use_sim_time").value
        self.camera = CameraInput(node, settings)
        self.transforms = Transforms(node, settings)
        self.outputs = Outputs(node, settings)
        self.wheels = Wheels(node, settings.wheel_odom_topic, self.transforms) if settings.wheel_odom_topic else None
        self._view = DebugView(node)
        self._base = self._new_base()
        self._busy = threading.Lock()  # held for a whole frame, so that a service acts between two

        self.status: Status | None = None  # None until the engine is ready
        self.state, self.reason = State.STARTING, ""
        self.fault = ""  # why the last frame gave no pose, if it gave none
        self.faults: deque[str] = deque(maxlen=1)  # the newest that has not been logged
        self.mount_warning = ""
        self.paused = self.stopping = False
        self.processed = self.refused = self.stale = 0
        self.timings: deque[Timing] = deque(maxlen=300)
        self.error: BaseException | None = None  # what ended the thread

    def _new_base(self) -> BaseFrame:
        return BaseFrame(pose_from_angles(self._settings.initial_pose), self._settings.planar)

    def run(self) -> None:
        try:
            self._odometry = VisualOdometry(settings=self._settings.for_odometry(self.sim_time))
            self.status = self._odometry.status()
            while not self.stopping:
                if frame := self.camera.take(timeout=0.2):
                    with self._busy:
                        self._handle(frame)
        except BaseException as error:
            self.error = error

    def _handle(self, frame: Frame) -> None:
        if self.paused:
            return
        try:
            self._track(frame)
        except InputError as error:
            self.refused += 1
            self.fault = str(error)
        if self.fault:
            self.faults.append(self.fault)
        self.status = self._odometry.status()

    def _track(self, frame: Frame) -> None:
        odometry, header = self._odometry, frame.message.header
        mount = self.transforms.mount(header)
        self.mount_warning = mount.warning
        image = decode_image(frame.message, grey=odometry.spec.matches, bit_depth=self._settings.bit_depth)
        odometry.set_mount(mount.height, mount.rotation)
        if odometry.spec.matches:  # the other models need no calibration, so a bad one must not stop them
            odometry.set_camera(self.camera.camera())
        for stamp, speed in self.wheels.speeds(mount) if self.wheels else ():
            odometry.add_wheel_speed(stamp, speed)

        stamp, began = to_seconds(header.stamp), time.monotonic()
        estimate = odometry.track(image, stamp)
        core = time.monotonic() - began
        if estimate.dropped:
            self.stale += 1
            cause = estimate.reason if stamp else "the images' stamps are all zero, so have the driver stamp them"
            self.fault = f"dropped a frame: {cause}"
            return

        base = self._base.update(estimate, mount)
        child = self._settings.base_frame or f"{frame_name(header.frame_id) or 'camera'}_body"
        self.state, self.reason, self.fault = estimate.state, estimate.reason, ""
        self.outputs.publish(header.stamp, child, base)
        self.transforms.send(header, child, base.pose, mount)
        self.processed += 1
        self.timings.append(Timing(time.monotonic() - frame.arrival, core))
        self._view.publish(odometry.view, header, child, mount)
        odometry.catch_up()

    def reset(self) -> None:
        with self._busy:
            if self.status:
                self._odometry.reset()
            self._base, self.state, self.reason = self._new_base(), State.STARTING, ""
            self.outputs.reset()

    def pause(self) -> None:
        with self._busy:
            self.paused = True

    def resume(self) -> None:
        with self._busy:
            if self.paused and self.status:
                self._odometry.restart()
                self.state, self.reason = State.STARTING, ""
            self.paused = False
