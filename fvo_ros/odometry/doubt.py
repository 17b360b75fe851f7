"""Signs that a frame may have been placed wrongly, although it could be tracked."""

import statistics
from collections import deque
from itertools import compress

import cv2
import numpy as np

from fvo_ros.model.spec import WindowEstimate
from fvo_ros.odometry.flow import Flow

_FIT = 0.88  # the share of the view that must agree with one motion
_SPLIT = 0.25  # the share that may be at rest while most of it moves a pixel or more
_DEPTH = 0.08  # expected error of the log depth, with a height given
_STRAIN = 24.0  # pixels of flow; matching fails at two to three times this
_BLOCKY = 2.5  # how much stronger edges may be on the 8-pixel grid than off it; JPEG passes this near quality 10

_MOVING = "part of the view moves on its own: if that is the robot's body, give a mask"
_NO_GROUND = "the ground is hidden or not below the camera, so the scale is unsure: check image_rotation and the mask"
_STEEP = "the camera looks straight down, where driving can pass for tilting: aim it 15 degrees or more ahead"
_TOO_FAST = "the view moves too far between frames: raise the frame rate"
_COMPRESSED = "the images are compressed into blocks, which hide the motion: raise the JPEG quality"


def flaw(image: np.ndarray) -> str:
    """Of an 8-bit image as the camera gave it. A block's edges stay put, and a model is sure that they do."""
    rows = np.atleast_3d(image[:: len(image) // 24])[..., 0]
    edges = cv2.absdiff(rows[:, 1:], rows[:, :-1])[:, : (rows.shape[1] - 1) // 8 * 8]
    by_column = np.minimum(edges, 40).mean(0).reshape(-1, 8).mean(0)  # capped, or one door frame could decide
    # An image enlarged by repeating its pixels has edges as strong half-way.
    blocky = by_column[7] > max(_BLOCKY * (by_column[:7].mean() + 0.3), 1.5 * by_column[3])
    return _COMPRESSED if blocky else ""


class Doubt:
    """Judges by the last few windows together, since a single odd one is common."""

    def __init__(self) -> None:
        self._signs: deque[tuple[bool, bool, bool]] = deque(maxlen=5)
        self._lasting = ""

    def update(self, fit: float, flow: Flow, window: WindowEstimate, needs_ground: bool, steep: bool) -> None:
        split = flow.share_at_rest > _SPLIT and flow.typical_length > 1
        driving = needs_ground and abs(window.translation).sum() > 0.05  # a turn on the spot shows no depth
        self._signs.append((fit < _FIT or split, bool(driving and window.depth_error > _DEPTH), steep))
        held = (len(signs) > 2 and statistics.median_low(signs) for signs in zip(*self._signs))
        self._lasting = next(compress((_MOVING, _NO_GROUND, _STEEP), held), "")

    def reason(self, flow: Flow) -> str:
        """For the frame of this flow, which need not have had a window."""
        return _TOO_FAST if flow.typical_length > _STRAIN else self._lasting
