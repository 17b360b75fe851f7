"""The node as its own process, and the rest of a robot around it, over real DDS."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import yaml

from fvo_ros.geometry import inverse
from fvo_ros.io import compose
from fvo_ros.io.messages import split_seconds, to_matrix, to_twist

PATIENCE = float(
    os.environ.get("FVO_TEST_PATIENCE", 240)
)  # seconds: the first start builds the engine, maybe on a loaded machine
OPTICAL = "camera_optical_frame"
START = 1_700_000_000.0


@cache
def rendered(**shoot):
    """A rendered robot's frames, with `truth` as the base's poses from where it starts."""
    from fvo_ros.training.sequence import Sequence

    sequence = Sequence(kind="robot", **shoot)
    return SimpleNamespace(
        images=list(sequence.images()),
        stamps=START + sequence.stamps,
        truth=inverse(sequence.base_poses[0]) @ sequence.base_poses,
        camera=sequence.camera,
        mount=sequence.mount,
        height=sequence.camera_height,
    )


def drive():
    return rendered(seconds=6, fps=15, mount_forward=0.2)


def poses(messages):
    return np.array([to_matrix(message.pose.pose) for message in messages])


def twist(message):
    return to_twist(message.twist.twist)


def stamp_of(message):
    return message.header.stamp.sec, message.header.stamp.nanosec


class NodeProcess:
    def __init__(self, robot, arguments, namespace, parameters):
        from diagnostic_msgs.msg import DiagnosticArray
        from nav_msgs.msg import Odometry
        from std_msgs.msg import Bool

        self.robot, self.name = robot, f"{namespace}/fvo"
        folder = Path(tempfile.mkdtemp(dir=robot.folder))
        (folder / "params.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
        command = [sys.executable, "-m", "fvo_ros.node", "--ros-args", "--params-file", folder / "params.yaml"]
        command += ["-r", f"__ns:={namespace or '/'}", "-r", "image:=camera/image_raw", *arguments]
        self._log = folder / "log"
        with self._log.open("w") as log:
            environment = os.environ | {"ROS_PYTHON_CHECK_FIELDS": "1", "ROS_LOG_DIR": str(folder)}
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment, cwd=folder)
        self.odometry = robot.listen(Odometry, f"{self.name}/odom")
        self.lost = robot.listen(Bool, f"{self.name}/lost")
        self._diagnostics = robot.listen(DiagnosticArray, "/diagnostics")

    @property
    def log(self):
        return self._log.read_text()

    def says(self, words):
        self.robot.until(lambda: words in self.log, f"the log to say {words!r}")

    def is_lost(self, lost=True):
        self.lost.clear()
        self.robot.until(lambda: self.lost and self.lost[-1].data == lost, f"~/lost to be {lost}")

    def diagnoses(self, **expected):
        """The next status that holds these values, as a dict that has its message and level too."""
        self._diagnostics.clear()

        def found():
            for status in (status for array in self._diagnostics for status in array.status):
                values = {item.key: item.value for item in status.values}
                values |= {"message": status.message, "level": status.level}
                ours = status.name == f"{self.name[1:]}: odometry"
                if ours and all(values.get(key) == str(value) for key, value in expected.items()):
                    return values

        return self.robot.until(found, lambda: f"diagnostics with {expected}, not {self._diagnostics[-1:]}")

    def answer(self, stamp):
        """The odometry that bears this stamp, and has come since the last answer."""
        wanted = split_seconds(stamp)
        found = self.robot.until(lambda: [m for m in self.odometry if stamp_of(m) == wanted], f"odometry at {stamp}")
        self.odometry.clear()
        return found[0]

    def call(self, service, kind=None, **request):
        from std_srvs.srv import Empty

        client = self.robot.node.create_client((kind := kind or Empty), f"{self.name}/{service}")
        self.robot.until(client.service_is_ready, service)
        future = client.call_async(kind.Request(**request))
        self.robot.until(future.done, f"an answer from {service}")
        return future.result()

    def stop(self):
        """As Ctrl-C does. Returns the exit status."""
        self.robot.processes.remove(self)
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE)


class Robot:
    """Spins only while it waits."""

    def __init__(self, context, folder):
        import rclpy
        from rclpy.executors import SingleThreadedExecutor
        from tf2_msgs.msg import TFMessage

        self.folder, self.processes = folder, []
        self.node = rclpy.create_node("robot", context=context, start_parameter_services=False, enable_rosout=False)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        self._publishers, self._static = {}, {}
        self.heard = defaultdict(list)
        self._tf = self.listen(TFMessage, "/tf")

    def start(self, *arguments, namespace="", **parameters):
        # A loaded machine must not pass for a dead camera, unless a test is about that.
        process = NodeProcess(self, arguments, namespace, {"frame_timeout": 60.0, "threads": 1} | parameters)
        self.processes.append(process)
        return process

    def until(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            if time.monotonic() > deadline or any(node.process.poll() is not None for node in self.processes):
                logs = "\n".join(node.log for node in self.processes)
                raise AssertionError(f"gave up waiting for {what() if callable(what) else what}\n{logs}")
            self._executor.spin_once(0.02)
        return result

    def listen(self, kind, topic):
        if topic not in self.heard:
            self.node.create_subscription(kind, topic, self.heard[topic].append, 1000)
        return self.heard[topic]

    def transforms(self):
        return [transform for message in self._tf for transform in message.transforms]

    def publish(self, topic, message, *, reliable=True, latched=False, wait=1):
        """A message from `compose`. The topic's first one sets its QoS, and waits for this many subscribers."""
        from importlib import import_module

        from rclpy.qos import QoSProfile

        if topic not in self._publishers:
            package, _, name = message.__msgtype__.split("/")
            qos = QoSProfile(depth=100, reliability=1 if reliable else 2, durability=1 if latched else 2)
            publisher = self.node.create_publisher(getattr(import_module(f"{package}.msg"), name), topic, qos)
            self._publishers[topic] = publisher
            self.until(lambda: publisher.get_subscription_count() >= wait, f"a subscriber to {topic}")
        self._publishers[topic].publish(bytes(compose.serialise(message)))

    def withdraw(self, topic):
        self.node.destroy_publisher(self._publishers.pop(topic))

    def fix(self, *edges):
        """Publish static transforms, as (parent, child, parent_from_child)."""
        self._static |= {edge[1]: edge for edge in edges}
        self.publish("/tf_static", compose.transforms(0, self._static.values()), latched=True, wait=0)

    def calibrate(self, camera, namespace=""):
        self.publish(f"{namespace}/camera/camera_info", compose.camera_info(0, OPTICAL, camera), latched=True)

    def show(self, node, image, stamp, frame=OPTICAL, topic="camera/image_raw", **qos):
        """Publish pixels or a message, and return the node's odometry for them."""
        message = compose.image(stamp, frame, image) if isinstance(image, np.ndarray) else image
        self.publish(f"{node.name.removesuffix('fvo')}{topic}", message, **qos)
        return node.answer(stamp)

    def play(self, node, clip, frames=slice(None), shift=0.0, **more):
        """One frame at a time, so that no result depends on the machine's speed."""
        return [self.show(node, image, t + shift, **more) for image, t in zip(clip.images[frames], clip.stamps[frames])]

    def ready(self, node, camera=None, lost=True):
        """Wait until the node has what was latched, and both sides have found each other."""
        if camera:
            self.calibrate(camera, node.name.removesuffix("/fvo"))
        node.says("ready for images")
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked()
        node.diagnoses()
        node.is_lost(lost)
        return node


@contextmanager
def running_robot(folder):
    import rclpy

    context = rclpy.Context()
    rclpy.init(context=context, args=[])
    robot = Robot(context, folder)
    try:
        yield robot
        for node in list(robot.processes):
            assert node.stop() == 0 and "Traceback" not in node.log, node.log
    finally:
        for node in robot.processes:
            node.process.kill()
            node.process.wait()
        robot.node.destroy_node()
        context.shutdown()
