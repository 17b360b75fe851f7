"""The node's rate, drops, latency, overhead, memory and start-up, with a camera in another process.

    scripts/isolated.sh .venv/bin/python benchmarks/node.py [WORD...] [--seconds S] [--soak FRAMES]

Latency runs from the camera's publish call to the odometry's callback. `track` is VisualOdometry.track inside the node,
and so the baseline of the same run: the node adds all else of the latency, transport both ways included.
"""

import argparse
import os
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import resources
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np
import psutil
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from fvo_ros import VisualOdometry
from fvo_ros.io import compose
from fvo_ros.io.messages import split_seconds
from fvo_ros.node.player import ros_node
from fvo_ros.node.topics import advertise
from fvo_ros.training.sequence import Sequence

RATE = 30
FRAME = "camera_optical_frame"
PROFILE = str(resources.files("fvo_ros.node") / "fastdds.xml")


class Case(NamedTuple):
    width: int
    height: int
    encoding: str
    variant: str = ""

    def __str__(self):
        return f"{self.width}x{self.height} {self.encoding}{', ' * bool(self.variant)}{self.variant}"


CASES = [
    Case(640, 480, "rgb8"),
    Case(640, 480, "rgb8", "one core busy"),
    Case(640, 480, "rgb8", "default DDS"),
    Case(640, 480, "rgb8", "distorted"),
    Case(640, 480, "bayer_rggb8"),
    Case(640, 480, "jpeg"),
    Case(320, 240, "mono8"),
    Case(1920, 1080, "yuyv"),
    Case(1920, 1080, "jpeg"),
    Case(3840, 2160, "bayer_rggb8"),
]


def picture(grey, case):
    pixels = cv2.resize(grey, (case.width, case.height))
    if case.encoding == "jpeg":
        return compose.compressed_image(0, FRAME, cv2.merge([pixels] * 3))
    planes = {"rgb8": [pixels] * 3, "yuyv": [pixels, np.full_like(pixels, 128)]}.get(case.encoding, [pixels])
    return replace(compose.image(0, FRAME, cv2.merge(planes)), encoding=case.encoding)


def stamped(data, stamp):
    return data[:4] + struct.pack("<iI", *stamp) + memoryview(data)[12:]


class Rig:
    """A camera that plays a clip to and fro, and the node that it feeds."""

    def __init__(self, stack, case, sequence, clip):
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = PROFILE
        if case.variant == "default DDS":
            del os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"]
        ros = stack.enter_context(ros_node("camera", []))
        stack.callback(ros.destroy_node)
        camera = sequence.camera.resized(case.width, case.height)
        camera = replace(camera, distortion=(-0.05, 0.01, 0, 0, 0)) if case.variant == "distorted" else camera
        self._info = bytes(compose.serialise(compose.camera_info(0, FRAME, camera)))
        self.frames = [bytes(compose.serialise(picture(grey, case))) for grey in clip]
        self.frames += self.frames[-2:0:-1]
        self._images = advertise(ros, CompressedImage if case.encoding == "jpeg" else Image, "image", 2)
        self._infos = advertise(ros, CameraInfo, "camera_info")
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        mount = compose.transforms(0, [("base_link", FRAME, sequence.mount)])
        ros.create_publisher(TFMessage, "/tf_static", latched).publish(bytes(compose.serialise(mount)))
        ros.create_subscription(Odometry, "fvo/odom", self._on_odometry, 100)
        ros.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(ros)
        self.sent, self.latencies, self.said, self._numbers = {}, [], {}, count()

        began = time.monotonic()
        self.node = self._start(stack, "-m", "fvo_ros.node", "--ros-args", "--log-level", "error")
        while not self.latencies:
            assert self.node.poll() is None, "the node has stopped"
            self.play(1)
        self.start_up = time.monotonic() - began
        if case.variant == "one core busy":
            self._start(stack, "-c", "while True: pass")

    @staticmethod
    def _start(stack, *words):
        process = stack.enter_context(psutil.Popen([sys.executable, *words], stdout=subprocess.DEVNULL))
        stack.callback(process.terminate)
        return process

    def _on_odometry(self, message):
        assert np.isfinite([message.pose.pose.position.x, *message.pose.covariance, *message.twist.covariance]).all()
        if sent := self.sent.pop((message.header.stamp.sec, message.header.stamp.nanosec), None):
            self.latencies.append(1e3 * (time.monotonic() - sent))

    def _on_diagnostics(self, message):
        self.said = {item.key: item.value for item in message.status[0].values}

    def send(self, data, seconds):
        stamp = split_seconds(1000 + seconds)
        image = stamped(data, stamp)
        self._infos.publish(stamped(self._info, stamp))
        self.sent[stamp] = time.monotonic()
        self._images.publish(image)
        return stamp

    def spin(self, deadline, done=lambda: False):
        while not done() and (left := deadline - time.monotonic()) > 0:
            self._executor.spin_once(left)

    def play(self, frames):
        began = time.monotonic()
        for step, number in zip(range(frames), self._numbers):
            self.send(self.frames[number % len(self.frames)], number / RATE)
            self.spin(began + (step + 1) / RATE)

    def megabytes(self):
        """Without the middleware's shared memory, which belongs to the camera."""
        maps = self.node.memory_maps()
        return sum(region.rss for region in maps if not region.path.startswith("/dev/shm")) / 1e6


