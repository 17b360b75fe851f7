"""Runs a matching model's encoder against the key frame, and can have a second thread start on the next frame early."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from fvo_ros.model.spec import CameraVector
from fvo_ros.odometry.ring import Ring
from fvo_ros.preprocess import Prepared


class _Early(NamedTuple):
    frame: Prepared
    told: CameraVector
    mask: np.ndarray | None
    outputs: Future[list[np.ndarray]]


class Matcher:
    """An early match is used only if nothing has changed that it rests on, so it never changes a result."""

    def __init__(self, ring: Ring) -> None:
        self._ring, self._thread = ring, ThreadPoolExecutor(1, "matcher")
        self._early: _Early | None = None

    def match(self, frame: Prepared, told: CameraVector, mask: np.ndarray | None) -> list[np.ndarray]:
        """The encoder's extras."""
        self.wait()
        early, self._early, self._matched = self._early, None, frame
        if early and early.frame is frame and early.told == told and early.mask is mask:
            return early.outputs.result()
        return self._ring.encode([frame.marked(mask)], told)

    def start(self, frame: Prepared, told: CameraVector, mask: np.ndarray | None) -> None:
        """Begin the match that is expected next. The last one's slot can no longer be admitted."""
        self._early = _Early(frame, told, mask, self._thread.submit(self._ring.encode, [frame.marked(mask)], told))

    def wait(self) -> None:
        if self._early:
            wait([self._early.outputs])

    def refer(self) -> None:
        """Make the frame last matched the key."""
        if self._early:  # its features have been overwritten
            self.match(self._matched, self._early.told, self._early.mask)
        self._ring.refer()
