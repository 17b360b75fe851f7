"""Says whether the odometry can be trusted: ~/lost, /diagnostics and the log."""

import re
import time
from collections import deque

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Bool

from fvo_ros.node.settings import NodeSettings
from fvo_ros.node.topics import advertise
from fvo_ros.node.tracker import Tracker
from fvo_ros.odometry.estimate import State

_PERIOD = 1.0  # seconds between diagnostics while nothing changes
_REPEAT = 30.0  # seconds for which a warning must have been away to be logged again
_CLOCK_WAIT = 3.0  # seconds


class Health:
    def __init__(self, node: Node, settings: NodeSettings, tracker: Tracker) -> None:
        self._node, self._settings, self._tracker = node, settings, tracker
        self._lost = advertise(node, Bool, "~/lost", 1)
        self._diagnostics = advertise(node, DiagnosticArray, "/diagnostics")
        self._started = time.monotonic()
        self._reported: tuple = ()
        self._counts: deque[tuple[float, ...]] = deque([(self._started - _PERIOD, 0, 0, 0)], maxlen=5)
        self._seen: dict[str, float] = {}

    def _stall(self) -> str:
        """Why frames are giving no poses, if they are not."""
        tracker = self._tracker
        if tracker.stopping:
            return "the node has stopped"
        if tracker.paused:
            return "paused"
        if not tracker.status:
            return "loading the model"
        if tracker.outputs.silence > self._settings.frame_timeout:
            slow = tracker.timings and tracker.timings[-1].latency > self._settings.frame_timeout
            return tracker.fault or ("a frame takes longer than frame_timeout" if slow else "no frames")
        return ""

    def _warnings(self, stalled: bool) -> list[str]:
        tracker, now = self._tracker, time.monotonic()
        warnings = [tracker.camera.warning(), tracker.mount_warning, tracker.transforms.warning]
        if stalled:
            warnings.append(tracker.fault)
        if tracker.wheels:
            warnings.append(tracker.wheels.warning())
        if tracker.sim_time and not self._node.get_clock().now().nanoseconds and now - self._started > _CLOCK_WAIT:
            warnings.append("use_sim_time is on and nothing publishes /clock: turn it off on a real robot")
        return [warning for warning in (*warnings, *(tracker.status.warnings if tracker.status else ())) if warning]

    def update(self) -> None:
        """Call on a steady timer."""
        tracker, stall = self._tracker, self._stall()
        state, reason = tracker.state, tracker.reason
        if stall:
            state, reason = State.LOST if tracker.processed else State.STARTING, stall
            tracker.outputs.hold()
        self._lost.publish(Bool(data=state in (State.STARTING, State.LOST)))

        warnings = self._warnings(bool(stall))
        passing = [tracker.faults.pop()] if tracker.faults else []
        if state == State.LOST and reason not in warnings and not tracker.stopping:
            passing.append(f"lost: {reason}")
        self._log(warnings + passing)
        if self._reported != (state, len(warnings)) or time.monotonic() - self._counts[-1][0] >= _PERIOD:
            self._reported = state, len(warnings)
            self._report(state, reason, warnings)

    def _log(self, warnings: list[str]) -> None:
        now = time.monotonic()
        self._seen = {kind: seen for kind, seen in self._seen.items() if now - seen < _REPEAT}
        for warning in warnings:
            kind = re.sub(r"[\d.]+", "", warning)  # a figure that changes does not make it news
            if kind not in self._seen:
                self._node.get_logger().warning(warning)
            self._seen[kind] = now

    def _report(self, state: State, reason: str, warnings: list[str]) -> None:
        values = {"state": state.value, "reason": reason, **self._figures()}
        name = self._node.get_fully_qualified_name()
        fine = state != State.STARTING and not warnings
        level = (
            DiagnosticStatus.ERROR if state == State.LOST else DiagnosticStatus.OK if fine else DiagnosticStatus.WARN
        )
        status = DiagnosticStatus(
            level=level,
            name=f"{name[1:]}: odometry",
            message="; ".join(dict.fromkeys(filter(None, (state.value, reason, *warnings)))),
            hardware_id=self._tracker.camera.images.topic,
            values=[KeyValue(key=k, value=f"{v:.2f}" if isinstance(v, float) else str(v)) for k, v in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._diagnostics.publish(message)

    def _figures(self) -> dict[str, object]:
        tracker, camera, status = self._tracker, self._tracker.camera, self._tracker.status
        dropped = camera.overtaken + tracker.stale + tracker.refused
        self._counts.append((time.monotonic(), camera.received, tracker.processed, dropped))
        seconds, *counts = (now - then for then, now in zip(self._counts[0], self._counts[-1]))
        figures: dict[str, object] = {
            "received": camera.received,
            "processed": tracker.processed,
            "dropped": dropped,
            "dropped_busy": camera.overtaken,
            "dropped_stamp": tracker.stale,
            "dropped_unusable": tracker.refused,
            "lost_in_transport": camera.images.lost,
            **{f"{name}_hz": count / seconds for name, count in zip(("received", "processed", "dropped"), counts)},
            "image_qos": "reliable" if camera.images.reliable else "best_effort",
        }
        if timings := tracker.timings.copy():
            latency, core = 1e3 * np.array(sorted(timings)).T
            figures["latency_ms"], figures["latency_max_ms"] = float(latency[len(latency) // 2]), float(latency[-1])
            figures["core_ms"] = float(np.sort(core)[len(core) // 2])
        if status:
            figures |= {
                "engine": status.engine,
                "scale_source": status.scale_source,
                "focal_length": status.focal_length or "",
                "focal_source": status.focal_source,
                "body": status.body,
                "restarts": status.restarts,
            }
        return figures
