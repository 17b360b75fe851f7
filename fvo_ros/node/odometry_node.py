"""The node: wires its parts together, and runs them until told to stop."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_srvs.srv import Empty

from fvo_ros.node.health import Health
from fvo_ros.node.parameters import declare_settings
from fvo_ros.node.tracker import Tracker

_TICK = 0.1  # seconds
_PATH_TICKS = 5


class _RosLog(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._log = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # Two lines, since rclpy ties a severity to each line that logs.
        if record.levelno >= logging.WARNING:
            self._log.warning(record.getMessage())
        else:
            self._log.info(record.getMessage())


def _serve(action: Callable[[], None], _: Empty.Request, response: Empty.Response) -> Empty.Response:
    action()
    return response


class OdometryNode(Node):
    def __init__(self) -> None:
        super().__init__("fvo", automatically_declare_parameters_from_overrides=True)
        settings = declare_settings(self)
        log = logging.getLogger("fvo_ros")
        log.addHandler(_RosLog(self))
        log.setLevel(logging.INFO)
        log.propagate = False

        self.tracker = tracker = Tracker(self, settings)
        self._health = Health(self, settings, tracker)
        for name, action in (("reset", tracker.reset), ("pause", tracker.pause), ("resume", tracker.resume)):
            self.create_service(Empty, f"~/{name}_odom", partial(_serve, action))
        self._ready, self._ticks = False, 0
        # Steady, so that it beats when simulated time stands still.
        self.create_timer(_TICK, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _tick(self) -> None:
        tracker = self.tracker
        # Images are subscribed to last, so that a player that waits for a subscriber loses none.
        if not self._ready and tracker.transforms.has_listened() and tracker.status:
            self._ready = True
            self.get_logger().info(f"ready for images on {tracker.camera.images.topic}, with {tracker.status.engine}")
        tracker.camera.follow(images=self._ready)
        self._health.update()
        self._ticks += 1
        if self._ticks % _PATH_TICKS == 0:
            tracker.outputs.publish_path()

    def run(self, stop: threading.Event) -> None:
        """Raises whatever ends the tracking thread."""
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        self.tracker.start()
        while not stop.is_set() and not self.tracker.error:
            executor.spin_once()
        self.tracker.stopping = True
        self.tracker.join(timeout=2 if self.tracker.status else 0)
        self._health.update()  # leave nobody with a stale velocity
        if self.tracker.error:
            raise self.tracker.error
