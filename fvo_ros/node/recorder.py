"""The other process of a live benchmark: plays a recording to the node, and times the odometry that comes back.

It reads job.json in the folder that it is given, and leaves `poses` and summary.json there.
"""

import json
import signal
import sys
import time
from pathlib import Path
from threading import Event, Thread

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from fvo_ros.bench.run import LIVE, Spool, live_record
from fvo_ros.errors import FvoError
from fvo_ros.geometry import adjoint, inverse
from fvo_ros.io.messages import split_seconds, to_matrix, to_twist
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.sources import open_recording
from fvo_ros.node.player import Player, ros_node
from fvo_ros.odometry.estimate import Estimate, State
from fvo_ros.odometry.mount import bare_mount

_PATIENCE = 5.0  # seconds that the last frame's pose is waited for


class Recorder:
    def __init__(self, node: Node, spool: Spool, base_from_camera: np.ndarray) -> None:
        self._spool, self._mount = spool, base_from_camera
        self._sent: dict[tuple[int, int], tuple[float, float]] = {}  # by ROS stamp: the stamp, and when it went out
        self._newest = (0, 0)
        self.frames, self.began, self.ended = 0, 0.0, 0.0
        self.diagnostics: dict[str, str] = {}
        self.message = "it gave no reason"
        node.create_subscription(Odometry, "fvo/odom", self._on_odometry, 100)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def sending(self, stamp: float) -> None:
        self.frames, self.began, self._newest = self.frames + 1, self.began or time.monotonic(), split_seconds(stamp)
        self._sent.setdefault(self._newest, (stamp, time.monotonic()))

    def waiting(self) -> bool:
        return self._newest in self._sent

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            self.diagnostics, self.message = {entry.key: entry.value for entry in status.values}, status.message

    def _on_odometry(self, message: Odometry) -> None:
        now, key = time.monotonic(), (message.header.stamp.sec, message.header.stamp.nanosec)
        if key not in self._sent:  # a held pose, which answers no frame
            return
        (stamp, sent), base, back = self._sent[key], to_matrix(message.pose.pose), inverse(self._mount)
        # From the base's terms back to the camera's, which are what is scored.
        from_base = adjoint(back)
        from_odom = from_base @ np.kron(np.eye(2), base[:3, :3].T)
        estimate = Estimate(
            stamp,
            back @ base @ self._mount,
            from_base @ to_twist(message.twist.twist),
            from_odom @ message.pose.covariance.reshape(6, 6) @ from_odom.T,
            from_base @ message.twist.covariance.reshape(6, 6) @ from_base.T,
            State(self.diagnostics.get("state", State.STARTING)),
        )
        self._spool.add(live_record(estimate, now - sent))
        self.ended = now
        del self._sent[key]


def main(folder: Path, ros_arguments: list[str]) -> None:
    stop, done = Event(), Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    job = json.loads((folder / "job.json").read_text())
    recording, fault = open_recording(job["path"], ReadOptions(**job["options"])), ""
    with ros_node("recorder", ros_arguments) as node, (folder / "poses").open("wb", buffering=0) as file:
        mount = recording.mount or bare_mount(job["image_rotation"])
        player, recorder = Player(node, recording, "image"), Recorder(node, Spool(LIVE, file), mount.base_from_camera)
        executor = SingleThreadedExecutor()
        executor.add_node(node)

        def listen() -> None:
            while not done.is_set():
                executor.spin_once(0.1)

        (listener := Thread(target=listen, daemon=True)).start()
        player.wait_for_subscriber(stop)
        try:
            player.play(stop, bit_depth=job["bit_depth"], sending=recorder.sending)
        except (FvoError, OSError) as error:
            fault = str(error)
        deadline = time.monotonic() + _PATIENCE
        while recorder.waiting() and time.monotonic() < deadline and not stop.wait(0.02):
            pass
        done.set()
        listener.join()
    summary = {
        "frames": recorder.frames + recording.skipped,
        "seconds": recorder.ended - recorder.began,
        "diagnostics": recorder.diagnostics,
        "message": recorder.message,
        "warnings": recording.warnings,
        "fault": fault,
    }
    (folder / "summary.json").write_text(json.dumps(summary))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[1:])
