"""Starts the node, and turns a fault into one line and an exit status."""

import ctypes
import os
import re
import signal
import sys
import threading
from pathlib import Path

from fvo_ros.errors import FvoError, SettingsError

USAGE = "usage: fvo_node [--ros-args -r image:=TOPIC -p NAME:=VALUE --params-file FILE ...]; see docs/node.md"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"  # up to Jazzy, and after


def _reuse_memory() -> None:
    """glibc gives each image's buffers back to the kernel, and faulting them in anew costs ten times their copying."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _hasten_discovery() -> None:
    """Unless the user has a Fast DDS profile, by name or in the working folder."""
    if not any(map(os.environ.get, _PROFILE_VARIABLES)) and not any(Path().glob("DEFAULT_FAST*_PROFILES.xml")):
        os.environ.update(dict.fromkeys(_PROFILE_VARIABLES, str(Path(__file__).with_name("discovery.xml"))))


def _run(stop: threading.Event) -> None:
    import rclpy
    from rclpy.exceptions import InvalidParameterTypeException
    from rclpy.signals import SignalHandlerOptions

    from fvo_ros.node.odometry_node import OdometryNode

    try:
        # rclpy's own handlers would pull the context from under a frame that is being published.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = OdometryNode()
    except (RuntimeError, InvalidParameterTypeException) as error:
        cause = re.sub(r", at \S+:\d+", "", str(error))
        if "Sequence should be of same type" in cause:
            cause += ": write every number of the list with a decimal point"
        raise SettingsError(cause) from error
    try:
        node.run(stop)
    finally:
        if stop.is_set() and node.tracker.is_alive():
            os._exit(0)  # an engine's build takes minutes and cannot be interrupted; its cache is atomic
        node.destroy_node()
        rclpy.shutdown()


def main() -> int:
    if sys.argv[1:2] not in ([], ["--ros-args"]):  # ROS would pass over these, or take a parameter for a topic
        print(USAGE, file=sys.stderr)
        return 0 if sys.argv[1] in ("-h", "--help") else 2
    _reuse_memory()
    _hasten_discovery()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    try:
        _run(stop)
    except ModuleNotFoundError as error:
        ros = re.match(r"rcl|.*_(msgs|srvs|interfaces)", error.name or "")
        remedy = (
            "source your ROS 2 installation" if ros else "activate the virtual environment that has fvo_ros's needs"
        )
        print(f"fvo_node: {sys.executable} cannot import {error.name}: {remedy} (docs/install.md)", file=sys.stderr)
        return 1
    except FvoError as error:
        print(f"fvo_node: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