def measure(rig, case, seconds):
    rig.play(RATE)
    frames, began, cpu = round(seconds * RATE), time.monotonic(), sum(rig.node.cpu_times()[:2])
    rig.sent.clear()
    rig.latencies.clear()
    rig.play(frames)
    elapsed, cpu = time.monotonic() - began, sum(rig.node.cpu_times()[:2]) - cpu
    rig.spin(time.monotonic() + 0.3)
    median, worst = np.percentile(rig.latencies, [50, 99])
    track, inside = float(rig.said["core_ms"]), float(rig.said["latency_ms"])
    print(
        f"| {case} | {len(rig.latencies) / elapsed:.1f} | {len(rig.sent)} of {frames} | {median:.1f} | {worst:.1f} "
        f"| {track:.1f} | {median - track:.1f} | {inside - track:.1f} | {100 * cpu / elapsed:.0f} "
        f"| {rig.megabytes():.0f} | {rig.start_up:.1f} |",
        flush=True,
    )


def fresh_run(odometry, clip):
    """Milliseconds for each frame of a run that has no past, and so tells only how fast the machine is just now."""
    odometry.reset()
    times = []
    for number, image in enumerate(clip):
        began = time.monotonic()
        odometry.track(image, number / RATE)
        times.append(1e3 * (time.monotonic() - began))
        odometry.catch_up()
    return times


def soak(rig, case, frames, baseline):
    """As fast as the node answers, with a fault every few seconds. The baseline takes turns with it."""
    black = bytes(compose.serialise(picture(np.zeros((8, 8), np.uint8), case)))
    unknown = bytes(compose.serialise(replace(picture(np.zeros((8, 8), np.uint8), case), encoding="32FC1")))
    random, seconds, fault, data = np.random.default_rng(0), 100.0, "", b""
    fresh = []
    print(f"| Frames | Median ms | 99% ms | Baseline ms | Median / baseline | MB |\n{'|---' * 6}|")
    for number in range(1, frames + 1):
        phase = number % 150
        if phase == 0:
            fault = random.choice(["black", "frozen", "gap", "loop", "repeat", "unknown"])
            seconds += {"gap": 3, "loop": -4}.get(fault, 0)
            if fault in ("repeat", "unknown", "loop"):  # each has one frame dropped
                rig.sent.pop(rig.send(unknown if fault == "unknown" else data, seconds))
                rig.spin(time.monotonic() + 0.1)
        seconds += 1 / RATE
        data = {"black": black, "frozen": data}.get(phase < 30 and fault, rig.frames[number % len(rig.frames)])
        stamp = rig.send(data, seconds)
        rig.spin(time.monotonic() + 10, lambda stamp=stamp: stamp not in rig.sent)
        assert stamp not in rig.sent, f"frame {number} got no pose"
        if number % 600 == 75:
            rig.spin(time.monotonic() + 0.05)  # the node may still be catching up
            fresh += baseline()
        if number % (frames // 6) == 0:
            (median, worst), usual = np.percentile(rig.latencies, [50, 99]), np.median(fresh)
            figures = f"{median:.1f} | {worst:.1f} | {usual:.1f} | {median / usual:.2f} | {rig.megabytes():.1f}"
            print(f"| {number} | {figures} |", flush=True)
            rig.latencies.clear()
            fresh.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold all of these")
    parser.add_argument("--seconds", type=float, default=6, help="measured in each case")
    parser.add_argument("--soak", type=int, metavar="FRAMES", help="instead, this many frames with faults mixed in")
    args = parser.parse_args()
    if not os.environ.get("FVO_ISOLATED"):
        parser.error("run this under scripts/isolated.sh: it publishes TF")
    subprocess.run([sys.executable, "-m", "fvo_ros.cli", "build-engine"], check=True)
    sequence = Sequence(kind="robot", seconds=1)
    clip = list(sequence.images())
    if args.soak:
        baseline = partial(fresh_run, VisualOdometry(sequence.camera), clip)
        with ExitStack() as stack:
            return soak(Rig(stack, CASES[0], sequence, clip), CASES[0], args.soak, baseline)
    print(
        "| Camera at 30 Hz | Poses/s | Dropped | Median ms | 99% ms | `track` ms | Added ms | Of that, inside | ",
        end="",
    )
    print(f"CPU % | MB | First pose s |\n{'|---' * 11}|")
    for case in (case for case in CASES if all(word in str(case) for word in args.words)):
        with ExitStack() as stack:
            measure(Rig(stack, case, sequence, clip), case, args.seconds)


if __name__ == "__main__":
    main()
