"""Starts the node, and turns a fault into one line and an exit status."""

import os
import re
import signal
import sys
import threading

from fvo_ros.errors import FvoError, SettingsError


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
        if not node.tracker.status and not node.tracker.error:
            os._exit(0)  # an engine's build takes minutes and cannot be interrupted; its cache is atomic
        node.destroy_node()
        rclpy.shutdown()


def main() -> int:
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
