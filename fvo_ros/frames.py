"""The TF tree, without ROS."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from fvo_ros.geometry import inverse, se3_exp, se3_log

HISTORY = 256  # transforms kept for a moving joint


def frame_name(name: str) -> str:
    """ROS 1 and some drivers write a leading slash, which tf2 ignores."""
    return name.lstrip("/")


@dataclass
class _Edge:
    parent: str
    stamps: deque[float] = field(default_factory=lambda: deque(maxlen=HISTORY))  # empty if static
    poses: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=HISTORY))

    def at(self, stamp: float | None) -> np.ndarray:
        if stamp is None or not self.stamps or stamp >= self.stamps[-1]:
            return self.poses[-1]
        after = bisect_left(self.stamps, stamp)
        if after == 0:
            return self.poses[0]
        start, end, first = self.stamps[after - 1], self.stamps[after], self.poses[after - 1]
        return first @ se3_exp(se3_log(inverse(first) @ self.poses[after]) * (stamp - start) / (end - start))


class FrameTree:
    """Each frame's newest parent and its recent poses in that parent. Not thread-safe."""

    def __init__(self) -> None:
        self._edges: dict[str, _Edge] = {}

    def add(self, parent: str, child: str, parent_from_child: np.ndarray, stamp: float | None = None) -> None:
        """A transform with no stamp is static."""
        parent, child = frame_name(parent), frame_name(child)
        edge = self._edges.get(child)
        if stamp is None or not edge or edge.parent != parent or not edge.stamps or stamp <= edge.stamps[-1]:
            edge = self._edges[child] = _Edge(parent)
        edge.poses.append(parent_from_child)
        if stamp is not None:
            edge.stamps.append(stamp)

    def frames(self) -> set[str]:
        return {*self._edges, *(edge.parent for edge in self._edges.values())}

    def lineage(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to its root."""
        names = [frame_name(frame)]
        while (edge := self._edges.get(names[-1])) and edge.parent not in names:
            names.append(edge.parent)
        return names

    def _branches(self, target: str, source: str) -> list[list[_Edge]] | None:
        """The edges from each frame up to the nearest ancestor that they share."""
        lineages = self.lineage(target), self.lineage(source)
        shared = next((name for name in lineages[0] if name in lineages[1]), None)
        if shared is None:
            return None
        return [[self._edges[name] for name in names[: names.index(shared)]] for names in lineages]

    def lookup(self, target: str, source: str, stamp: float | None = None) -> np.ndarray | None:
        """target_from_source, or None if nothing joins them. Joints are interpolated, and held past their ends."""
        branches = self._branches(target, source)
        if branches is None:
            return None
        poses = [np.eye(4), np.eye(4)]
        for side, edges in enumerate(branches):
            for edge in edges:
                poses[side] = edge.at(stamp) @ poses[side]
        return inverse(poses[0]) @ poses[1]

    def moves(self, target: str, source: str) -> bool:
        """Whether a transform that is not static lies between them."""
        return any(edge.stamps for edges in self._branches(target, source) or () for edge in edges)
