"""Chains fused motions into poses: a live one at once for each frame, and a final one when its windows have passed."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from fvo_ros.geometry import inverse, procrustes
from fvo_ros.model.spec import PAIRS, WindowEstimate
from fvo_ros.odometry.estimate import StampedPose
from fvo_ros.odometry.fuser import Fuser

_PATIENCE = 300  # frames that may wait for a window; a parked camera brings none


@dataclass
class _Key:
    stamp: float
    motion: np.ndarray  # from the key before
    followers: list[StampedPose] = field(default_factory=list)  # the frames up to the next key, seen from this one


class Trajectory:
    """Lengths are in metres."""

    def __init__(self) -> None:
        self._fuser = Fuser()
        self._open: deque[_Key] = deque()
        self._unfused = 0  # the newest keys, that no window has covered yet
        self._anchor = self._key_pose = self.pose = np.eye(4)  # of the last final key, the last key, the last frame
        self.since_key = np.eye(4)  # the last frame, seen from the last key
        self._final: list[StampedPose] = []
        self._closed = 0

    def preview(self, since_key: np.ndarray) -> None:
        """Move the live pose to a frame that is yet to be added."""
        self.since_key, self.pose = since_key, self._key_pose @ since_key

    def hold(self, pose: np.ndarray) -> None:
        """Put the last frame back where it was published, if a window has moved it since."""
        if np.array_equal(pose, self.pose):
            return
        key_pose = pose @ inverse(self.since_key)
        if self._open:
            self._open[-1].motion = self._open[-1].motion @ inverse(self._key_pose) @ key_pose
        else:
            self._anchor = key_pose
        self._key_pose, self.pose = key_pose, pose

    def follow(self, stamp: float, since_key: np.ndarray) -> None:
        """Add a frame that is no key."""
        self.preview(since_key)
        if not self._open:
            self._final.append(StampedPose(stamp, self.pose.copy()))
            return
        self._open[-1].followers.append(StampedPose(stamp, since_key))
        if len(self._open[-1].followers) >= _PATIENCE:
            self._close(len(self._open))

    def extend(self, stamp: float, since_key: np.ndarray) -> None:
        """Add a key."""
        self._open.append(_Key(stamp, since_key))
        self._unfused, self.since_key = self._unfused + 1, np.eye(4)
        self._key_pose = self.pose = self._key_pose @ since_key

    def fuse(self, window: WindowEstimate) -> None:
        """Take a window that ends at the last key."""
        self._close(len(self._open) - PAIRS)
        self._fuser.add(window, min(self._unfused, PAIRS))
        self._unfused, pose = 0, self._anchor
        for key, motion in zip(self._open, self._fuser.motions[PAIRS - len(self._open) :]):
            key.motion, pose = motion, pose @ motion
        self._key_pose, self.pose = pose, pose @ self.since_key

    def settle(self) -> None:
        """Make every frame final, and the last one the key."""
        self._close(len(self._open))
        self._anchor = self._key_pose = self.pose
        self._unfused, self.since_key = PAIRS, np.eye(4)

    def skip(self, motion: np.ndarray) -> None:
        """Right after `settle`, move the key by a motion that no window saw."""
        self._anchor = self._key_pose = self._anchor @ motion

    def take_final(self) -> list[StampedPose]:
        final, self._final = self._final, []
        return final

    def _close(self, count: int) -> None:
        for _ in range(count):
            key = self._open.popleft()
            self._anchor = self._anchor @ key.motion
            self._closed += 1
            if self._closed % 1000 == 0:  # rounding adds up
                self._anchor[:3, :3] = procrustes(self._anchor[:3, :3])
            self._final.append(StampedPose(key.stamp, self._anchor.copy()))
            self._final += [StampedPose(stamp, self._anchor @ pose) for stamp, pose in key.followers]
