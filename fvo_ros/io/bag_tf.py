"""A bag's transforms over its whole length, where a FrameTree keeps only the last moments."""

import math
from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from fvo_ros.frames import FrameTree, frame_name
from fvo_ros.geometry import from_quaternion, inverse, rigid
from fvo_ros.io.bag_files import BagFiles
from fvo_ros.io.messages import add_transform, to_seconds
from fvo_ros.io.trajectories import Trajectory


class PoseLog:
    """Collects Pose or Transform messages in 64 bytes each."""

    def __init__(self) -> None:
        self._values = array("d")

    def add(self, stamp: float, t: Any, q: Any) -> None:
        if 0.5 < math.hypot(q.x, q.y, q.z, q.w) < 2:  # an all-zero quaternion marks a lost pose
            self._values.extend((stamp, t.x, t.y, t.z, q.x, q.y, q.z, q.w))

    def trajectory(self) -> Trajectory:
        rows = np.reshape(self._values, (-1, 8))
        return Trajectory.tidy(rows[:, 0], rigid(from_quaternion(rows[:, 4:]), rows[:, 1:4]))


def tf_topics(files: BagFiles, static: bool) -> list[str]:
    """Also under a robot's namespace."""
    return [topic for topic in files.of_kind("TFMessage") if topic.endswith("tf_static" if static else "/tf")]


class TfHistory:
    def __init__(self, files: BagFiles, topics: list[str]) -> None:
        self.tree = FrameTree()
        logs: dict[str, PoseLog] = defaultdict(PoseLog)
        statics, newest = tf_topics(files, static=True), {}
        for message in files.read(*statics, *topics):
            for one in message.decode().transforms:
                newest[child := frame_name(one.child_frame_id)] = one
                if message.topic not in statics:
                    logs[child].add(to_seconds(one.header.stamp), one.transform.translation, one.transform.rotation)
        for one in newest.values():
            add_transform(self.tree, one, static=True)
        edges = {child: log.trajectory() for child, log in logs.items()}
        # ROS 1 repeats static transforms on /tf, at any rate.
        self._moving = {child: edge for child, edge in edges.items() if len(edge) and np.ptp(edge.poses, axis=0).any()}

    def between(self, target: str, source: str, stamps: np.ndarray | None = None) -> Trajectory | None:
        """target_from_source at `stamps`, or at those of the busiest transform between them. None if not joined."""
        if self.tree.lookup(target, source) is None:
            return None
        lineages = self.tree.lineage(target), self.tree.lineage(source)
        branches = [[name for name in names if name not in others] for names, others in (lineages, lineages[::-1])]
        if stamps is None:
            moving = [self._moving[name].stamps for names in branches for name in names if name in self._moving]
            stamps = max(moving, key=len, default=np.zeros(0))
        found, sides = np.ones(len(stamps), bool), []
        for names in branches:
            poses = np.tile(np.eye(4), (len(stamps), 1, 1))
            for name in names:
                if name in self._moving:
                    edge, known = self._moving[name].at(stamps)
                    poses, found = edge @ poses, found & known
                else:
                    poses = np.asarray(self.tree.lookup(self.tree.lineage(name)[1], name)) @ poses
            sides.append(poses)
        return Trajectory(stamps[found], (inverse(sides[0]) @ sides[1])[found])
