"""Which way is down: a vehicle travels along the ground and turns about its normal, while its shaking cancels out."""

import numpy as np

from fvo_ros.geometry import so3_log

_FADE, _MEMORY = 0.8, 0.96  # per key, of the present course and of the evidence
_SLOW, _TURNING = 0.02, 0.08  # scene depths and radians of that course, below which it says little
_BOUNCE, _SHAKE, _ROLL = 0.03, 0.015, 0.09  # sigmas in radians: of the course, of a turn, and of an upright camera
_UNSURE = 0.1  # and of the result, beyond which a wall could pass for the ground
_BELOW, _FLOOR = 0.4, 0.07  # a wall's normal points this far down only if the camera looks up; a floor's sigma
_AHEAD = 0.75  # the least cosine between the view and the course
_DOWNWARD = np.array([0, 1, 0.2])


class Vertical:
    def __init__(self) -> None:
        self._step, self._turn, self._misfit = np.zeros(3), np.zeros(3), np.zeros((3, 3))

    def watch(self, motion: np.ndarray) -> None:
        # In the axes of half-way, a chord runs along the course.
        step = self._step = _FADE * self._step + (motion[:3, 3] + motion[:3, 3] @ motion[:3, :3]) / 2
        turn = self._turn = _FADE * self._turn + so3_log(motion[:3, :3])
        self._misfit = _MEMORY * self._misfit + np.outer(step, step) / ((step @ step + _SLOW**2) * _BOUNCE**2)
        if turn @ turn > _TURNING**2:
            self._misfit += (turn @ turn * np.eye(3) - np.outer(turn, turn)) / _SHAKE**2

    @property
    def ahead(self) -> bool:
        """Whether the camera looks roughly where it goes."""
        return bool(self._step[2] >= _AHEAD * np.linalg.norm(self._step))

    def axes(self, plane: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray] | None:
        """Rows in the camera's frame, down first, and down's variance towards each of the other two.

        A camera that looks sideways cannot know until its first turn, unless it is given the normal of a `plane`
        that fills its view and lies below it.
        """
        misfit = self._misfit + np.diag([_ROLL**-2, 0, 0])
        if plane is not None and plane[1] > _BELOW:
            misfit += (np.eye(3) - np.outer(plane, plane)) / _FLOOR**2
        values, axes = np.linalg.eigh(misfit)
        gaps = values[1:] - values[0]
        return (axes.T * np.sign(axes[:, 0] @ _DOWNWARD), 1 / gaps) if gaps[0] > _UNSURE**-2 else None
