"""Follows the camera with a model whose slots are frames. Frames and windows are batched as the engine allows."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from fvo_ros.geometry import rigid, se3_exp, se3_log
from fvo_ros.model.spec import PAIRS, SIZE, WindowEstimate
from fvo_ros.odometry.ring import Ring
from fvo_ros.odometry.sighting import NOT_FINITE, Lens, Shot, Sighting

_CHANGE = 0.04  # of the contrast; a frame whose larger part differs by less from the key is at rest
_PADDED = 1e6  # a window that repeats the first frame counts only until a whole one has come
# Per axis, from an expected L1 distance and angle; doubled, since a model is too sure of footage that it has not seen.
_SIGMA_PER_ERROR = 2 * np.repeat([0.42, 0.63], 3)


class _Plan(NamedTuple):
    shot: Shot
    admitted: bool
    pairs: int  # in the ring since the window began
    decoded: bool


class FrameTracker:
    lens = Lens(None, "not needed")

    def __init__(self, ring: Ring, window_step: int) -> None:
        self._ring, self._window_step = ring, window_step
        self._key_view: np.ndarray = np.zeros(1)
        self._pairs = self._unfused = 0
        self._stamp = 0.0
        self._last = Sighting()

    def follow(self, shots: Sequence[Shot], height: float) -> Iterator[Sighting]:
        """Sets the engine going, and returns. Take all of one call's sightings before any of the next's."""
        plans = [self._plan(shot) for shot in shots]
        admitted = [plan for plan in plans if plan.admitted]
        batches: list[Iterator[WindowEstimate]] = []
        batch, staged = self._ring.batch, 0
        for number, plan in enumerate(admitted):
            if number % batch == 0:
                self._ring.encode([other.shot.frame.pixels for other in admitted[number : number + batch]])
            self._ring.admit(number % batch, fill=plan.shot.first)
            if plan.decoded:
                self._ring.stage()
                staged += 1
                if staged % batch == 0:
                    batches.append(self._ring.start_decoding())
        windows = chain(*batches, self._ring.start_decoding())
        return (self._sighting(plan, next(windows) if plan.decoded else None) for plan in plans)

    def catch_up(self) -> Sighting | None:
        """These models have no pose before the decoder's, so nothing is put off."""
        return None

    def flush(self) -> WindowEstimate | None:
        """A last window, for frames that `window_step` has left without one."""
        if not self._unfused:
            return None
        self._unfused = 0
        self._ring.stage()
        window = self._ring.decode()[0]
        return window if np.isfinite(window.rotation).all() else None

    def _plan(self, shot: Shot) -> _Plan:
        # These models answer a still camera with a small motion, so stillness is told from the pixels.
        view = shot.frame.pixels
        for side in SIZE // 2, SIZE // 4:  # OpenCV has a fast path for halving
            view = cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA)
        mean, contrast = (x.item() for x in cv2.meanStdDev(view.ravel()))
        view = view.astype(np.float32) - mean
        if not shot.first and np.count_nonzero(np.abs(view - self._key_view) < _CHANGE * contrast) > 0.6 * view.size:
            return _Plan(shot, False, self._pairs, False)
        self._key_view, self._pairs = view, 0 if shot.first else self._pairs + 1
        # Whole windows start at frames 0, window_step, 2 window_step and so on.
        decoded = self._pairs == 1 or (self._pairs > 1 and (self._pairs - PAIRS) % self._window_step == 0)
        self._unfused = 0 if decoded or shot.first else self._unfused + 1
        return _Plan(shot, True, self._pairs, decoded)

    def _sighting(self, plan: _Plan, window: WindowEstimate | None) -> Sighting:
        if not plan.admitted:
            return Sighting(still=True)
        seconds, self._stamp = plan.shot.stamp - self._stamp, plan.shot.stamp
        if plan.shot.first:
            self._last = Sighting()
        elif window is None:
            twist = self._last.twist
            self._last = Sighting(se3_exp(twist * seconds), twist, self._last.twist_covariance * 2, admitted=True)
        elif not np.isfinite(window.rotation).all():
            self._last = Sighting(lost=NOT_FINITE)
        else:
            motion = rigid(window.rotation[-1], window.translation[-1])
            sigma = np.repeat([window.translation_error[-1], window.rotation_error[-1]], 3) * _SIGMA_PER_ERROR
            if plan.pairs < PAIRS:
                window.rotation_error[:] *= _PADDED
                window.translation_error[:] *= _PADDED
            self._last = Sighting(motion, se3_log(motion) / seconds, np.diag((sigma / seconds) ** 2), True, window)
        return self._last
