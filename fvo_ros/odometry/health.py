"""Tells from the pixels whether the camera sees at all, and from the run of frames what state it is in."""

import math

import cv2
import numpy as np

from fvo_ros.odometry.estimate import State
from fvo_ros.odometry.sighting import Sighting

BRIDGE = 0.25  # seconds of blank or repeated frames that the next good frame is still matched across
_BLANK = 5.0  # grey levels of standard deviation
_ABRUPT = 2.0  # grey levels of mean change in the frame before a run of identical ones: no robot stops so suddenly
_NOISY_FRAMES = 10
_COVERED = 3.0  # seconds for which a view that went from moving to unmatched to still is taken for a cover

BLANK = "the image is blank: too dark, too bright or covered"
FROZEN = "the frames are identical: the camera's driver has frozen"
REPEATED = "the frame repeats the last"


class Health:
    def __init__(self, identical_frames: str) -> None:
        self._identical = identical_frames
        self._pixels: np.ndarray | None = None
        self._change = self._changed_share = 0.0
        self._fresh_stamp = -math.inf
        self._interval = 0.0
        self._noisy_rests = 0
        self._moving = False
        self._covered_until = -math.inf

    def inspect(self, pixels: np.ndarray, stamp: float) -> str:
        """Why this frame says nothing of the motion: BLANK, FROZEN, REPEATED, or "" if it does."""
        before, self._pixels = self._pixels, pixels
        if cv2.meanStdDev(pixels)[1].max() < _BLANK:
            return BLANK
        change = pixels if before is None else cv2.absdiff(pixels, before)
        changed = np.count_nonzero(change)
        if changed:
            self._change = 0.0 if before is None else cv2.mean(change)[0]
            self._changed_share = changed / pixels.size
            self._interval, self._fresh_stamp = min(abs(stamp - self._fresh_stamp), 1.0), stamp
            return ""
        self._changed_share = 0.0
        # A real sensor's noise never repeats; a simulator may have none.
        real = self._change > _ABRUPT or self._noisy_rests >= _NOISY_FRAMES
        if self._identical == "still" or (self._identical == "auto" and not real):
            return ""
        return REPEATED if 0 <= stamp - self._fresh_stamp <= max(BRIDGE, 1.5 * self._interval) else FROZEN

    def judge(self, sighting: Sighting, stamp: float) -> tuple[State, str]:
        if self._noisy_rests < _NOISY_FRAMES:
            self._noisy_rests = self._noisy_rests + 1 if sighting.still and self._changed_share > 0.2 else 0
        if sighting.lost:
            if self._moving:
                self._covered_until = stamp + _COVERED
            self._moving = False
            return State.LOST, sighting.lost
        self._moving = not sighting.still
        if self._moving:
            self._covered_until = -math.inf
            return State.TRACKING, sighting.doubt
        if 0 <= self._covered_until - stamp <= _COVERED:
            return State.LOST, "the view changed at once and now stands still: the lens may be covered"
        return State.STILL, ""
